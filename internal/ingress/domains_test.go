package ingress

import (
	"errors"
	"strings"
	"testing"

	"github.com/hob/hob/internal/auth"
	"github.com/hob/hob/internal/catalog"
	"github.com/hob/hob/internal/policy"
	"github.com/hob/hob/internal/sprite"
)

const app = "http://app.example.com"

func (w *world) setDomain(by auth.Principal, name, to string, port int) error {
	_, _, err := w.SetDomain(w.t.Context(), by, name, "used.example.com:443", w.settings(to), port)
	return err
}

func TestDomainsAreRepointedInOneStep(t *testing.T) {
	w := newWorld(t)
	w.create("web", "public", says("old"))
	w.create("web-2", "public", says("new")).listen(t, 3000, says("private"))
	w.create("other", "public", nil)
	limited := auth.Principal{Org: catalog.DefaultOrg, TokenID: "t", Limits: policy.Limits{Prefix: "web"}}
	equal(t, "a limited token adds", errors.Is(w.setDomain(limited, "app.example.com", "web", 0), auth.ErrForbidden), true)
	check(w.setDomain(operator, "App.Example.com.", "web", 0))
	check(w.setDomain(operator, "bücher.example.com", "other", 0))
	w.get(app+"/v1/info").want(200, "old")
	check(w.setDomain(limited, "app.example.com", "web-2", 0))
	w.get(app).want(200, "new")
	check(w.setDomain(limited, "app.example.com", "web-2", 3000))
	w.get(app).want(401)
	w.get(app, w.signIn(adminToken, app)).want(200, "private")

	equal(t, "it takes another's", errors.Is(w.setDomain(limited, "xn--bcher-kva.example.com", "web", 0), sprite.ErrConflict), true)
	equal(t, "it removes another's", errors.Is(w.RemoveDomain(t.Context(), limited, "bücher.example.com"), sprite.ErrNotFound), true)
	equal(t, "it lists", len(must(w.Domains(t.Context(), limited))), 1)
	check(w.RemoveDomain(t.Context(), limited, "app.example.com"))
	w.get(app).want(200, "the API")
}

func TestBadDomainsAreRefused(t *testing.T) {
	w := newOfflineWorld(t)
	w.record("web", "public")
	for _, name := range []string{
		"", "app", "https://app.example.com", "app.example.com:80", "*.example.com", "192.0.2.1", "a..b", "../a.b", strings.Repeat("a.", 125) + "com",
		"hob.test", "other.hob.test", "api.example.com", "used.example.com",
	} {
		equal(t, name, errors.Is(w.setDomain(operator, name, "web", 0), sprite.ErrInvalid), true)
	}
}

func TestADomainEndsWithItsSprite(t *testing.T) {
	w := newWorld(t)
	w.create("web", "public", says("old"))
	check(w.setDomain(operator, "app.example.com", "web", 0))
	id := must(w.Catalog.Delete(t.Context(), catalog.DefaultOrg, "web", 0))
	w.create("web", "public", says("a stranger's"))
	w.get(app).want(404)
	check(w.Catalog.DropPurgedDomains(t.Context()))
	equal(t, "problem", must(w.Domains(t.Context(), operator))[0].Problem, "its sprite was destroyed; add it to another")
	check(w.Catalog.Purge(t.Context(), id))
	check(w.Catalog.DropPurgedDomains(t.Context()))
	equal(t, "after the purge", len(must(w.Domains(t.Context(), operator))), 0)
}

func TestOnlyWantedNamesAreCertified(t *testing.T) {
	w := newOfflineWorld(t)
	w.record("web", "public")
	w.update("web", func(s *sprite.Settings) { s.PublicPorts, s.NamedPorts = []int{81}, []int{82} })
	check(w.setDomain(operator, "app.example.com", "web", 83))
	for host, want := range map[string]bool{
		"hob.test": true, "id.hob.test": true, "api.example.com": true, "web.hob.test": true, "81--web.hob.test": true, "82--web.hob.test": true, "app.example.com": true,
		"83--web.hob.test": false, "0--web.hob.test": false, "absent.hob.test": false, "www.example.com": false, "web.acme.hob.test": false,
	} {
		equal(t, host, w.MayCertify(t.Context(), host) == nil, want)
	}
}
