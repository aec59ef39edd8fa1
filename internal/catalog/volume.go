package catalog

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"
	"golang.org/x/sync/errgroup"
)

const volumeIDPrefix = "volume-"

// NewVolumeID returns an id for a new volume.
func NewVolumeID() string { return volumeIDPrefix + uuid.NewString() }

// IsVolumeID tells a volume's id from a sprite's or a holder's.
func IsVolumeID(id string) bool { return strings.HasPrefix(id, volumeIDPrefix) }

// Volume is what a volume's head has besides a disk. It is replaced, never changed, because copies of a head share it.
type Volume struct {
	Name      string `json:"name"`
	Alias     string `json:"alias,omitempty"` // what its maker called it, if that could not be its name
	SizeBytes int64  `json:"size_bytes"`
	// Disposable lets it be purged before its time once it is removed, if many others like it are removed later.
	Disposable bool `json:"disposable,omitempty"`
	// CleanRoot is the last root at which the file system was unmounted. Any other may have a journal to replay.
	CleanRoot string `json:"clean_root,omitempty"`
	// Users is one writer, or readers. The disk does not move while there are readers.
	Users []VolumeUser `json:"users,omitempty"`
}

// VolumeUser is a sprite that a volume is given to.
type VolumeUser struct {
	ID       string    `json:"id"`
	Name     string    `json:"name"`
	Path     string    `json:"path"`
	ReadOnly bool      `json:"read_only,omitempty"`
	Since    time.Time `json:"since"`
}

// Mount is a volume that a sprite is to mount. It counts only while that volume's head has the sprite as a user.
type Mount struct {
	ID       string `json:"id"`
	Name     string `json:"name"`
	Alias    string `json:"alias,omitempty"`
	Path     string `json:"path"`
	ReadOnly bool   `json:"read_only,omitempty"`
}

// SavedMount is a volume as a saved machine has it.
type SavedMount struct {
	Mount
	Root  string `json:"root"`
	Spare int    `json:"spare"`
}

// IsLiveVolume is false of a volume that has been removed.
func (h Head) IsLiveVolume() bool { return h.Volume != nil && !h.Deleted }

// Grants reports whether a volume's head lets a sprite have that mount.
func (h Head) Grants(sprite string, m Mount) bool {
	return h.IsLiveVolume() && slices.ContainsFunc(h.Volume.Users, func(u VolumeUser) bool {
		return u.ID == sprite && u.Path == m.Path && u.ReadOnly == m.ReadOnly
	})
}

// ChangeVolume changes the record of a live volume, whoever owns its head. change may alter the head too.
func (c *Catalog) ChangeVolume(ctx context.Context, id string, change func(*Head, *Volume) error) (Head, error) {
	head, _, err := c.Amend(ctx, id, func(head *Head, _ *History) error {
		if !head.IsLiveVolume() {
			return notFound("volume", id)
		}
		head.Volume = new(*head.Volume)
		head.Volume.Users = slices.Clone(head.Volume.Users)
		return change(head, head.Volume)
	})
	return head, err
}

// DropUsers takes a volume from those sprites.
func (c *Catalog) DropUsers(ctx context.Context, id string, sprites ...string) (Head, error) {
	return c.ChangeVolume(ctx, id, func(_ *Head, v *Volume) error {
		v.Users = slices.DeleteFunc(v.Users, func(u VolumeUser) bool { return slices.Contains(sprites, u.ID) })
		return nil
	})
}

// DropDeadUsers returns a volume's head without the sprites that have been deleted, or whose fork never made them.
func (c *Catalog) DropDeadUsers(ctx context.Context, head Head) (Head, error) {
	if !head.IsLiveVolume() {
		return head, nil
	}
	dead := make([]string, len(head.Volume.Users))
	group, limited := errgroup.WithContext(ctx)
	group.SetLimit(parallelReads)
	for i, user := range head.Volume.Users {
		group.Go(func() error {
			sprite, err := c.Head(limited, user.ID)
			if errors.Is(err, ErrNotFound) && time.Since(user.Since) > unclaimedLife {
				if err = c.Forgo(limited, user.ID); err == nil {
					sprite, err = c.Head(limited, user.ID)
				}
			}
			if sprite.Deleted {
				dead[i] = user.ID
			} else if errors.Is(err, ErrNotFound) || unreadable(err) {
				return nil
			}
			return err
		})
	}
	if err := group.Wait(); err != nil || !slices.ContainsFunc(dead, func(id string) bool { return id != "" }) {
		return head, err
	}
	return c.DropUsers(ctx, head.ID, dead...)
}

// ErrAttached means that a volume has users.
var ErrAttached = errors.New("the volume is attached")

// DeleteVolume makes a tombstone of a volume that has no user and no owner, which is due to be purged after keep.
// A head that is damaged is buried with nothing kept.
func (c *Catalog) DeleteVolume(ctx context.Context, id string, keep time.Duration) error {
	return retryConflicts(ctx, func() error {
		head, version, err := c.readHead(ctx, id)
		switch {
		case errors.Is(err, ErrDamaged):
			head = Head{ID: id, Purged: true}
		case err != nil || head.Deleted:
			return err
		case len(head.Volume.Users) > 0 || head.Owner != "":
			return fmt.Errorf("volume %s: %w", head.Volume.Name, ErrAttached)
		}
		head.Deleted, head.DeletedAt, head.KeepUntil = true, now(), now().Add(keep)
		_, err = c.writeHead(ctx, &head, version)
		return err
	})
}
