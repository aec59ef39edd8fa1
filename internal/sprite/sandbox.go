package sprite

import (
	"context"
	"time"

	"github.com/hob/hob/internal/catalog"
	"github.com/hob/hob/internal/pool"
)

// The rules of a sandbox, which nobody can ask for.
const (
	sleepAtDeadline = "deadline"
	sleepPaused     = "paused" // only requests keep it awake
)

// sleepRule is the rule that was asked for, as a sandbox's state bends it.
func sleepRule(s Settings) string {
	switch {
	case s.Sandbox.IsPaused():
		return sleepPaused
	case (s.Sleep == "" || s.Sleep == SleepAuto) && s.Sandbox != nil && !s.Sandbox.Kept:
		return sleepAtDeadline
	}
	return s.Sleep
}

func staysAwake(s Settings) bool {
	rule := sleepRule(s)
	return rule == SleepNever || rule == sleepAtDeadline
}

// Keep clears a sprite's timers, and takes a sandbox off its deadline for good.
func Keep(s *Settings) {
	if s.Timers = (catalog.Timers{}); s.Sandbox != nil {
		kept := *s.Sandbox
		kept.Kept, kept.EndAt, kept.Lifecycle.RetentionSeconds = true, time.Time{}, 0
		s.Sandbox = &kept
	}
}

// Active returns the settings of this host's sprites that are not cold.
func (m *Manager) Active() (all []Settings) {
	for _, s := range m.everyActive() {
		all = append(all, s.currentSettings())
	}
	return all
}

// IfAwake returns a sprite that runs. That neither wakes it nor keeps it awake, so a call on it needs a time limit.
func (m *Manager) IfAwake(ref Ref) (c Computer, running bool) {
	var g *pool.Guest
	s := m.find(ref)
	if s != nil {
		s.update(func() {
			if s.servesLocked() {
				g = s.guest
			}
		})
	}
	if g == nil {
		return c, false
	}
	return s.computer(g), true
}

// Cool has a warm sprite begin to go cold now. A request still calls that off.
func (m *Manager) Cool(ref Ref) {
	if s := m.find(ref); s != nil {
		s.update(func() {
			if s.goal == doze {
				s.wantLocked(rest)
			}
		})
	}
}

// PowerOff shuts a sprite down and keeps only its disk, so that its next start is a boot.
func (m *Manager) PowerOff(ctx context.Context, ref Ref) error {
	s, g, done, err := m.wake(ctx, ref, "power off", false, nil)
	if err != nil {
		return err
	}
	done()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.retiring {
		return errClosing
	}
	if s.guest == g {
		s.reboot = true
		s.wantLocked(rest)
	}
	for s.guest == g && err == nil {
		err = s.waitLocked(ctx)
	}
	return err
}
