package auth

import (
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/hob/hob/internal/catalog"
)

func (h host) mintInNewOrg(t *testing.T, org string) (secret, id string) {
	t.Helper()
	_, err := h.catalog.CreateOrg(t.Context(), org)
	if err != nil {
		t.Fatal(err)
	}
	secret, info, err := h.Mint(t.Context(), AdminOf(org), Request{Name: "first"})
	if err != nil {
		t.Fatal(err)
	}
	return secret, info.ID
}

func TestAnOrgsTokensAreRefreshedApart(t *testing.T) {
	withHosts(t, func(t *testing.T, a, b host) {
		for i := range 50 {
			a.mintInNewOrg(t, fmt.Sprint("acme-", i))
		}
		secret, id := a.mintInNewOrg(t, "acme")
		before := b.link.Listed()
		b.accepts(secret)
		if err := a.Revoke(t.Context(), AdminOf("acme"), id); err != nil {
			t.Fatal(err)
		}
		time.Sleep(maxAge)
		b.refuses(secret, "unknown")
		if listed := b.link.Listed() - before; listed > 2 {
			t.Errorf("one organization's token had %d keys listed", listed)
		}
	})
}

func TestNamingOrgsGrowsNeitherMemoryNorReads(t *testing.T) {
	withHosts(t, func(t *testing.T, a, b host) {
		const orgs = 100
		var secret string
		for i := range orgs {
			secret, _ = a.mintInNewOrg(t, fmt.Sprint("real-", i))
		}
		b.accepts(secret)
		before, start := b.link.Count(), time.Now()
		var flood sync.WaitGroup
		for i := range 2000 {
			time.Sleep(10 * time.Millisecond)
			for _, org := range []string{fmt.Sprint("made-up-", i), fmt.Sprint("real-", i%orgs)} {
				flood.Go(func() { b.refuses(newToken(catalog.TokenRef{Org: org, ID: newTokenID()}, "0"), "unknown") })
			}
			asked := time.Now()
			if b.accepts(secret); time.Since(asked) > minInterval {
				t.Fatal("a known token waited behind the guesses")
			}
		}
		flood.Wait()
		// Each real token is read once, and the organizations four times a second.
		allowed := orgs + (guessRate+5)*(int(time.Since(start).Seconds())+2)
		if made := b.link.Count() - before; made > allowed || len(b.cache.all()) != orgs+1 {
			t.Errorf("made %d store requests, of %d allowed, and cached %d organizations", made, allowed, len(b.cache.all()))
		}
	})
}
