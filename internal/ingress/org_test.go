package ingress

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/hob/hob/internal/auth"
	"github.com/hob/hob/internal/catalog"
	"github.com/hob/hob/internal/sprite"
)

func (w *world) recordIn(org, name string) sprite.Ref {
	settings := sprite.Settings{ID: catalog.NewID(), Org: org, Name: name, URLAuth: "sprite", PrivateAccess: "admins"}
	check(must(w.Catalog.Create(w.t.Context(), settings, "root")).Release(w.t.Context()))
	return sprite.Ref{Org: org, Name: name}
}

func TestEverySpriteOfEveryOrgHasItsOwnHost(t *testing.T) {
	w := newOfflineWorld(t)
	acme, other := must(w.Catalog.CreateOrg(t.Context(), "acme")), must(w.Catalog.CreateOrg(t.Context(), "other"))
	// An id that no organization of this store has, as the end of a name from before there were any.
	stray := must(newOfflineWorld(t).Catalog.CreateOrg(t.Context(), "stray")).ID
	refs := []sprite.Ref{w.recordIn(other.Name, "web-"+acme.ID), w.recordIn(catalog.DefaultOrg, "web-"+stray)}
	for _, org := range []string{catalog.DefaultOrg, acme.Name, other.Name} {
		for _, name := range []string{"web", "80--web", "my--app", "123", strings.Repeat("n", catalog.MaxNameInOrg)} {
			refs = append(refs, w.recordIn(org, name))
		}
	}
	w.openHost("second", adminToken)
	equal(t, "a URL", w.URL(sprite.Ref{Org: "acme", Name: "web"}, 3000), "http://3000--web-"+acme.ID+".hob.test")
	for _, w.OnDemand = range []bool{false, true} {
		for _, ref := range refs {
			for _, port := range []int{0, 80, 65535} {
				host := w.hostFor(address{ref, port})
				equal(t, host, must(w.locate(t.Context(), host)).address, address{ref, port})
				equal(t, host+" is one label of DNS", dnsLabel.MatchString(strings.TrimSuffix(host, ".hob.test")), true)
			}
		}
	}
}

func TestAFloodOfGuessesHidesNoSpriteOfAnotherOrg(t *testing.T) {
	w := newOfflineWorld(t)
	acme := must(w.Catalog.CreateOrg(t.Context(), "acme"))
	ref := w.recordIn("acme", "web")
	for i := range 40 * guessRate {
		_, _ = w.locate(t.Context(), fmt.Sprintf("guess-%d-%s.hob.test", i, acme.ID))
	}
	equal(t, "the sprite", must(w.locate(t.Context(), "web-"+acme.ID+".hob.test")).Ref, ref)
}

func TestBrowsingFollowsTheRole(t *testing.T) {
	w := newWorld(t)
	w.create("web", "sprite", says("hello"))
	become := func(member catalog.Member) {
		member.ID, member.Email = "member-a", "ada@example.com"
		must(w.Catalog.Members(catalog.DefaultOrg).Update(t.Context(), func(all *catalog.Members) error {
			all.Members = []catalog.Member{member}
			return nil
		}))
	}
	become(catalog.Member{Role: catalog.RoleAdmin})
	token, _, err := w.Tokens.Mint(t.Context(), operator, auth.Request{Name: "test", Member: "ada@example.com"})
	check(err)
	who := must(w.Tokens.Authenticate(t.Context(), token))
	signedIn := pass{Kind: kindSignIn, Grant: w.Tokens.Grant(who), Sprite: w.settings("web").ID}
	isLetIn := func() bool { return w.honours(t.Context(), signedIn, must(w.locate(t.Context(), "web.hob.test"))) }

	equal(t, "an admin", isLetIn(), true)
	become(catalog.Member{Role: catalog.RoleMember})
	equal(t, "a member", isLetIn(), false)
	w.update("web", func(s *sprite.Settings) { s.PrivateAccess = "org_users" })
	equal(t, "a member, with org_users", isLetIn(), true)
	w.get("http://web.hob.test/", bearer(token)).want(http.StatusOK, "hello")
	become(catalog.Member{Role: catalog.RoleMember, Removing: true})
	equal(t, "one who is being removed", isLetIn(), false)
	w.get("http://web.hob.test/", bearer(token)).want(http.StatusUnauthorized)
}
