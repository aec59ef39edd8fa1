package catalog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"strings"
	"time"

	"github.com/hob/hob/internal/store"
)

const domainsPrefix = "domains/"

// Domain leads a DNS name to a sprite. It holds the sprite's id, so that it never passes to the next one of that name.
type Domain struct {
	Host      string    `json:"host,omitempty"`
	Org       string    `json:"org,omitempty"`
	Sprite    string    `json:"sprite,omitempty"`
	SpriteID  string    `json:"sprite_id,omitempty"`
	Port      int       `json:"port,omitempty"` // 0 is the sprite's default
	UpdatedAt time.Time `json:"updated_at,omitzero"`
}

// Domain returns a domain's record.
func (c *Catalog) Domain(ctx context.Context, host string) (domain Domain, err error) {
	if _, err = c.read(ctx, domainsPrefix+host, &domain); errors.Is(err, store.ErrNotFound) || err == nil && domain.Host == "" {
		err = notFound("domain", host)
	}
	return domain, err
}

// DomainHosts names every domain, from one listing.
func (c *Catalog) DomainHosts(ctx context.Context) (hosts []string, err error) {
	for entry, err := range c.store.List(ctx, domainsPrefix, "") {
		if err != nil {
			return nil, fmt.Errorf("list the domains: %w", err)
		} else if entry.Size != vacantSize {
			hosts = append(hosts, strings.TrimPrefix(entry.Key, domainsPrefix))
		}
	}
	return hosts, nil
}

// ChangeDomain replaces a domain's record in one write. The zero Domain stands for none, and for a damaged one.
// If another writer gets in between, change runs again.
func (c *Catalog) ChangeDomain(ctx context.Context, host string, change func(Domain) (Domain, error)) error {
	key := domainsPrefix + host
	return retryConflicts(ctx, func() error {
		var current Domain
		version, err := c.read(ctx, key, &current)
		if err != nil && !errors.Is(err, store.ErrNotFound) && !errors.Is(err, ErrDamaged) {
			return err
		}
		next, err := change(current)
		switch {
		case err != nil || next == Domain{} && version == "":
			return err
		case next == Domain{}:
			return c.vacate(ctx, key, version)
		}
		if err := cmp.Or(checkName("organization", next.Org), checkName("sprite name", next.Sprite), checkID("sprite id", next.SpriteID)); err != nil {
			return err
		}
		next.Host, next.UpdatedAt = host, now()
		_, err = c.write(ctx, key, next, replacing(version))
		return err
	})
}

// vacate ends the record that was read at version. A plain delete, arriving late, could remove its successor.
func (c *Catalog) vacate(ctx context.Context, key string, version store.Version) error {
	err := store.DeleteIf(ctx, c.store, key, version)
	if errors.Is(err, errors.ErrUnsupported) {
		_, err = c.write(ctx, key, vacant{}, replacing(version))
	} else if err == nil {
		c.announce(ctx, key, store.Condition{})
	}
	return err
}

// DropPurgedDomains removes the domains whose sprites have been purged.
func (c *Catalog) DropPurgedDomains(ctx context.Context) error {
	hosts, err := c.DomainHosts(ctx)
	for _, host := range hosts {
		var domain Domain
		var head Head
		version, failed := c.read(ctx, domainsPrefix+host, &domain)
		if failed == nil && domain.Host != "" {
			head, failed = c.Head(ctx, domain.SpriteID)
		}
		if failed == nil && head.Purged {
			failed = c.vacate(ctx, domainsPrefix+host, version)
		}
		if !unreadable(failed) && !errors.Is(failed, ErrNotFound) && !errors.Is(failed, store.ErrNotFound) && !errors.Is(failed, store.ErrConflict) {
			err = cmp.Or(err, failed)
		}
	}
	return err
}

// Names yields the names of an organization's sprites, from a listing alone.
func (c *Catalog) Names(ctx context.Context, org string) iter.Seq2[string, error] {
	return c.claimedNames(ctx, org, "", "")
}
