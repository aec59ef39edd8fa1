package sprite

import (
	"context"
	"errors"
	"time"

	"github.com/hob/hob/internal/catalog"
	"github.com/hob/hob/internal/pool"
)

// restoreDelay lets a program that asked for a restore hear that it was accepted.
const restoreDelay = time.Second

// Self is a sprite as its own guest may act on it. It is bound to one machine, so no request can name another sprite.
// Only Hold and Checkpoint keep the sprite awake.
type Self struct {
	sprite *sprite
	guest  *pool.Guest
}

// Settings are the sprite's as they are now.
func (me Self) Settings() Settings { return me.sprite.currentSettings() }

// Computer is the machine that is asking.
func (me Self) Computer() Computer { return me.sprite.computer(me.guest) }

// Hold keeps the sprite awake until done, even if it has just begun to doze off.
func (me Self) Hold(purpose string) (done func()) {
	s := me.sprite
	done = s.beginUse(purpose)
	s.update(func() {
		if s.guest == me.guest && s.goal == doze && s.drowsy {
			s.wantLocked(run)
		}
	})
	return done
}

// discreet keeps a failure that may name the store or another host from the guest.
func (me Self) discreet(ctx context.Context, err error) error {
	if err == nil || errors.Is(err, ErrNotFound) || errors.Is(err, ErrInvalid) || errors.Is(err, ErrConflict) || errors.Is(err, ErrForbidden) {
		return err
	}
	if ctx.Err() == nil {
		me.sprite.log.WarnContext(ctx, "a request from inside failed", "error", err)
	}
	return errorf(ErrUnavailable, "the host cannot do that just now; try again, or see the server's log")
}

// ref fails once the name has passed to another sprite.
func (me Self) ref(ctx context.Context) (Ref, error) {
	own := me.Settings()
	named, err := me.sprite.manager.settingsOf(ctx, refOf(own))
	if err == nil && named.ID != own.ID {
		err = errNoSprite(own.Name)
	}
	return refOf(own), err
}

// History returns the sprite's checkpoints.
func (me Self) History(ctx context.Context) (History, error) {
	history, err := me.sprite.manager.historyOf(ctx, me.Settings())
	return history, me.discreet(ctx, err)
}

// Checkpoint takes one that is marked as from inside.
func (me Self) Checkpoint(ctx context.Context, opts CheckpointOptions) (taken Checkpoint, err error) {
	defer me.Hold("checkpoint")()
	ref, err := me.ref(ctx)
	if opts.inside = true; err == nil {
		taken, err = me.sprite.manager.Checkpoint(ctx, ref, opts)
	}
	return taken, me.discreet(ctx, err)
}

// DeleteCheckpoint deletes only one that Checkpoint took.
func (me Self) DeleteCheckpoint(ctx context.Context, id string, purge, force bool) error {
	return me.discreet(ctx, me.sprite.manager.deleteCheckpoint(ctx, me.Settings(), id, purge, force, func(c Checkpoint) error {
		if c.Inside && c.Kind == catalog.Manual {
			return nil
		}
		return errorf(ErrForbidden, "checkpoint %s was not taken from inside the sprite, so only `hob checkpoint delete`, outside it, can delete it", id)
	}))
}

// RestoreSoon returns before the restore begins, since that ends whoever asked. A failure becomes the sprite's problem.
func (me Self) RestoreSoon(ctx context.Context, id string) error {
	s := me.sprite
	history, err := me.History(ctx)
	if err != nil {
		return err
	}
	if _, err := history.Find(id); err != nil {
		return fromCatalog(me.Settings().Name, err)
	}
	done := me.Hold("restore")
	time.AfterFunc(restoreDelay, func() {
		defer done()
		ctx, cancel := context.WithTimeout(context.Background(), uploadLimit)
		defer cancel()
		ref, err := me.ref(ctx)
		if err == nil {
			_, err = s.manager.restore(ctx, ref, &restoration{checkpoint: id, inside: true, done: make(chan struct{})})
		}
		if err != nil {
			s.report("the restore to " + id + ", which was asked for from inside, failed: " + err.Error())
		}
	})
	return nil
}
