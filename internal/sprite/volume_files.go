package sprite

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	"github.com/hob/hob/internal/catalog"
	"github.com/hob/hob/internal/guest"
)

// mountWait is how long a use of a volume's files waits for an attach or detach that is under way.
const mountWait = 15 * time.Second

// ErrLeftAsleep means that a sprite is not to be woken for the sake of its volume.
var ErrLeftAsleep = errors.New("the sprite is not to be woken")

// FileUse is work on a volume's files from outside any sprite.
type FileUse struct {
	// Changes is false if Do only reads.
	Changes bool
	// Through is Manager.Use for the sprite that writes the volume, unless it returns ErrLeftAsleep.
	Through func(ctx context.Context, writer Ref, use func(context.Context, Computer) error) error
	// Do is called again if its first call on the files was refused with no effect.
	Do func(context.Context, guest.Files) error
}

// UseFiles reaches a volume's files through its writer, or through a clerk if it has no user. Otherwise they can only be
// read, from a clerk's copy.
func (v *Volumes) UseFiles(ctx context.Context, org, id string, use FileUse) error {
	for giveUp := time.Now().Add(mountWait); ; {
		head, err := v.ByID(ctx, org, id)
		if err != nil {
			return err
		}
		err = v.manager.useFiles(ctx, head, use)
		if !errors.Is(err, errMoved) && !guest.HasCode(err, guest.CodeNoVolume) {
			return err
		} else if time.Now().After(giveUp) && guest.HasCode(err, guest.CodeNoVolume) {
			return errorf(ErrConflict, "volume %s is attached, but not mounted; see `hob volume info %[1]s`", head.Volume.Name)
		}
		select {
		case <-time.After(50 * time.Millisecond):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

func (m *Manager) useFiles(ctx context.Context, head catalog.Head, use FileUse) error {
	do := func(ctx context.Context, c Computer) error {
		return use.Do(ctx, c.Agent.Within(guest.Scope{Volume: head.ID}))
	}
	if len(head.Volume.Users) == 0 {
		return m.withClerk(ctx, clerkTask{id: head.ID, name: head.Volume.Name}, do)
	}
	writer, hasWriter := writerOf(head)
	if hasWriter && strings.HasPrefix(writer.Name, prefixOf(ctx)) {
		if err := use.Through(ctx, writer, do); !errors.Is(err, ErrLeftAsleep) {
			return err
		}
	}
	if use.Changes {
		return errAttached(ctx, *head.Volume, "its files can be changed from outside only while it has no sprite, or a writer that is yours and is not paused")
	}
	if hasWriter {
		limited, cancel := m.whileStoreAnswers(ctx, uploadLimit)
		defer cancel()
		flushErr := m.flushVolume(limited, head.ID)
		flushed, err := m.opts.Catalog.Head(limited, head.ID)
		if err = cmp.Or(flushErr, err); err != nil {
			return fromVolume(head.Volume.Name, err)
		}
		head.Disk = flushed.Disk
	}
	return m.withClerk(ctx, clerkTask{id: head.ID, name: head.Volume.Name, copyOf: head.Disk}, do)
}
