package catalog

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/hob/hob/internal/store"
)

// maxRetired is how many ids of deleted organizations are remembered, so that nobody else gets their URLs.
const maxRetired = MaxOrgs

// Holdings are the kinds of disk that an organization has.
type Holdings struct {
	Sprites, DeletedSprites, Volumes, DeletedVolumes, Images bool
}

// HoldingsOf reads them from the store. What is damaged counts.
func (c *Catalog) HoldingsOf(ctx context.Context, org string) (has Holdings, err error) {
	sprites, more, err := c.List(ctx, org, "", "", 1)
	if err != nil {
		return has, err
	}
	has.Sprites = len(sprites) > 0 || more
	trash, more, err := c.Trash(ctx, org, "")
	if err != nil {
		return has, err
	}
	has.DeletedSprites = len(trash) > 0 || more
	volumes, err := c.Volumes(ctx, org, func(string) bool { return true })
	if err != nil {
		return has, err
	}
	for _, volume := range volumes {
		has.Volumes, has.DeletedVolumes = has.Volumes || !volume.Head.Deleted, has.DeletedVolumes || volume.Head.Deleted
	}
	images, err := c.CountImages(ctx, ImageShelf{Org: org}, "")
	has.Images = images > 0
	return has, err
}

// ClearOrg removes an organization's documents, domains and steps of builds. It must have no Holdings. It is safe to repeat.
func (c *Catalog) ClearOrg(ctx context.Context, org string) error {
	if org == DefaultOrg || checkName("organization", org) != nil {
		return fmt.Errorf("%w organization to clear: %.80q", ErrInvalid, org)
	}
	cache := ImageShelf{Org: org, Cache: true}
	steps, err := c.ImagesOn(ctx, cache)
	if err != nil {
		return err
	}
	for _, step := range steps {
		if err := c.RemoveImage(ctx, cache, step.Name, nil); err != nil && !errors.Is(err, ErrNotFound) {
			return err
		}
	}
	keys := []string{tallyKey(org)}
	for entry, err := range c.store.List(ctx, documentsPrefix+org+"/", "") {
		if err != nil {
			return err
		}
		keys = append(keys, entry.Key)
	}
	for _, key := range keys {
		if err := retryConflicts(ctx, func() error { return c.vacateAsItIs(ctx, key) }); err != nil {
			return err
		}
		c.Notice(ctx, key) // or a copy in memory would serve the next organization of this name
		c.announceNow(ctx, key)
	}
	return c.DropPurgedDomains(ctx)
}

func (c *Catalog) vacateAsItIs(ctx context.Context, key string) error {
	_, version, err := c.store.Get(ctx, key)
	if err == nil {
		err = c.vacate(ctx, key, version)
	}
	if errors.Is(err, store.ErrNotFound) {
		return nil
	}
	return err
}

// DropOrg frees the name of an organization that is marked as Deleting, and retires its id.
func (c *Catalog) DropOrg(ctx context.Context, org Org) error {
	_, err := c.orgs.document.Update(ctx, func(r *orgRegister) error {
		i, found := r.search(org.Name)
		if !found || r.Orgs[i].ID != org.ID {
			return nil // an earlier attempt landed
		} else if !r.Orgs[i].Deleting {
			return fmt.Errorf("another request has called off the deletion of %q; try again", org.Name)
		}
		r.Orgs, r.Retired = slices.Delete(r.Orgs, i, i+1), append(r.Retired[max(0, len(r.Retired)+1-maxRetired):], org.ID)
		return nil
	})
	return err
}
