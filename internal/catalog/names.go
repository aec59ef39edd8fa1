package catalog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/hob/hob/internal/store"
)

// MaxPage is the most sprites that one List returns.
const MaxPage = 1000

// claim gives a name to a sprite. A sprite exists when a claim names it and its head is no tombstone.
type claim struct {
	ID string `json:"id,omitempty"` // empty if the name is free
}

// readClaim returns no id for a free name, and no version either if it has no object.
func (c *Catalog) readClaim(ctx context.Context, org, name string) (id string, version store.Version, err error) {
	if !namePattern.MatchString(org) || !namePattern.MatchString(name) {
		return "", "", nil
	}
	var record claim
	version, err = c.read(ctx, claimKey(org, name), &record)
	if errors.Is(err, store.ErrNotFound) {
		return "", "", nil
	}
	return record.ID, version, err
}

// freeName ends the claim that was read at version. A plain delete would not do:
// arriving late, it could remove the claim of the next sprite to have the name.
func (c *Catalog) freeName(ctx context.Context, org, name string, version store.Version) error {
	err := c.vacate(ctx, claimKey(org, name), version)
	if errors.Is(err, store.ErrConflict) {
		return nil // someone else ended it
	}
	return err
}

// dropDeadClaim tidies a claim on a tombstone. The name is free whether or not that works.
func (c *Catalog) dropDeadClaim(ctx context.Context, org, name string, version store.Version) {
	if err := c.freeName(ctx, org, name, version); err != nil {
		c.log.WarnContext(ctx, "a deleted sprite's name record remains", "sprite", name, "error", err)
	}
}

// Lookup returns a sprite's settings. With ErrDamaged, it returns as much of them as it could read.
func (c *Catalog) Lookup(ctx context.Context, org, name string) (Settings, error) {
	settings, _, err := c.resolve(ctx, org, name)
	return settings, err
}

func (c *Catalog) resolve(ctx context.Context, org, name string) (Settings, store.Version, error) {
	id, claimVersion, err := c.readClaim(ctx, org, name)
	if err == nil && id == "" {
		return Settings{}, "", notFound("sprite", name)
	}
	settings := Settings{ID: id, Org: org, Name: name}
	if err != nil {
		return settings, "", err
	}
	var (
		wg      sync.WaitGroup
		head    Head
		headErr error
	)
	wg.Go(func() { _, headErr = c.readRequired(ctx, headKey(id), &head) })
	version, err := c.readRequired(ctx, settingsKey(org, id), &settings)
	wg.Wait()
	if headErr == nil && errors.Is(err, ErrDamaged) {
		// A failed create removes its settings, having buried its head since we read that.
		_, headErr = c.readRequired(ctx, headKey(id), &head)
	}
	if headErr == nil && head.Deleted {
		c.dropDeadClaim(ctx, org, name, claimVersion)
		return Settings{}, "", notFound("sprite", name)
	}
	return settings, version, cmp.Or(headErr, err)
}

// List returns, in order of name, up to limit sprites whose names start with prefix and sort after
// the name after. A limit outside 1 to MaxPage means MaxPage. A sprite with a record that cannot be
// read is listed with its Problem set. After more, the next page can still turn out empty.
func (c *Catalog) List(ctx context.Context, org, prefix, after string, limit int) (page []Settings, more bool, err error) {
	if limit < 1 || limit > MaxPage {
		limit = MaxPage
	}
	var batch []string
	for name, err := range c.claimedNames(ctx, org, prefix, after) {
		if err != nil {
			return nil, false, err
		}
		if len(page)+len(batch) == limit {
			if page, err = c.appendSprites(ctx, page, org, batch); err != nil || len(page) == limit {
				return page, err == nil, err
			}
			batch = nil
		}
		batch = append(batch, name)
	}
	page, err = c.appendSprites(ctx, page, org, batch)
	return page, false, err
}

func (c *Catalog) appendSprites(ctx context.Context, page []Settings, org string, names []string) ([]Settings, error) {
	found := make([]Settings, len(names))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelReads)
	for i, name := range names {
		group.Go(func() (err error) {
			found[i], err = c.Lookup(ctx, org, name)
			if unreadable(err) {
				found[i].Problem = err.Error()
			} else if err != nil && !errors.Is(err, ErrNotFound) {
				return fmt.Errorf("list sprites: %w", err)
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	for _, settings := range found {
		if settings.Name != "" {
			page = append(page, settings)
		}
	}
	return page, nil
}

// Count returns the number of an organization's sprites, from a listing alone. A sprite whose
// delete was cut short counts until a Lookup, List, Create or Delete next meets its name.
func (c *Catalog) Count(ctx context.Context, org string) (int, error) {
	count := 0
	for _, err := range c.claimedNames(ctx, org, "", "") {
		if err != nil {
			return 0, err
		}
		count++
	}
	return count, nil
}

func (c *Catalog) claimedNames(ctx context.Context, org, prefix, after string) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		if err := checkName("organization", org); err != nil {
			yield("", err)
			return
		}
		folder := claimKey(org, "")
		for entry, err := range c.store.List(ctx, folder+prefix, folder+after) {
			if err != nil {
				yield("", fmt.Errorf("list sprites: %w", err))
				return
			}
			name := strings.TrimPrefix(entry.Key, folder)
			if entry.Size != vacantSize && namePattern.MatchString(name) && !yield(name, nil) {
				return
			}
		}
	}
}
