package sandbox

import (
	"context"
	"errors"
	"time"

	"github.com/hob/hob/internal/sprite"
)

// maxResumes bounds the tries of traffic for a sandbox that others keep pausing.
const maxResumes = 3

// Use is sprite.Manager.Use for traffic that has been authorised. It resumes a paused sandbox that allows this, and
// otherwise fails with ErrNotRunning. That is also the cause with which a pause or a kill ends the context of use.
func (s *Service) Use(ctx context.Context, box Sandbox, purpose string, use func(context.Context, sprite.Computer) error) error {
	for resumes := 0; ; resumes++ {
		began := false
		err := s.useIfRunning(ctx, box, purpose, func(ctx context.Context, c sprite.Computer) error {
			began = true
			return use(ctx, c)
		})
		if began || !errors.Is(err, ErrNotRunning) || !box.Lifecycle.AutoResume || resumes == maxResumes {
			return err
		}
		if err := s.resumeForTraffic(ctx, box); errors.Is(err, sprite.ErrNotFound) {
			return ErrNotRunning
		} else if err != nil {
			return err
		}
	}
}

// useIfRunning begins its visit before it looks, so that a pause is either seen or ends the visit.
func (s *Service) useIfRunning(ctx context.Context, box Sandbox, purpose string, use func(context.Context, sprite.Computer) error) error {
	ctx, done := s.desks.beginVisit(ctx, box.Ref())
	defer done()
	began := false
	latest, err := s.look(ctx, box.entry())
	if err == nil && !latest.IsRunning() {
		return ErrPaused
	} else if err == nil {
		err = s.useSprite(ctx, box, purpose, func(c sprite.Computer) error {
			if began = ctx.Err() == nil; !began {
				return context.Cause(ctx)
			}
			return use(ctx, c)
		})
	}
	if err != nil && errors.Is(context.Cause(ctx), ErrNotRunning) || !began && errors.Is(err, sprite.ErrNotFound) {
		return ErrNotRunning
	}
	return err
}

// useSprite never reaches another sprite that has come to have the sandbox's name.
func (s *Service) useSprite(ctx context.Context, box Sandbox, purpose string, use func(sprite.Computer) error) error {
	return s.Sprites.Use(ctx, box.Ref(), purpose, func(c sprite.Computer) error {
		if c.ID != box.Settings.ID {
			return errNoSandbox(box.ID)
		}
		return use(c)
	})
}

// resumeForTraffic has the sandbox pause again at its deadline, or else a visitor could have it purged.
func (s *Service) resumeForTraffic(ctx context.Context, box Sandbox) error {
	return s.inTurn(ctx, box, func(box Sandbox) (err error) {
		if box.ResumesByItself() {
			timeout := max(time.Duration(box.Lifecycle.TimeoutSeconds)*time.Second, DefaultTimeout)
			_, err = s.resume(ctx, box, Resumption{Timeout: timeout, AutoPause: new(true)})
		} else if box.IsPaused() {
			err = ErrPaused
		}
		return err
	})
}
