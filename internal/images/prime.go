package images

import (
	"context"
	"sync"
	"time"

	"github.com/hob/hob/internal/auth"
	"github.com/hob/hob/internal/catalog"
	"github.com/hob/hob/internal/sprite"
)

// primingLife is how long the sprite of a priming outlasts a server that was killed.
const primingLife = time.Minute

// Priming says how to give an image processes.
type Priming struct {
	Spec           Spec // of the new image, whose user, folder and variables the sprite has already
	CPUs, MemoryMB int  // 0 is the host's default
	DiskGB         int  // 0 is the image's size
	// Start returns once the processes are ready. They must outlive its calls on the agent.
	Start func(context.Context, sprite.Computer) error
}

// Prime boots a sprite from an image's disk, has processes started in it, and saves it with them as a new image. The
// sprite is then purged: at once, or else by a timer.
func (l *Library) Prime(ctx context.Context, caller auth.Principal, from catalog.Image, p Priming, progress Progress) (catalog.Image, error) {
	image, err := l.draft(ctx, caller, p.Spec)
	if err != nil {
		return catalog.Image{}, err
	}
	ctx = sprite.TrustedWithin(ctx, "*") // which starts no name, so that no grant to a prefix is its
	settings := sprite.Settings{Org: caller.Org, Name: auth.NewPrimingName(), CPUs: p.CPUs, MemoryMB: p.MemoryMB, DiskGB: p.DiskGB, Sleep: sprite.SleepNever}
	settings.AutoCheckpoints, settings.Timers = new(false), catalog.Timers{ExpiresAt: time.Now().Add(primingLife), PurgeAtExpiry: true}
	ref := sprite.Ref{Org: settings.Org, Name: settings.Name}
	from.ImageRef, from.Memory, from.Cache = image.ImageRef, nil, true // Cache keeps the pool from warming more of it

	defer l.purgePriming(ctx, ref)
	if _, err := l.opts.Sprites.CreateFrom(ctx, from, settings, true); err != nil {
		return catalog.Image{}, err
	}
	defer l.keepPriming(ctx, ref)()
	if err := l.opts.Sprites.Use(ctx, ref, "image", func(c sprite.Computer) error { return p.Start(ctx, c) }); err != nil {
		return catalog.Image{}, err
	}
	return l.saveAs(ctx, caller, ref, image, SaveOptions{Processes: true}, progress)
}

// keepPriming puts the sprite's timer off until stop.
func (l *Library) keepPriming(ctx context.Context, ref sprite.Ref) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var renewing sync.WaitGroup
	renewing.Go(func() {
		for {
			if _, err := l.opts.Sprites.Update(ctx, ref, func(s *sprite.Settings) { s.ExpiresAt = time.Now().Add(primingLife) }); err != nil && ctx.Err() == nil {
				l.opts.Log.WarnContext(ctx, "cannot put off the timer of a sprite that primes an image", "sprite", ref.Name, "error", err)
			}
			select {
			case <-time.After(primingLife / 4):
			case <-ctx.Done():
				return
			}
		}
	})
	return func() {
		cancel()
		renewing.Wait()
	}
}

func (l *Library) purgePriming(ctx context.Context, ref sprite.Ref) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), recordLimit)
	defer cancel()
	_ = l.opts.Sprites.Delete(ctx, ref, true) // or else its timer does, if it was made at all
}
