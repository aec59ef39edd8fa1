package auth

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hob/hob/internal/catalog"
	"github.com/hob/hob/internal/policy"
	"github.com/hob/hob/internal/seal"
	"github.com/hob/hob/internal/store"
	"github.com/hob/hob/internal/store/storetest"
)

var (
	master   = seal.GenerateMasterKey()
	operator = Principal{Org: catalog.DefaultOrg, TokenID: AdminTokenID, Admin: true}
)

type host struct {
	*Tokens
	link *storetest.Faulty
	t    testing.TB
}

func startHost(t testing.TB, s store.Store) host {
	t.Helper()
	link := storetest.NewFaulty(s)
	c, err := catalog.Open(t.Context(), catalog.Options{Store: link, Master: master, HostID: "host"})
	wantErr(t, err, nil)
	t.Cleanup(func() { c.Close() })
	tokens, err := Open(t.Context(), c)
	wantErr(t, err, nil)
	return host{tokens, link, t}
}

func withHosts(t *testing.T, test func(t *testing.T, a, b host)) {
	synctest.Test(t, func(t *testing.T) {
		s := storetest.NewMemory()
		test(t, startHost(t, s), startHost(t, s))
	})
}

func (h host) mint(req Request) (secret, id string) {
	h.t.Helper()
	secret, info, err := h.Mint(h.t.Context(), operator, req)
	wantErr(h.t, err, nil)
	return secret, info.ID
}

func (h host) accepts(token string) Principal {
	h.t.Helper()
	principal, err := h.Authenticate(h.t.Context(), token)
	wantErr(h.t, err, nil)
	return principal
}

func (h host) refuses(token, why string) {
	h.t.Helper()
	principal, err := h.Authenticate(h.t.Context(), token)
	if !errors.Is(err, ErrUnauthenticated) || !strings.Contains(err.Error(), why) || principal.Allows("web") {
		h.t.Errorf("%.100q gave %+v, %v; want %q", token, principal, err, why)
	}
}

func wantErr(t testing.TB, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("got error %v, want %v", got, want)
	}
}

func TestAdminToken(t *testing.T) {
	withHosts(t, func(t *testing.T, a, b host) {
		a.refuses("", "no token")
		generated := NewAdminToken()
		if strings.Count(generated, "/") != 3 || generated == NewAdminToken() {
			t.Errorf("generated %q", generated)
		}
		for _, token := range []string{generated, "x", "pä$$/w0rd"} {
			a.refuses(token, "unknown")
			wantErr(t, a.SetAdmin(token), nil)
			if got := a.accepts(token); got != operator || !got.Allows("anything") {
				t.Errorf("%q is %+v", token, got)
			}
			a.refuses(token+"0", "unknown")
			b.refuses(token, "unknown")
		}
		a.refuses(generated, "unknown")
		for _, token := range []string{"", "a b", "a\n", "\xff", "a\u00a0", strings.Repeat("a", maxTokenLength+1)} {
			wantErr(t, a.SetAdmin(token), ErrInvalid)
		}
		wantErr(t, a.Revoke(t.Context(), operator, AdminTokenID), ErrInvalid)
	})
}

func TestLimitsOfAToken(t *testing.T) {
	withHosts(t, func(t *testing.T, a, b host) {
		full, fullID := a.mint(Request{Name: "full"})
		prefixed, _ := a.mint(Request{Name: "ci", Limits: policy.Limits{Prefix: "ci-"}})
		expiring, _ := a.mint(Request{Name: "hour", ExpiresAt: time.Now().Add(time.Hour)})
		if ci := b.accepts(prefixed); !ci.Allows("ci-1") || ci.Allows("ci") || ci.Allows("web-ci-1") {
			t.Errorf("the prefix does not hold for %+v", ci)
		}
		for _, by := range []Principal{b.accepts(prefixed), b.accepts(expiring), {}} {
			_, _, err := b.Mint(t.Context(), by, Request{Name: "wider"})
			wantErr(t, err, ErrForbidden)
			_, err = b.List(t.Context(), by)
			wantErr(t, err, ErrForbidden)
			wantErr(t, b.Revoke(t.Context(), by, fullID), ErrForbidden)
		}
		if infos, err := b.List(t.Context(), b.accepts(full)); err != nil || len(infos) != 3 {
			t.Errorf("listed %+v, %v", infos, err)
		}

		stranger := Principal{Org: "other", Admin: true}
		wantErr(t, b.Revoke(t.Context(), stranger, fullID), ErrNotFound)
		wantErr(t, b.Revoke(t.Context(), stranger, "../default/"+fullID), ErrNotFound)
		if infos, err := b.List(t.Context(), stranger); err != nil || len(infos) != 0 {
			t.Errorf("another organization listed %+v, %v", infos, err)
		}
		b.refuses(strings.Replace(full, "default/", "other/", 1), "unknown")

		time.Sleep(time.Hour)
		b.refuses(expiring, "expired")
		b.refuses(expiring[:len(expiring)-64]+randomHex(32), "unknown")
		b.accepts(full)
	})
}

func TestOnlyAHashIsStored(t *testing.T) {
	withHosts(t, func(t *testing.T, a, _ host) {
		secret, id := a.mint(Request{Name: "ci"})
		key := "tokens/default/" + id
		sealed, _, err := a.link.Get(t.Context(), key)
		wantErr(t, err, nil)
		record, err := a.catalog.Keys().Open(nil, sealed, key)
		if err != nil || strings.Contains(string(record), strings.Split(secret, "/")[3]) {
			t.Errorf("stored %s, %v", record, err)
		}
	})
}

func TestRevoke(t *testing.T) {
	withHosts(t, func(t *testing.T, a, b host) {
		a.link.Inject(storetest.Times(1, storetest.Always(storetest.Delay, "tokens/")))
		secret, id := a.mint(Request{Name: "leaked"})
		b.accepts(secret)

		a.link.Inject(storetest.Always(storetest.Fail, ""))
		wantErr(t, a.Revoke(t.Context(), operator, id), storetest.ErrInjected)
		a.refuses(secret, "revoked")
		a.link.Inject(nil)
		wantErr(t, a.Revoke(t.Context(), operator, id), nil)
		wantErr(t, a.Revoke(t.Context(), operator, id), ErrNotFound)
		a.link.Deliver(t.Context())
		startHost(t, a.link).refuses(secret, "revoked")

		time.Sleep(maxAge)
		gone, cancel := context.WithCancel(t.Context())
		cancel()
		_, err := b.Authenticate(gone, secret)
		wantErr(t, err, ErrUnauthenticated)
		b.refuses(secret, "revoked")
	})
}

func TestKnownTokensNeedNoStore(t *testing.T) {
	withHosts(t, func(t *testing.T, a, _ host) {
		secret, _ := a.mint(Request{Name: "ci"})
		restarted := startHost(t, a.link)
		before := restarted.link.Count()
		for _, fault := range []storetest.Fault{storetest.Fail, storetest.Stall} {
			restarted.link.Inject(storetest.Always(fault, ""))
			for range 300 {
				restarted.accepts(secret)
				time.Sleep(maxAge / 100)
			}
		}
		if made := restarted.link.Count() - before; made > 6 {
			t.Errorf("600 requests in a minute made %d to the store", made)
		}
	})
}

func TestAFloodIsBoundedAndStarvesNobody(t *testing.T) {
	withHosts(t, func(t *testing.T, a, b host) {
		before, start := b.link.Count(), time.Now()
		var wg sync.WaitGroup
		for i := range 500 {
			wg.Go(func() {
				time.Sleep(time.Duration(i) * 10 * time.Millisecond)
				b.refuses(newToken(catalog.TokenRef{Org: catalog.DefaultOrg, ID: newTokenID()}, catalog.DefaultOrgID), "unknown")
				b.refuses(fmt.Sprint("junk", i), "unknown")
			})
		}
		time.Sleep(time.Second)
		secret, _ := a.mint(Request{Name: "new"})
		b.accepts(secret)
		wg.Wait()
		if made, allowed := b.link.Count()-before, int(time.Since(start)/minInterval)+1; made > allowed || len(b.cache.of(catalog.DefaultOrg).snapshot()) != 1 {
			t.Errorf("made %d store requests, of %d allowed, and cached %d tokens", made, allowed, len(b.cache.of(catalog.DefaultOrg).snapshot()))
		}
	})
}

func TestADamagedTokenIsRefusedShownAndRevocable(t *testing.T) {
	withHosts(t, func(t *testing.T, a, _ host) {
		good, _ := a.mint(Request{Name: "good"})
		bad, id := a.mint(Request{Name: "bad"})
		_, err := a.link.Put(t.Context(), "tokens/default/"+id, []byte("junk"), store.Condition{})
		wantErr(t, err, nil)
		b := startHost(t, a.link)
		b.accepts(good)
		b.refuses(bad, "unknown")
		if infos, err := b.List(t.Context(), operator); err != nil || len(infos) != 2 || !strings.Contains(infos[0].Problem, id) {
			t.Errorf("listed %+v, %v", infos, err)
		}
		wantErr(t, b.Revoke(t.Context(), operator, id), nil)
	})
}

func TestBadRequests(t *testing.T) {
	withHosts(t, func(t *testing.T, a, _ host) {
		for _, req := range []Request{
			{}, {Name: " "}, {Name: "a\x1b[2J"}, {Name: strings.Repeat("a", MaxNameLength+1)},
			{Name: "a", Limits: policy.Limits{Prefix: "ci-*"}}, {Name: "a", Limits: policy.Limits{Prefix: "CI"}},
			{Name: "a", Limits: policy.Limits{Prefix: "-"}}, {Name: "a", Limits: policy.Limits{Prefix: strings.Repeat("a", 56)}},
			{Name: "a", ExpiresAt: time.Now()}, {Name: "a", ExpiresAt: time.Now().AddDate(9000, 0, 0)},
		} {
			_, _, err := a.Mint(t.Context(), operator, req)
			wantErr(t, err, ErrInvalid)
		}
	})
}

func TestExpiredTokensMakeWayAtTheLimit(t *testing.T) {
	withHosts(t, func(t *testing.T, a, _ host) {
		a.mint(Request{Name: "brief", ExpiresAt: time.Now().Add(time.Hour)})
		for range MaxTokens - 1 {
			ref := catalog.TokenRef{Org: catalog.DefaultOrg, ID: newTokenID()}
			wantErr(t, a.catalog.PutToken(t.Context(), catalog.Token{TokenRef: ref}), nil)
		}
		b := startHost(t, a.link)
		_, _, err := b.Mint(t.Context(), operator, Request{Name: "extra"})
		wantErr(t, err, ErrInvalid)
		time.Sleep(time.Hour)
		b.mint(Request{Name: "extra"})
	})
}

func FuzzParseToken(f *testing.F) {
	f.Add("default/0/0123456789abcdef/" + strings.Repeat("ab", 32))
	f.Add("../0/../x")
	f.Fuzz(func(t *testing.T, token string) {
		ref, ok := parseToken(token)
		if fields := strings.Split(token, "/"); ok && (len(fields) != 4 || fields[0] != ref.Org || fields[2] != ref.ID ||
			store.CheckKey(ref.Org+"/"+ref.ID) != nil) {
			t.Fatalf("%q parsed as %+v", token, ref)
		}
	})
}
