package catalog

import (
	"context"
	"errors"

	"golang.org/x/sync/errgroup"

	"github.com/hob/hob/internal/store"
)

func (c *Catalog) eachOrg(ctx context.Context, do func(ctx context.Context, org string) error) error {
	orgs, err := c.Orgs(ctx)
	if err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelReads)
	for _, org := range orgs {
		group.Go(func() error { return do(ctx, org.Name) })
	}
	return group.Wait()
}

// RecountAll is Recount for every organization.
func (c *Catalog) RecountAll(ctx context.Context) error { return c.eachOrg(ctx, c.Recount) }

var errClaimed = errors.New("a name refers to it")

// checkClaimed returns ErrNotFound unless a name of some organization refers to id. It tells a head that was lost from
// one that never was, whose write logs a caller may throw away.
func (c *Catalog) checkClaimed(ctx context.Context, id string) error {
	if IsVolumeID(id) || IsImageHolder(id) { // no claim has one, and a caller can make up a volume's id
		return notFound("sprite", id)
	}
	err := c.eachOrg(ctx, func(ctx context.Context, org string) error {
		var settings Settings
		if _, err := c.read(ctx, settingsKey(org, id), &settings); errors.Is(err, store.ErrNotFound) {
			return nil
		} else if err != nil {
			return err
		}
		holder, _, err := c.readClaim(ctx, org, settings.Name)
		if err == nil && holder == id {
			return errClaimed
		} else if errors.Is(err, ErrNotFound) {
			return nil
		}
		return err
	})
	if errors.Is(err, errClaimed) {
		return nil
	} else if err != nil {
		return err
	}
	return notFound("sprite", id)
}
