package catalog

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/hob/hob/internal/store"
)

const (
	// cleanupTimeout bounds the undoing of a failed create, which outlives its caller's context.
	cleanupTimeout = 2 * time.Second
	// unclaimedLife is how long a new head has to get its name.
	unclaimedLife = time.Hour
)

// Create makes a sprite whose disk is root, owned by this host at FirstEpoch. It fills in an empty
// ID, Org or time. An id is spent by trying: after an error, try again with a new one.
// If the store fails while the name is being claimed, the sprite may exist all the same.
func (c *Catalog) Create(ctx context.Context, settings Settings, root string) (*Lease, error) {
	return c.create(ctx, settings, Seed{Disk: root, History: NewHistory(root, 0, "as created")}, true)
}

func (c *Catalog) create(ctx context.Context, settings Settings, seed Seed, own bool) (*Lease, error) {
	settings.ID = cmp.Or(settings.ID, NewID())
	settings.Org = cmp.Or(settings.Org, DefaultOrg)
	settings.CreatedAt = cmp.Or(settings.CreatedAt, now())
	settings.UpdatedAt = cmp.Or(settings.UpdatedAt, settings.CreatedAt)
	if err := cmp.Or(settings.check(), checkText("root", seed.Disk)); err != nil {
		return nil, err
	}
	if err := c.armExpiry(ctx, Settings{}, settings); err != nil {
		return nil, fmt.Errorf("create sprite %q: %w", settings.Name, err)
	}
	lease, err := c.writeSprite(ctx, settings, seed, own)
	if err != nil {
		return nil, fmt.Errorf("create sprite %q: %w", settings.Name, err)
	}
	c.tallies.add(settings.Org, 1)
	return lease, nil
}

// writeSprite takes two round trips. The claim goes last and commits: dying before it leaves
// records that nothing names, and the name free.
func (c *Catalog) writeSprite(ctx context.Context, settings Settings, seed Seed, own bool) (*Lease, error) {
	key := settingsKey(settings.Org, settings.ID)
	sealed, err := c.sealRecord(key, settings)
	if err != nil {
		return nil, err
	}
	done, err := c.beginAcquiring(ctx, settings.ID)
	if err != nil {
		return nil, err
	}
	defer done()
	began := instant{time.Now()}
	head := Head{ID: settings.ID, Org: settings.Org, Name: settings.Name, CreatedAt: now(), Epoch: FirstEpoch, Disk: seed.Disk, UsedBytes: seed.UsedBytes}
	head.Memory, head.Mounts = seed.Memory, seed.Mounts
	if own {
		head.Owner, head.OwnerName, head.Lease, head.LastRunningAt = c.hostID, c.hostName, rand.Text(), now()
	}
	if err := c.attachHistory(ctx, &head, seed.History); err != nil {
		return nil, err
	}
	var (
		wg                                     sync.WaitGroup
		headVersion, claimVersion              store.Version
		lapses                                 uint64
		headErr, settingsErr, beatErr, nameErr error
		sandboxErr                             error
	)
	wg.Go(func() { headVersion, headErr = c.writeHead(ctx, &head, "") })
	wg.Go(func() { _, settingsErr = putOnce(ctx, c.store, key, sealed, replacing("")) })
	wg.Go(func() { sandboxErr = c.enterSandbox(ctx, settings) })
	if own {
		wg.Go(func() { lapses, beatErr = c.showLife(ctx) })
	}
	claimVersion, nameErr = c.findFreeName(ctx, settings.Org, settings.Name)
	wg.Wait()

	if errors.Is(headErr, store.ErrConflict) || errors.Is(settingsErr, store.ErrConflict) {
		return nil, fmt.Errorf("%w sprite id %s: it has been used before", ErrInvalid, head.ID)
	}
	if err = cmp.Or(nameErr, headErr, settingsErr, beatErr, sandboxErr); err == nil {
		err = c.ConfirmImage(ctx, seed.imageHolder)
	}
	if err == nil {
		err = c.claimName(ctx, head, claimVersion)
	}
	if err == nil && began.age() > unclaimedLife/2 {
		err = errors.New("it took so long that a collector may have given it up")
	}
	if err == nil && own {
		return c.grant(head, headVersion, lapses), nil
	}
	if err != nil && headErr == nil {
		c.undoCreate(ctx, head, headVersion)
	}
	return nil, err
}

// findFreeName returns the version of the claim that a new sprite may replace.
func (c *Catalog) findFreeName(ctx context.Context, org, name string) (store.Version, error) {
	id, version, err := c.readClaim(ctx, org, name)
	if err == nil && id != "" {
		var holder Head
		if _, err = c.readRequired(ctx, headKey(id), &holder); err == nil && !holder.Deleted {
			err = ErrNameTaken
		}
	}
	if unreadable(err) {
		err = fmt.Errorf("%w, by a sprite that cannot be read: %w", ErrNameTaken, err)
	}
	return version, err
}

func (c *Catalog) claimName(ctx context.Context, sprite Head, version store.Version) error {
	return retryConflicts(ctx, func() error {
		_, err := c.write(ctx, claimKey(sprite.Org, sprite.Name), claim{ID: sprite.ID}, replacing(version))
		if !errors.Is(err, store.ErrConflict) {
			return err
		}
		var takenErr error
		version, takenErr = c.findFreeName(ctx, sprite.Org, sprite.Name)
		return cmp.Or(takenErr, err)
	})
}

// undoCreate buries the head, so that a claim still on its way to the store finds a tombstone.
// If the head has changed, the claim did arrive and someone is using the sprite.
func (c *Catalog) undoCreate(ctx context.Context, head Head, version store.Version) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanupTimeout)
	defer cancel()
	// There is nothing to undelete.
	err := c.writeTombstone(ctx, Head{ID: head.ID, Org: head.Org, Name: head.Name, Generation: head.Generation, Purged: true}, version, 0)
	if err == nil {
		err = c.store.Delete(ctx, settingsKey(head.Org, head.ID))
	}
	if err != nil {
		c.log.WarnContext(ctx, "the records of a failed create remain", "sprite", head.Name, "id", head.ID, "error", err)
	}
}

// MayBeUnclaimed is true of a sprite that has long had no cut and no second owner, as when its create was cut short.
func (h *Head) MayBeUnclaimed() bool {
	return h.Name != "" && !h.Deleted && h.Epoch == FirstEpoch && h.Floor == 0 && time.Since(h.CreatedAt) > unclaimedLife
}

// BuryUnclaimed deletes a sprite that never got its name, and that would otherwise keep its source's data for ever.
// It can be undeleted for the time keep, because a claim that the store has lost looks the same.
func (c *Catalog) BuryUnclaimed(ctx context.Context, id string, keep time.Duration) (buried bool, err error) {
	head, version, err := c.readHead(ctx, id)
	if err != nil || !head.MayBeUnclaimed() {
		return false, err
	}
	switch holder, _, err := c.readClaim(ctx, head.Org, head.Name); {
	case holder == id || unreadable(err):
		return false, nil
	case err != nil:
		return false, err
	}
	if _, err := c.write(ctx, trashKey(head), vacant{}, store.Condition{}); err != nil {
		return false, err
	}
	// It is dated back, so that an undelete prefers a sprite that has had the name since.
	head.Owner, head.OwnerName, head.Deleted, head.DeletedAt, head.KeepUntil = "", "", true, head.CreatedAt, now().Add(keep)
	if _, err = c.writeHead(ctx, &head, version); errors.Is(err, store.ErrConflict) {
		return false, nil
	}
	return err == nil, err
}
