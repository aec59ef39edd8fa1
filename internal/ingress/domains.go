package ingress

import (
	"context"
	"errors"
	"net/netip"
	"sync"
	"time"

	"github.com/hob/hob/internal/catalog"
	"github.com/hob/hob/internal/sprite"
)

// domains knows every custom domain by name, so that requests for other hosts cost the store one listing between them.
type domains struct {
	catalog *catalog.Catalog

	mu       sync.Mutex
	entries  map[string]*domainEntry
	listedAt time.Time
	listing  context.Context // nil unless one is under way, and done once it is no longer worth waiting for
}

type domainEntry struct {
	addedAt time.Time

	mu     sync.Mutex // held while the record is read
	domain catalog.Domain
	err    error
	readAt time.Time
}

func newDomains(c *catalog.Catalog) *domains {
	d := &domains{catalog: c, entries: map[string]*domainEntry{}}
	c.OnDomainChange(d.heed)
	return d
}

func (d *domains) list(ctx context.Context) error {
	began := time.Now()
	hosts, err := d.catalog.DomainHosts(ctx)
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.listedAt, d.listing = time.Now(), nil; err != nil {
		return err
	}
	entries := map[string]*domainEntry{}
	for host, e := range d.entries {
		if !e.addedAt.Before(began) { // the listing may have missed it
			entries[host] = e
		}
	}
	for _, host := range hosts {
		if entries[host] = d.entries[host]; entries[host] == nil {
			entries[host] = &domainEntry{}
		}
	}
	d.entries = entries
	return nil
}

// has starts another listing if the last is old. It waits for that only if the name is unknown, because it may be the
// first request since another host added it.
func (d *domains) has(host string) bool {
	if _, err := netip.ParseAddr(host); err == nil || !isDomainName(host) {
		return false
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.listing == nil && time.Since(d.listedAt) >= maxAge {
		d.listing = d.startListing()
	}
	if listing := d.listing; listing != nil && d.entries[host] == nil {
		d.mu.Unlock()
		<-listing.Done()
		d.mu.Lock()
	}
	return d.entries[host] != nil
}

func (d *domains) startListing() context.Context {
	awaited, end := context.WithTimeout(context.Background(), refreshLimit)
	go func() {
		defer end()
		ctx, cancel := context.WithTimeout(context.Background(), storeLimit)
		defer cancel()
		if err := d.list(ctx); err != nil {
			d.catalog.Log().Warn("could not refresh the custom domains; using those already known", "error", err)
		}
	}()
	return awaited
}

// find goes on with the record that it has while the store is away.
func (d *domains) find(ctx context.Context, host string) (catalog.Domain, error) {
	d.mu.Lock()
	e := d.entries[host]
	d.mu.Unlock()
	if e == nil {
		return catalog.Domain{}, sprite.ErrNotFound
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if time.Since(e.readAt) >= maxAge {
		limit := storeLimit
		if e.domain.Host != "" {
			limit = refreshLimit
		}
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), limit)
		defer cancel()
		switch domain, err := d.catalog.Domain(ctx, host); {
		case errors.Is(err, catalog.ErrNotFound):
			e.domain, e.err = catalog.Domain{}, sprite.ErrNotFound
		case err == nil || e.domain.Host == "":
			e.domain, e.err = domain, err
		}
		e.readAt = time.Now()
	}
	return e.domain, e.err
}

// changed makes a change through this host count at once.
func (d *domains) changed(host string, to catalog.Domain) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if to.Host == "" {
		delete(d.entries, host)
	} else {
		d.entries[host] = &domainEntry{addedAt: time.Now(), readAt: time.Now(), domain: to}
	}
}

func (d *domains) count() int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return len(d.entries)
}
