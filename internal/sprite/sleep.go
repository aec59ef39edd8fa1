package sprite

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/hob/hob/internal/guest"
)

const (
	// drainLimit is how long a sleep waits for the requests under way.
	drainLimit = 15 * time.Second
	// pauseLimit covers the guest's disk requests, which a VMM finishes before it pauses.
	pauseLimit = 30 * time.Second
)

// SleepOptions say how far a sprite is to sleep.
type SleepOptions struct {
	Cold bool
	// Force makes it cold without waiting for the requests under way, which fail.
	Force bool
}

// Sleep returns once a sprite is warm, or with Cold once its disk and memory are in the store. Work in the background
// does not hold it up. A request that arrives meanwhile is served, and the sleep then starts again.
func (m *Manager) Sleep(ctx context.Context, ref Ref, opts SleepOptions) error {
	s := m.find(ref)
	if s != nil && opts == (SleepOptions{}) { // which needs no store
		return s.sleep(ctx, opts)
	}
	ctx, cancel := m.whileStoreAnswers(ctx, uploadLimit)
	defer cancel()
	if s != nil {
		return fromCatalog(ref.Name, s.sleep(ctx, opts))
	}
	flushed, err := m.flush(ctx, ref, nil)
	if err != nil {
		return err
	}
	head, err := m.opts.Catalog.Head(ctx, flushed.ID)
	return fromCatalog(ref.Name, cmp.Or(err, m.checkNotElsewhere(head)))
}

func (s *sprite) sleep(ctx context.Context, opts SleepOptions) error {
	wanted := doze
	if opts.Cold || opts.Force {
		wanted = rest
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	impatient := time.AfterFunc(drainLimit, func() { s.update(s.announceLocked) })
	defer impatient.Stop()
	s.sleepers++
	defer func() { s.sleepers-- }()
	for began, failures := time.Now(), s.sleepFailures; ; {
		switch busy := len(s.uses) > 0 && !opts.Force; {
		case s.sleepFailures > failures:
			return s.sleepFailure
		case s.goal == quit:
			return errorf(ErrUnavailable, "sprite %s was deleted, or its server stopped, before it was asleep", s.settings.Name)
		case s.state == cold || wanted == doze && s.goal != run && s.state != running && s.state != dozing && s.state != waking:
			return nil
		case busy && time.Since(began) >= drainLimit:
			return errorf(ErrConflict, "sprite %s is still in use (%s); end that first, or cut it off with --force",
				s.settings.Name, strings.Join(slices.Sorted(maps.Keys(s.uses)), ", "))
		case busy || s.retiring:
		case s.servesLocked() || s.goal == doze:
			s.wantLocked(wanted)
		}
		if err := s.waitLocked(ctx); err != nil {
			return err
		}
	}
}

// failSleep tells those who wait for a sleep that it has failed.
func (s *sprite) failSleep(why string) {
	s.update(func() {
		s.sleepFailures, s.sleepFailure = s.sleepFailures+1, errorf(ErrUnavailable, "sprite %s: %s", s.settings.Name, why)
		s.announceLocked()
	})
}

// doze pauses the machine. A guest that will not quiesce is paused all the same: its memory still matches its disk.
func (s *sprite) doze(ctx context.Context) state {
	defer s.beginParting(toGoOn, s.isSentAway())()
	s.noteUnfinishedWork(ctx)
	err := s.quiesce(ctx)
	if ctx.Err() != nil {
		return warm
	}
	if isStopping(err) {
		s.awaitEnd(ctx)
	}
	if s.hasEnded() {
		return s.mourn()
	}
	unsynced := ""
	if err != nil {
		unsynced = cmp.Or(s.disks(s.volume).Status().Problem, err.Error())
		s.log.Warn("pausing a guest that did not sync its files", "error", unsynced)
	}
	defer s.beginParting(toEnd, false)() // for the requests that the VMM has, however much the guest has just written
	if status := s.disks(s.volume).Status(); status.Stalled && !s.hasToGo() && !s.isLetGo() {
		// A VMM that is asked to pause answers nothing more, not even for the agent, until the stall ends.
		return s.cannotSleep("it cannot be paused: "+status.Problem, run, unsynced)
	}
	if err := s.pause(); err != nil {
		if s.hasEnded() {
			return s.mourn()
		}
		return s.cannotSleep("it cannot be paused: "+cmp.Or(s.disks(s.volume).Status().Problem, err.Error()), run, cmp.Or(unsynced, "it did not pause"))
	}
	s.update(func() {
		s.noteWritesLocked()
		s.unsynced, s.warmSince = unsynced, time.Now()
	})
	return warm
}

func (s *sprite) quiesce(ctx context.Context) error {
	var evicting bool
	if s.update(func() { evicting = s.evicting }); !evicting {
		// Syncing first keeps short the time for which a request can find the processes frozen.
		if err := patiently(ctx, s.disks(s.volume), s.guest.Agent.Sync); err != nil {
			return err
		}
		return patiently(ctx, s.disks(s.volume), s.guest.Agent.Quiesce)
	}
	ctx, cancel := untilGrowing(ctx, s.guest)
	defer cancel()
	err := patiently(ctx, s.disks(s.volume), s.guest.Agent.Quiesce)
	if err != nil && ctx.Err() != nil {
		return errors.New("it went on growing while the host was short of memory")
	}
	return err
}

// pause is not interrupted by a request, which would leave unknown whether the machine runs.
func (s *sprite) pause() error {
	ctx, cancel := context.WithTimeout(s.untilQuit, pauseLimit)
	defer cancel()
	s.guest.Agent.NotePause()
	err := s.guest.Machine.Pause(ctx)
	s.update(func() { s.paused = err == nil })
	return err
}

// hasToGo reports whether the machine must leave the host, whatever that costs.
func (s *sprite) hasToGo() (has bool) {
	s.update(func() { has = s.retiring || s.evicting || s.mustEndLocked() })
	return has || s.fenced()
}

// cannotSleep falls back on another goal. A sprite that has to go loses its processes instead, and if its guest did not
// sync, for the reason given, its last writes too.
func (s *sprite) cannotSleep(why string, fallback goal, unsynced string) state {
	var forced bool
	s.update(func() {
		if forced = s.retiring || s.evicting; !forced && s.goal != run {
			s.goal, s.warmSince, s.lastUse = fallback, time.Now(), time.Now()
		}
	})
	if !forced {
		s.log.Warn("cannot sleep", "error", why)
		s.failSleep(why)
		return warm
	}
	if unsynced != "" {
		why += "; it also lost what it had not synced, because " + unsynced
	}
	s.noteDisplacement()
	s.reportUnsaved("it lost its processes, because " + why)
	s.dropGuest()
	return stopping
}

// stayWarm lasts until the sprite is wanted, or has been paused for long enough to go cold.
func (s *sprite) stayWarm(ctx context.Context) state {
	s.log.Info("warm")
	ctx, cancel := context.WithCancel(ctx)
	checkpointed := make(chan struct{})
	defer func() {
		cancel()
		<-checkpointed
	}()
	go func() {
		defer close(checkpointed)
		if s.volume.Sync(ctx) == nil {
			s.checkpointIfChanged(ctx, "on going idle")
		}
	}()

	var since time.Time
	s.update(func() { since = s.warmSince })
	select {
	case <-ctx.Done():
	case <-time.After(time.Until(since.Add(s.manager.opts.ColdAfter))):
		s.update(func() {
			if s.goal == doze {
				s.goal = rest
			}
		})
	case <-s.volumeLost:
	case <-s.lease.Fenced():
	case <-s.volume.Fenced():
	case <-s.guest.Machine.Done():
	case <-s.guest.Agent.Done():
	}
	if s.hasEnded() {
		return s.mourn()
	}
	return warm
}

// wake resumes a machine that is paused, or was about to be.
func (s *sprite) wake(ctx context.Context) state {
	waking := guest.Waking("")
	s.update(func() {
		if !s.warmSince.IsZero() {
			waking = guest.FromWarm
		}
		s.warmSince, s.evicting, s.displaced = time.Time{}, false, false
	})
	began := time.Now()
	err := s.resume(ctx, waking)
	if waking == guest.FromWarm && !isStopping(err) {
		s.manager.noteStart(ctx, FromWarm, began, err)
	}
	if err == nil || isStopping(err) {
		return running
	}
	if s.hasEnded() {
		return s.mourn()
	}
	if ctx.Err() == nil {
		s.report("it was rebooted because it did not wake: " + err.Error())
	}
	s.dropGuest()
	return stopping
}

func (s *sprite) resume(ctx context.Context, waking guest.Waking) error {
	s.update(func() { s.paused = false })
	g := s.guest
	return s.despiteStalls(ctx, func(ctx context.Context) error {
		if err := g.Machine.Resume(ctx); err != nil {
			return err
		}
		return g.Agent.Wake(ctx, waking, guest.Identity{})
	})
}

// despiteStalls is for a call whose failure costs the sprite its processes. The call has guestLimit from when a disk
// last kept it waiting, since an absent store must only stall a guest.
func (s *sprite) despiteStalls(ctx context.Context, call func(context.Context) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	result := make(chan error, 1)
	go func() { result <- call(ctx) }()
	for excusedAt := time.Now(); ; {
		select {
		case err := <-result:
			return err
		case <-time.After(time.Second):
		}
		overdue := time.Since(excusedAt) >= guestLimit
		// The disks of the checkpoints that it browses read from the store too.
		if !s.hasToGo() && (s.disks(s.volume).Status().Stalled || overdue && s.manager.probe(ctx) != nil) {
			excusedAt = time.Now()
		} else if overdue {
			cancel(errors.New("its agent did not answer"))
		}
	}
}
