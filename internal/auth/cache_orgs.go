package auth

import (
	"context"
	"maps"
	"sync"

	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"

	"github.com/hob/hob/internal/catalog"
)

// guessRate bounds the listings a second that unknown tokens can cause, in all organizations but the default one together.
const guessRate = 20

// cache holds every organization's tokens apart, so that keeping one's fresh costs the same however many others there are.
type cache struct {
	catalog *catalog.Catalog
	guesses *rate.Limiter

	mu    sync.Mutex
	byOrg map[string]*orgCache
}

func newCache(c *catalog.Catalog) *cache {
	return &cache{
		catalog: c, guesses: rate.NewLimiter(guessRate, guessRate),
		byOrg: map[string]*orgCache{catalog.DefaultOrg: newOrgCache(c, catalog.DefaultOrg, nil)},
	}
}

// of is for an organization that is known to exist, or to have tokens in the store.
func (c *cache) of(org string) *orgCache {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.byOrg[org] == nil {
		c.byOrg[org] = newOrgCache(c.catalog, org, c.guesses)
	}
	return c.byOrg[org]
}

func (c *cache) all() map[string]*orgCache {
	c.mu.Lock()
	defer c.mu.Unlock()
	return maps.Clone(c.byOrg)
}

// find takes a stranger's word for an organization, so one that is made up gets no part of the cache, and no listing.
func (c *cache) find(ctx context.Context, ref catalog.TokenRef) catalog.Token {
	c.mu.Lock()
	known := c.byOrg[ref.Org]
	c.mu.Unlock()
	if known == nil {
		if _, err := c.catalog.Org(ctx, ref.Org); err != nil {
			return catalog.Token{}
		}
	}
	return c.of(ref.Org).find(ctx, ref)
}

// load brings every organization up to date, from one listing.
func (c *cache) load(ctx context.Context) error {
	had, listed := map[string]entries{}, map[string][]catalog.TokenRef{}
	for org, known := range c.all() {
		had[org], listed[org] = known.snapshot(), nil
	}
	refs, err := c.catalog.Tokens(ctx, "")
	if err != nil {
		return err
	}
	for _, ref := range refs {
		listed[ref.Org] = append(listed[ref.Org], ref)
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelReads)
	for org, refs := range listed {
		group.Go(func() error { return c.of(org).reconcile(ctx, had[org], refs) })
	}
	return group.Wait()
}
