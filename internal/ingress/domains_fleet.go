package ingress

import (
	"context"
	"errors"
	"time"

	"github.com/hob/hob/internal/catalog"
)

// heed acts on another node's change of a domain, or with no host of any.
func (d *domains) heed(ctx context.Context, host string) {
	if host != "" {
		if domain, err := d.catalog.Domain(ctx, host); err == nil || errors.Is(err, catalog.ErrNotFound) {
			d.changed(host, domain)
			return
		}
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.listedAt = time.Time{}
	for _, e := range d.entries {
		if e.mu.TryLock() { // or else it is being read now
			e.readAt = time.Time{}
			e.mu.Unlock()
		}
	}
}
