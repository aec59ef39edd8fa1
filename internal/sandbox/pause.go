package sandbox

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/hob/hob/internal/catalog"
	"github.com/hob/hob/internal/sprite"
	"github.com/hob/hob/internal/vm"
)

const (
	// healthLimit is how long an agent has to show that it is alive.
	healthLimit = 10 * time.Second
	// restLimit is how long a pause can keep a kill or a resume waiting.
	restLimit = 2 * time.Minute
	// saveWait is how long the answer to a pause waits for the store to have the memory. The save then goes on.
	saveWait = 20 * time.Second
)

// CheckHealth fails if a sandbox is awake and its agent does not answer.
func (s *Service) CheckHealth(ctx context.Context, box Sandbox) error {
	ctx, cancel := context.WithTimeout(ctx, healthLimit)
	defer cancel()
	if err := s.Sprites.Ping(ctx, box.Ref()); err != nil {
		return errorf(sprite.ErrUnavailable, "the agent of sandbox %s does not answer: %v", box.ID, err)
	}
	return nil
}

// Pause ends a sandbox's traffic and its deadline, and saves its sprite, or with diskOnly shuts it down.
// If it fails with the sprite still awake, the sandbox runs on, and no sooner than DefaultTimeout meets its deadline.
func (s *Service) Pause(ctx context.Context, box Sandbox, diskOnly bool) error {
	return s.inTurn(ctx, box, func(box Sandbox) error {
		ctx := context.WithoutCancel(ctx)
		paused, err := s.changeRunning(ctx, box, func(b *catalog.Sandbox) {
			b.Pause, b.EndAt = catalog.SandboxPause{At: now(), DiskOnly: diskOnly}, time.Time{}
		})
		if err != nil {
			return err
		}
		if err = s.putToRest(ctx, paused); err == nil {
			return s.awaitSaved(ctx, paused)
		} else if _, awake := s.Sprites.IfAwake(box.Ref()); awake {
			_, _ = s.markRunning(ctx, box, Resumption{Timeout: max(time.Until(box.EndAt), DefaultTimeout)}) // or else it sleeps when it can
		}
		return errorf(sprite.ErrUnavailable, "sandbox %s did not pause: %v", box.ID, err)
	})
}

func (s *Service) awaitSaved(ctx context.Context, box Sandbox) error {
	ctx, cancel := context.WithTimeout(ctx, saveWait)
	defer cancel()
	if err := s.Sprites.Sleep(ctx, box.Ref(), sprite.SleepOptions{Cold: true}); err != nil && ctx.Err() == nil {
		return errorf(sprite.ErrUnavailable, "sandbox %s is paused, but not saved: %v", box.ID, err)
	}
	return nil
}

// putToRest is for a sandbox whose record says that it is paused.
func (s *Service) putToRest(ctx context.Context, box Sandbox) error {
	ctx, cancel := context.WithTimeout(ctx, restLimit)
	defer cancel()
	awaitGone := s.desks.dismiss(box.Ref())
	awaitGone()
	if box.Pause.DiskOnly {
		return s.Sprites.PowerOff(ctx, box.Ref())
	}
	err := s.Sprites.Sleep(ctx, box.Ref(), sprite.SleepOptions{})
	if errors.Is(err, sprite.ErrConflict) { // a request to the sprite has outlasted the wait
		err = s.Sprites.Sleep(ctx, box.Ref(), sprite.SleepOptions{Force: true})
	}
	s.Sprites.Cool(box.Ref()) // a warm machine would not outlive the server
	return err
}

// Resumption says how a paused sandbox goes on.
type Resumption struct {
	Timeout   time.Duration // 0, which would purge it at once, is DefaultTimeout
	Reboot    bool          // it leaves its memory behind
	Shape     vm.Shape      // where it is not zero; a new one needs a boot
	AutoPause *bool
	// OnlyPaused refuses a sandbox that runs.
	OnlyPaused bool
}

// Connect resumes a sandbox that is paused, and extends the deadline of one that runs.
func (s *Service) Connect(ctx context.Context, box Sandbox, how Resumption) (connected Sandbox, resumed bool, err error) {
	err = s.inTurn(ctx, box, func(box Sandbox) (err error) {
		switch resumed = box.IsPaused(); {
		case resumed:
			connected, err = s.resume(ctx, box, how)
		case how.OnlyPaused:
			err = errorf(sprite.ErrConflict, "sandbox %s is already running", box.ID)
		case how.shapeOf(box) != box.Shape:
			err = errNeedsBoot(box)
		case box.Kept || box.EndAt.After(now().Add(how.Timeout)):
			connected = box
		default:
			connected, err = s.changeRunning(ctx, box, func(b *catalog.Sandbox) { extend(b, how.Timeout) })
		}
		return err
	})
	return connected, resumed, err
}

func (how Resumption) shapeOf(box Sandbox) vm.Shape {
	return vm.Shape{CPUs: cmp.Or(how.Shape.CPUs, box.Shape.CPUs), MemoryMB: cmp.Or(how.Shape.MemoryMB, box.Shape.MemoryMB)}
}

func errNeedsBoot(box Sandbox) error {
	return errorf(sprite.ErrInvalid, "cpuCount and memoryMB change only at a boot, and sandbox %s has %d CPUs and %d MiB; pause it, and resume it without its memory",
		box.ID, box.Shape.CPUs, box.Shape.MemoryMB)
}

// resume wakes the sprite first: a sandbox that the host has no room for must stay paused, where no deadline deletes it.
func (s *Service) resume(ctx context.Context, box Sandbox, how Resumption) (resumed Sandbox, err error) {
	if shape := how.shapeOf(box); shape != box.Shape {
		if !how.Reboot && !box.Pause.DiskOnly {
			return box, errNeedsBoot(box)
		}
		how.Reboot = true
		_, err = s.Change(ctx, box, func(settings *sprite.Settings) error {
			settings.CPUs, settings.MemoryMB = shape.CPUs, shape.MemoryMB
			return nil
		})
	}
	if err == nil && how.Reboot {
		_, err = s.Sprites.Restart(ctx, box.Ref())
	}
	if err != nil {
		return box, err
	}
	err = s.useSprite(ctx, box, "resume", func(sprite.Computer) (err error) {
		resumed, err = s.markRunning(ctx, box, how)
		return err
	})
	return resumed, err
}

func (s *Service) markRunning(ctx context.Context, box Sandbox, how Resumption) (Sandbox, error) {
	return s.Change(ctx, box, func(settings *sprite.Settings) error {
		b := settings.Sandbox
		b.Pause = catalog.SandboxPause{}
		if setDeadline(b, cmp.Or(how.Timeout, DefaultTimeout)); how.AutoPause != nil {
			b.Lifecycle.AutoPause = *how.AutoPause
		}
		return nil
	})
}
