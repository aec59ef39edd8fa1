package sprite

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/hob/hob/internal/capacity"
)

// Load is the sprites that are not cold, added up.
type Load struct {
	capacity.Load
	States            map[string]int // has every state but cold
	Troubled, Stalled int
	Draining          bool
}

// Load reads nothing from the store, and asks no guest.
func (m *Manager) Load() Load {
	load := Load{Load: m.room.Load(), States: map[string]int{}, Draining: m.draining.Load()}
	for _, name := range stateNames[cold+1:] {
		load.States[name] = 0
	}
	for _, s := range m.everyActive() {
		s.update(func() { s.addToLocked(&load) })
	}
	return load
}

func (s *sprite) addToLocked(load *Load) {
	if s.state == cold {
		return
	}
	info := s.infoLocked()
	if load.States[s.state.String()]++; info.Problem != "" {
		load.Troubled++
	}
	if info.Disk.Stalled || slices.ContainsFunc(s.mounts, func(v *mount) bool { return v.disk.Status().Stalled }) {
		load.Stalled++
	}
}

// StartFrom is what a sprite was before a start.
type StartFrom string

// The starting points. A boot after a restart or a restore is FromCold.
const (
	FromNew  StartFrom = "new"
	FromCold StartFrom = "cold"
	FromWarm StartFrom = "warm"
)

// StartOutcome is how a start ended.
type StartOutcome string

// The outcomes.
const (
	Started      StartOutcome = "ok"
	StartRefused StartOutcome = "refused" // the host had no room
	StartFailed  StartOutcome = "failed"
)

// noteStart passes over a start that was called off, or that was not this host's to make.
func (m *Manager) noteStart(ctx context.Context, from StartFrom, began time.Time, err error) {
	outcome := StartFailed
	switch _, full := errors.AsType[*CapacityError](err); {
	case m.opts.Started == nil:
		return
	case err == nil:
		outcome = Started
	case full:
		outcome = StartRefused
	case ctx.Err() != nil, errors.Is(err, ErrNotFound), errors.Is(err, errClosing), errors.Is(err, ErrDraining):
		return
	}
	m.opts.Started(from, outcome, time.Since(began))
}
