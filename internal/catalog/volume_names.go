package catalog

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/hob/hob/internal/store"
)

// MaxVolumes is how many an organization can have, the removed ones that are still kept included.
const MaxVolumes = 2000

// volumeNames leads from names to heads. Of the entries with one name, only the last can be a live volume's.
type volumeNames struct {
	Volumes []VolumeEntry `json:"volumes,omitempty"`
}

// VolumeEntry is a volume that has, had or is about to get a name.
type VolumeEntry struct {
	ID   string `json:"id"`
	Name string `json:"name"`

	// The head as it was read, or why it could not be. They are not stored.
	Head  Head  `json:"-"`
	Fault error `json:"-"`
}

// volumeNames is read anew for each use, since a name must never lead to its last holder.
func (c *Catalog) volumeNames(org string) *Document[volumeNames] {
	return newUnfollowedDocument[volumeNames](c, org+"/volumes")
}

// CreateVolume gives a name to a new volume, whose disk was borrowed for its id. The name goes first and the head
// commits, so dying in between leaves an entry that the next create of that name takes over.
func (c *Catalog) CreateVolume(ctx context.Context, org, id string, v Volume, seed Seed) (Head, error) {
	if err := checkName("volume name", v.Name); err != nil {
		return Head{}, err
	}
	_, err := c.volumeNames(org).Update(ctx, func(names *volumeNames) error {
		for _, entry := range slices.Backward(names.Volumes) {
			if entry.ID == id {
				return nil // an earlier try landed
			} else if entry.Name == v.Name {
				if err := c.checkVacated(ctx, entry.ID); err != nil {
					return err
				}
				break
			}
		}
		if len(names.Volumes) >= MaxVolumes {
			return fmt.Errorf("%w volume: an organization can have %d, with the removed ones that are kept; purge some", ErrInvalid, MaxVolumes)
		}
		names.Volumes = append(names.Volumes, VolumeEntry{ID: id, Name: v.Name})
		return nil
	})
	if err != nil {
		return Head{}, err
	}
	head := Head{ID: id, Org: org, CreatedAt: now(), Epoch: FirstEpoch, Disk: seed.Disk, UsedBytes: seed.UsedBytes, Volume: &v}
	if err := c.attachHistory(ctx, &head, seed.History); err != nil {
		return Head{}, err
	}
	if _, err = c.writeHead(ctx, &head, ""); errors.Is(err, store.ErrConflict) {
		err = ErrNameTaken
	}
	return head, err
}

// checkVacated makes sure that the volume with that id is gone for good, or will never come.
func (c *Catalog) checkVacated(ctx context.Context, id string) error {
	head, err := c.Head(ctx, id)
	if errors.Is(err, ErrNotFound) {
		if err = c.Forgo(ctx, id); err == nil {
			head, err = c.Head(ctx, id)
		}
	}
	if unreadable(err) || err == nil && !head.Deleted {
		return ErrNameTaken
	}
	return err
}

// Volumes returns the live and the removed volumes whose names pass, by name and the latest first.
func (c *Catalog) Volumes(ctx context.Context, org string, pass func(name string) bool) ([]VolumeEntry, error) {
	names, err := c.volumeNames(org).Load(ctx)
	if err != nil {
		return nil, err
	}
	found := slices.DeleteFunc(slices.Clone(names.Volumes), func(e VolumeEntry) bool { return !pass(e.Name) })
	group, limited := errgroup.WithContext(ctx)
	group.SetLimit(parallelReads)
	for i := range found {
		group.Go(func() (err error) {
			if found[i].Head, err = c.Head(limited, found[i].ID); unreadable(err) {
				found[i].Fault = err
			} else if !errors.Is(err, ErrNotFound) {
				return err
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	found = slices.DeleteFunc(found, func(e VolumeEntry) bool { return e.Head.Volume == nil && e.Fault == nil })
	slices.Reverse(found)
	slices.SortStableFunc(found, func(a, b VolumeEntry) int { return strings.Compare(a.Name, b.Name) })
	return found, nil
}

// PurgeVolume makes a removed volume let go of its data and its name, for good.
func (c *Catalog) PurgeVolume(ctx context.Context, org, id string) error {
	if err := c.Purge(ctx, id); err != nil {
		return err
	}
	return c.TidyVolumeNames(ctx, org, func(other string) bool { return other == id }, nil)
}

var errTidy = errors.New("nothing to change")

// TidyVolumeNames drops the entries of purged volumes. It gives one to each of the kept ones that lacks it, as in a
// backup that was taken while the volume was made, or after the record of names was lost.
func (c *Catalog) TidyVolumeNames(ctx context.Context, org string, isPurged func(id string) bool, kept []string) error {
	_, err := c.volumeNames(org).Update(ctx, func(names *volumeNames) error {
		before := len(names.Volumes)
		names.Volumes = slices.DeleteFunc(names.Volumes, func(e VolumeEntry) bool { return isPurged(e.ID) })
		changed := len(names.Volumes) < before
		for _, id := range kept {
			if slices.ContainsFunc(names.Volumes, func(e VolumeEntry) bool { return e.ID == id }) {
				continue
			}
			entry, at, err := c.entryFor(ctx, names, id)
			if err != nil {
				return err
			} else if entry.ID != "" {
				names.Volumes, changed = slices.Insert(names.Volumes, at, entry), true
			}
		}
		if !changed {
			return errTidy
		}
		return nil
	})
	if errors.Is(err, errTidy) {
		return nil
	}
	return err
}

// entryFor says where an unlisted volume goes. If another has its name by now, it gets one made from its id.
func (c *Catalog) entryFor(ctx context.Context, names *volumeNames, id string) (entry VolumeEntry, at int, err error) {
	head, err := c.Head(ctx, id)
	if err != nil || head.Volume == nil {
		return entry, 0, err
	} else if entry = (VolumeEntry{ID: id, Name: head.Volume.Name}); head.Deleted {
		return entry, 0, nil
	}
	for _, other := range names.Volumes {
		if other.Name != entry.Name {
			continue
		}
		if err = c.checkVacated(ctx, other.ID); errors.Is(err, ErrNameTaken) {
			entry.Name = id
			_, err = c.ChangeVolume(ctx, id, func(_ *Head, v *Volume) error {
				v.Name = id
				return nil
			})
		}
		if err != nil {
			return entry, 0, err
		}
	}
	return entry, len(names.Volumes), nil
}
