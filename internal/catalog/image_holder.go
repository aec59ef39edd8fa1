package catalog

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/google/uuid"
)

const (
	imageHolderPrefix = "img-"
	// namedEpoch marks a holder whose image's record has been written.
	namedEpoch = 1
	// unnamedLife is how long an image may take to be made.
	unnamedLife = 25 * time.Hour
	// ImageCacheLife is how long a step of a build is kept after its last use.
	ImageCacheLife = 14 * 24 * time.Hour
)

// ErrImageGone means that an image was removed or replaced after it was found.
var ErrImageGone = errors.New("the image has been removed or replaced meanwhile")

// untilPurged keeps a released holder from the purge that any other tombstone gets in the middle of a mark.
var untilPurged = time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC)

// NewImageHolderID returns an id for HoldImage.
func NewImageHolderID() string { return imageHolderPrefix + uuid.NewString() }

// HoldImage makes the holder of an image, with roots that were borrowed for its id, or with none for an upload.
func (c *Catalog) HoldImage(ctx context.Context, id string, seed Seed) error {
	head := Head{ID: id, CreatedAt: now(), Disk: seed.Disk, UsedBytes: seed.UsedBytes, Memory: seed.Memory}
	if _, err := c.writeHead(ctx, &head, ""); err != nil {
		return fmt.Errorf("keep the image's disk: %w", err)
	}
	return nil
}

// noteNamed defeats a collector that is about to give the holder up for want of a record.
func (c *Catalog) noteNamed(ctx context.Context, holder string) error {
	_, _, err := c.Amend(ctx, holder, func(head *Head, _ *History) error {
		if head.Deleted && head.Epoch != namedEpoch {
			return errors.New("it took so long that a collector gave it up; make it again")
		}
		head.Epoch = namedEpoch
		return nil
	})
	return err
}

// ReleaseImage gives up a holder that no record names, or else leaves that to a collector.
//
// A create takes no loan, which would make all creates queue to write one head. It writes its own head, and then
// confirms that the holder is not released. So every collection that begins after a release lists all who came before
// it, and only such a one purges the holder.
func (c *Catalog) ReleaseImage(ctx context.Context, holder string) { c.release(ctx, holder, 0) }

// release with namedEpoch tells a publisher who has yet to note its record that all went well.
func (c *Catalog) release(ctx context.Context, holder string, epoch uint64) {
	if holder == "" {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), documentLimit)
	defer cancel()
	err := c.releaseIf(ctx, holder, func(head *Head) bool {
		head.Epoch = max(head.Epoch, epoch)
		return true
	})
	if errors.Is(err, ErrDamaged) || errors.Is(err, ErrNotFound) {
		err = c.buryDamaged(ctx, holder)
	}
	if err != nil {
		c.log.WarnContext(ctx, "an image's space is not given up yet", "holder", holder, "error", err)
	}
}

// buryDamaged gives up a holder that is damaged or lost, which would otherwise stop every collection.
func (c *Catalog) buryDamaged(ctx context.Context, holder string) error {
	head, version, err := c.readHead(ctx, holder)
	if err == nil || errors.Is(err, ErrDamaged) || errors.Is(err, ErrNotFound) {
		_, err = c.writeHead(ctx, &Head{ID: holder, Generation: head.Generation, Deleted: true, Purged: true}, version)
	}
	return err
}

func (c *Catalog) releaseIf(ctx context.Context, holder string, due func(*Head) bool) error {
	_, _, err := c.Amend(ctx, holder, func(head *Head, _ *History) error {
		if !head.Deleted && due(head) {
			head.Deleted, head.DeletedAt, head.KeepUntil = true, now(), untilPurged
		}
		return nil
	})
	return err
}

// ConfirmImage returns ErrImageGone if the holder has been released.
func (c *Catalog) ConfirmImage(ctx context.Context, holder string) error {
	if holder == "" {
		return nil
	}
	head, err := c.Head(ctx, holder)
	if err == nil && head.Deleted {
		return ErrImageGone
	}
	return err
}

func seedOfImage(image Image) Seed {
	history := NewHistory(image.Root, image.UsedBytes, "as created")
	return Seed{Disk: image.Root, UsedBytes: image.UsedBytes, Memory: image.Memory, History: history, imageHolder: image.Holder}
}

// CreateFrom is Create for a machine that runs on the image's disk, and from its memory if it has any. It can fail with
// ErrImageGone.
func (c *Catalog) CreateFrom(ctx context.Context, settings Settings, image Image) (*Lease, error) {
	image.Memory = retired(image.Memory)
	return c.create(ctx, settings, seedOfImage(image), true)
}

// DeriveFrom is CreateFrom for a cold sprite, which is to wake with that memory.
func (c *Catalog) DeriveFrom(ctx context.Context, settings Settings, image Image) error {
	return c.Derive(ctx, settings, seedOfImage(image))
}

// PurgeImages lets go of the images that were released before a collection began, and must come before its mark. It
// first gives up old steps of builds, and the holders that a crash left with no record.
func (c *Catalog) PurgeImages(ctx context.Context, ours Collection) error {
	holders, err := c.imageHolders(ctx)
	if err != nil || len(holders) == 0 {
		return err
	}
	// Records are read after holders, so a holder that was named then and is not now never will be again.
	ledger, err := c.readLedger(ctx, imagesPrefix)
	if err != nil {
		return err
	}
	named := map[string]bool{}
	isOld := func(i Image) bool { return i.Cache && time.Since(i.CreatedAt) > ImageCacheLife }
	for _, image := range ledger.Images {
		if named[image.Holder] = true; isOld(image) {
			if err := c.RemoveImage(ctx, image.Shelf(), image.Name, isOld); err != nil && !errors.Is(err, ErrNotFound) {
				return err
			}
		}
	}
	// The releases were seen before this, so any collection that begins later lists their borrowers too.
	if err := c.ConfirmCollection(ctx, ours); err != nil {
		return err
	}
	for _, seen := range holders {
		if seen.Deleted {
			err = c.Purge(ctx, seen.ID)
		} else if !named[seen.ID] && len(ledger.Faults) == 0 && (seen.Epoch == namedEpoch || time.Since(seen.CreatedAt) > unnamedLife) {
			err = c.releaseIf(ctx, seen.ID, func(head *Head) bool { return head.Epoch == seen.Epoch })
		}
		if err != nil {
			return fmt.Errorf("give up the image of %s: %w", seen.ID, err)
		}
	}
	return nil
}

// imageHolders returns those that are not purged. The mark reports one that cannot be read.
func (c *Catalog) imageHolders(ctx context.Context) (holders []Head, err error) {
	for entry, err := range c.store.List(ctx, headsPrefix+imageHolderPrefix, "") {
		if err != nil {
			return nil, fmt.Errorf("list the images' holders: %w", err)
		}
		head, err := c.Head(ctx, strings.TrimPrefix(entry.Key, headsPrefix))
		if err != nil && !unreadable(err) {
			return nil, err
		} else if err == nil && !head.Purged {
			holders = append(holders, head)
		}
	}
	return holders, nil
}

// IsImageHolder reports whether a head is one that HoldImage made.
func IsImageHolder(id string) bool { return strings.HasPrefix(id, imageHolderPrefix) }
