package catalog

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/hob/hob/internal/seal"
	"github.com/hob/hob/internal/store"
)

// Copy writes a catalog's records to a second store, which no server uses. Each write is skipped if the copy has that
// record already.
type Copy struct {
	to   *Catalog
	lock *copyLock
}

// BeginCopy takes a store that is empty or an earlier copy of this one, and keeps other backups out of it until End.
func (c *Catalog) BeginCopy(ctx context.Context, to store.Store, master seal.MasterKey) (*Copy, error) {
	if err := c.prepareDestination(ctx, to, master); err != nil {
		return nil, err
	}
	lock, err := lockCopy(ctx, &Catalog{store: to, keys: c.keys}, c.hostName)
	if err != nil {
		return nil, err
	}
	return &Copy{&Catalog{store: lock, keys: c.keys}, lock}, nil
}

// Store is the destination. It refuses writes once another backup has taken it over.
func (c *Copy) Store() store.Store { return c.lock }

// End lets the next backup begin. It fails only if another has taken over, which may have spoilt this one's work.
func (c *Copy) End(ctx context.Context) error { return c.lock.release(ctx) }

func (c *Copy) put(ctx context.Context, key string, record any) error {
	plaintext, err := encodeRecord(record)
	if err != nil {
		return err
	}
	sealed, version, err := c.to.store.Get(ctx, key)
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return err
	}
	if had, err := c.to.keys.Open(nil, sealed, key); err == nil && bytes.Equal(had, plaintext) {
		return nil
	}
	// Conditional, so that a late copy of this write cannot undo the next backup's.
	_, err = putOnce(ctx, c.to.store, key, c.to.keys.Seal(nil, plaintext, key), replacing(version))
	return err
}

// HeadIDs returns the id of every head in the copy.
func (c *Copy) HeadIDs(ctx context.Context) ([]string, error) { return c.to.HeadIDs(ctx) }

// PutHead writes a head, released, after all that it needs but its packs. Loans are left out: a borrower that is
// copied keeps its own roots, and one that is not will never come.
func (c *Copy) PutHead(ctx context.Context, d *Dossier) (err error) {
	head, history := d.Head, d.History
	head.Owner, head.OwnerName, head.Lease, head.TakenFrom = "", "", "", ""
	head.Inline.Loans, history.Loans = nil, nil
	if IsImageHolder(head.ID) { // the copy's record may be older than the release, and a collector gives up one that none names
		head.Deleted, head.DeletedAt, head.KeepUntil = false, time.Time{}, time.Time{}
	}
	if head.HistoryKey != "" {
		err = c.put(ctx, head.HistoryKey, history)
	}
	if err == nil {
		err = c.putTimetable(ctx, d)
	}
	if err == nil && d.settings != nil {
		err = c.put(ctx, settingsKey(head.Org, head.ID), d.settings)
	}
	for _, key := range d.sandboxKeys() {
		if err == nil {
			err = c.put(ctx, key, vacant{})
		}
	}
	if err == nil && d.IsSprite() && head.Deleted {
		err = c.put(ctx, trashKey(head), vacant{})
	}
	if err != nil {
		return err
	}
	return c.put(ctx, headKey(head.ID), head)
}

// PutPurged writes a head that keeps nothing. A collector needs at least that for each writer of a pack.
func (c *Copy) PutPurged(ctx context.Context, id string) error {
	return c.put(ctx, headKey(id), Head{ID: id, Deleted: true, Purged: true})
}

// PutClaim gives a head its name.
func (c *Copy) PutClaim(ctx context.Context, head Head) error {
	return c.put(ctx, claimKey(head.Org, head.Name), claim{head.ID})
}

// PutShared writes the tokens, and the images whose roots the copy has.
func (c *Copy) PutShared(ctx context.Context, ledger *Ledger, hasRoot func(string) bool) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelReads)
	for key, record := range ledger.shared {
		if image, ok := record.(*Image); !ok || hasRoot(image.Root) {
			group.Go(func() error { return c.put(ctx, key, record) })
		}
	}
	return group.Wait()
}

// Surplus returns the copy's records, heads aside, that are not wanted.
func (c *Copy) Surplus(ctx context.Context, wanted func(key string) bool) (surplus []store.Entry, err error) {
	for _, prefix := range []string{alarmsPrefix, sandboxesPrefix, orgsPrefix, historiesPrefix, imagesPrefix, domainsPrefix, tlsPrefix, tokensPrefix, documentsPrefix} {
		for entry, err := range c.to.store.List(ctx, prefix, "") {
			if err != nil {
				return nil, err
			}
			surplus = append(surplus, entry)
		}
	}
	return slices.DeleteFunc(surplus, func(e store.Entry) bool { return wanted(e.Key) }), nil
}
