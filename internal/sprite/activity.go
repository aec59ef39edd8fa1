package sprite

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/hob/hob/internal/disk"
	"github.com/hob/hob/internal/egress"
	"github.com/hob/hob/internal/guest"
	"github.com/hob/hob/internal/pool"
)

// The rules for what keeps a sprite awake, besides requests.
const (
	SleepAuto   = "auto"   // any visible work
	SleepStrict = "strict" // only tasks, detached commands and sessions that write
	SleepNever  = "never"
)

// MaxIdle is the longest idle time that a sprite can have.
const MaxIdle = 24 * time.Hour

const (
	// Work is a rate that is kept up over the idle time, or over workWindow if that is shorter.
	workWindow = 30 * time.Second
	busyCPU    = 0.04 // of one core
	busyDisk   = 16 << 10
	busyNet    = 1 << 10
	// A window counts as at least this long, so that a short idle time does not make a hiccup look like work.
	leastWindow = 4 * time.Second
	// burstCPU, in the last tick, may be the start of work.
	burstCPU = 0.25

	// askLimit is short so that an agent that does not answer holds up no measurement.
	askLimit = 5 * time.Second
)

// sample is a sprite's counters at one moment.
type sample struct {
	at      time.Time
	cpu     time.Duration
	written int64
	stalled bool // the guest waits for its disk
	traffic egress.Traffic
	inside  guest.Activity
}

// watcher decides from a run of samples why a sprite is awake. It does no I/O.
type watcher struct {
	samples  []sample // those in the window, and the one before it
	lastHold time.Time
	outputAt time.Time
	quota    float64
}

// judge adds a sample, and returns the reasons to stay awake, and whether there has been none for the idle time.
func (w *watcher) judge(now sample, rule string, idle time.Duration) (reasons []string, quiet bool) {
	window := min(idle, workWindow)
	w.samples = append(w.samples, now)
	for len(w.samples) > 2 && now.at.Sub(w.samples[1].at) >= window {
		w.samples = w.samples[1:]
	}
	if rule == sleepPaused {
		return nil, true
	}
	first, last := w.samples[0], w.samples[max(len(w.samples)-2, 0)]
	if now.inside.Output != last.inside.Output {
		w.outputAt = now.at
	}
	note := func(reason string, holds bool) {
		if holds {
			reasons = append(reasons, reason)
		}
	}
	note("never_sleeps", rule == SleepNever)
	note("sandbox_deadline", rule == sleepAtDeadline)
	note("task", now.inside.Tasks > 0)
	note("hook", now.inside.Hooks > 0)
	note("detached_exec", now.inside.Detached > 0)
	note("stalled_disk", now.stalled)
	note("awaiting_reply", rule != SleepStrict && now.traffic.Waiting)
	if len(reasons) > 0 {
		w.lastHold = now.at
	}
	note("session_output", now.at.Sub(w.outputAt) < idle)
	if held := len(reasons); rule != SleepStrict {
		seconds := max(now.at.Sub(first.at), window, leastWindow).Seconds()
		kept, burst := busyShares(w.quota)
		note("cpu", (now.cpu-first.cpu).Seconds() > kept*seconds || (now.cpu-last.cpu).Seconds() > burst*now.at.Sub(last.at).Seconds())
		note("disk", float64(now.written-first.written) > busyDisk*seconds)
		note("network", float64(now.traffic.Bytes-first.traffic.Bytes) > busyNet*seconds || now.at.Sub(now.traffic.LastExchange) < window)
		// These outlast their cause by the window already.
		if began := now.at.Add(-window); len(reasons) > held && began.After(w.lastHold) {
			w.lastHold = began
		}
	}
	return reasons, len(reasons) == 0 && now.at.Sub(w.lastHold) >= idle
}

func (m *Manager) idleOf(s Settings) time.Duration {
	return cmp.Or(time.Duration(s.IdleSeconds)*time.Second, m.opts.Idle)
}

// watchForIdle keeps the sprite's reasons up to date, and lets it doze when it has none, until ctx ends.
func (s *sprite) watchForIdle(ctx context.Context, g *pool.Guest, volume *disk.Volume, meter *egress.Meter) {
	defer s.update(func() { s.reasons = nil })
	measure := func() sample {
		status := s.disks(volume).Status()
		return sample{at: time.Now(), cpu: g.Machine.Usage().CPU, written: status.WrittenBytes, stalled: status.Stalled, traffic: meter.Read()}
	}
	w := watcher{samples: []sample{measure()}, lastHold: time.Now()}
	var inside guest.Activity
	for asked, answeredAt := false, time.Now(); ; asked = true {
		settings := s.currentSettings()
		idle := s.manager.idleOf(settings)
		select {
		case <-time.After(min(max(idle/4, 250*time.Millisecond), time.Second)):
		case <-ctx.Done():
			return
		}
		brief, cancel := context.WithTimeout(ctx, askLimit)
		if answer, err := g.Agent.Activity(brief); err == nil {
			inside, answeredAt = answer, time.Now()
		} else if time.Since(answeredAt) >= guestLimit { // until then it may only be busy, and its tasks still hold
			inside = guest.Activity{Output: inside.Output}
		}
		cancel()
		now := measure()
		if now.inside = inside; !asked {
			w.samples[0].inside = inside
		}
		w.quota = settings.CPUQuota
		reasons, quiet := w.judge(now, sleepRule(settings), idle)
		s.update(func() {
			s.reasons = reasons
			if quiet && ctx.Err() == nil && len(s.uses) == 0 && time.Since(s.lastUse) >= idle && s.servesLocked() {
				s.wantLocked(doze)
				s.drowsy = true
			}
		})
	}
}

// wakeForReply catches a reply that comes after the sprite was judged not to be waiting for one.
func (s *sprite) wakeForReply(g *pool.Guest) {
	s.update(func() {
		if s.guest == g && s.goal == doze && s.drowsy && s.settings.Sleep != SleepStrict && !s.settings.Sandbox.IsPaused() {
			s.wantLocked(run)
		}
	})
}

// isWorkingLocked reports whether the sprite has work of its own, which a restart of the server should not strand.
func (s *sprite) isWorkingLocked() bool {
	return s.goal == run && (staysAwake(s.settings) || slices.ContainsFunc(s.reasons, func(reason string) bool {
		// What a request has just caused does not count.
		return reason == "task" || reason == "hook" || reason == "detached_exec" || reason == "awaiting_reply" || time.Since(s.lastUse) > workWindow
	}))
}

// noteUnfinishedWork is for a server that is stopping. The reasons may be older than a command that has just begun.
func (s *sprite) noteUnfinishedWork(ctx context.Context) {
	var unknown bool
	if s.update(func() { unknown = s.retiring && !s.resumeLater }); !unknown {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, askLimit)
	defer cancel()
	if inside, _ := s.guest.Agent.Activity(ctx); inside.Tasks > 0 || inside.Hooks > 0 || inside.Detached > 0 {
		s.update(func() { s.resumeLater = true })
	}
}
