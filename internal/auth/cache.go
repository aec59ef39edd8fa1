package auth

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"

	"github.com/hob/hob/internal/catalog"
)

const (
	// maxAge is how long a token revoked on another host can go on working here.
	maxAge = 10 * time.Second
	// minInterval bounds the listings that a flood of unknown tokens can cause.
	minInterval = 250 * time.Millisecond
	// refreshTimeout is the longest that a stalled store holds up a refresh.
	refreshTimeout = time.Second

	parallelReads = 16
)

// orgCache holds every token of one organization. Tokens never change, so one listing brings it up to date, and
// a flood of unknown tokens cannot crowd out one that another host has just minted.
type orgCache struct {
	org        string
	catalog    *catalog.Catalog
	refreshing chan struct{} // holds one value during a refresh
	guessing   chan struct{} // holds one value while an unknown token waits for guesses, and then for its refresh
	guesses    *rate.Limiter // shared with other organizations; nil for no limit but minInterval

	mu        sync.Mutex
	entries   entries
	denied    map[catalog.TokenRef]bool // revoked here, whatever the store says so far
	started   uint64                    // refreshes begun
	ended     uint64                    // refreshes ended
	refreshed time.Time                 // when the latest ended, well or badly
}

type entries = map[catalog.TokenRef]entry

type entry struct {
	catalog.Token
	problem string // why the record cannot be read; it then has no hash
}

func newOrgCache(c *catalog.Catalog, org string, guesses *rate.Limiter) *orgCache {
	return &orgCache{
		org: org, catalog: c, guesses: guesses, guessing: make(chan struct{}, 1), refreshing: make(chan struct{}, 1), refreshed: time.Now(),
		entries: entries{}, denied: map[catalog.TokenRef]bool{},
	}
}

// find returns a token, or one with no hash. If the store fails, the cache answers as it is.
func (c *orgCache) find(ctx context.Context, ref catalog.TokenRef) catalog.Token {
	c.mu.Lock()
	arrival := c.started
	c.mu.Unlock()
	token, settled := c.peek(ref, arrival)
	if settled {
		return token
	}
	if token.ID == "" && c.guesses != nil { // apart from refreshing, so that known tokens do not wait behind guesses
		select {
		case c.guessing <- struct{}{}:
			defer func() { <-c.guessing }()
		case <-ctx.Done():
			return catalog.Token{}
		}
		if token, settled = c.peek(ref, arrival); settled || c.guesses.Wait(ctx) != nil {
			return token
		}
	}
	select {
	case c.refreshing <- struct{}{}:
		defer func() { <-c.refreshing }()
	case <-ctx.Done():
		return catalog.Token{} // hanging up must not be a way to be judged by an old cache
	}
	if token, settled = c.peek(ref, arrival); settled {
		return token
	}
	c.refresh(ctx)
	token, _ = c.peek(ref, arrival)
	return token
}

// peek reports whether the cache's answer stands. A known token's does for maxAge.
// An unknown one's does only after a refresh that began once the request had arrived.
func (c *orgCache) peek(ref catalog.TokenRef, arrival uint64) (token catalog.Token, settled bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.denied[ref] {
		return catalog.Token{}, true
	}
	if found, known := c.entries[ref]; known {
		return found.Token, time.Since(c.refreshed) < maxAge
	}
	return catalog.Token{}, c.ended > arrival
}

// refresh ignores the caller's cancellation, because other requests rely on the result.
func (c *orgCache) refresh(ctx context.Context) {
	c.mu.Lock()
	due := c.refreshed.Add(minInterval)
	c.mu.Unlock()
	time.Sleep(time.Until(due))

	c.mu.Lock()
	c.started++
	c.mu.Unlock()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), refreshTimeout)
	defer cancel()
	if err := c.load(ctx); err != nil {
		c.catalog.Log().WarnContext(ctx, "could not refresh the tokens; using those already known", "error", err)
	}
	c.mu.Lock()
	c.ended, c.refreshed = c.started, time.Now()
	c.mu.Unlock()
}

// load drops the tokens that the store no longer lists and reads those that are new.
// What it has done stays done if it fails midway.
func (c *orgCache) load(ctx context.Context) error {
	unlisted := c.snapshot() // taken first: a token minted from here on may be missing from the listing
	refs, err := c.catalog.Tokens(ctx, c.org)
	if err != nil {
		return err
	}
	return c.reconcile(ctx, unlisted, refs)
}

// reconcile takes a snapshot from before a listing, which it uses up, and that listing.
func (c *orgCache) reconcile(ctx context.Context, unlisted entries, refs []catalog.TokenRef) error {
	var wanted []catalog.TokenRef
	for _, ref := range refs {
		if found, known := unlisted[ref]; !known || found.problem != "" {
			wanted = append(wanted, ref)
		}
		delete(unlisted, ref)
	}
	c.drop(slices.Collect(maps.Keys(unlisted))...)

	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelReads)
	for _, ref := range wanted {
		group.Go(func() error { return c.read(ctx, ref) })
	}
	return group.Wait()
}

func (c *orgCache) read(ctx context.Context, ref catalog.TokenRef) error {
	token, err := c.catalog.Token(ctx, ref)
	switch {
	case err == nil:
		c.put(entry{Token: token})
	case errors.Is(err, catalog.ErrDamaged), errors.Is(err, catalog.ErrNewerFormat):
		if c.put(entry{Token: catalog.Token{TokenRef: ref}, problem: err.Error()}) {
			c.catalog.Log().ErrorContext(ctx, "a token cannot be read, and is refused", "error", err)
		}
	case !errors.Is(err, catalog.ErrNotFound):
		return err
	}
	return nil
}

// doubt has the next request refresh the cache.
func (c *orgCache) doubt() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.refreshed = time.Time{}
}

func (c *orgCache) snapshot() entries {
	c.mu.Lock()
	defer c.mu.Unlock()
	return maps.Clone(c.entries)
}

func (c *orgCache) put(e entry) (isNew bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	_, known := c.entries[e.TokenRef]
	c.entries[e.TokenRef] = e
	return !known
}

func (c *orgCache) drop(refs ...catalog.TokenRef) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, ref := range refs {
		delete(c.entries, ref)
	}
}

// deny refuses a token on this host for good. Unless it is sure to exist, it has to be
// in the cache, so that made-up ids take no memory.
func (c *orgCache) deny(ref catalog.TokenRef, exists bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if _, known := c.entries[ref]; known || exists {
		c.denied[ref] = true
	}
}
