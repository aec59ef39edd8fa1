package sprite

import (
	"context"
	"time"
)

const cutOffProblem = "it is paused, because its node can reach neither the store nor etcd"

// MindCutOff freezes every machine while the catalog says that this node is cut off, and afterwards lets those run that are
// still its own. It leaves their states alone, since a pause of the usual kind waits for the disk, and so for the store.
func (m *Manager) MindCutOff() {
	for _, s := range m.everyActive() {
		s.update(s.mindCutOffLocked)
	}
}

func (s *sprite) mindCutOffLocked() {
	frozen := s.guest != nil && s.manager.opts.Catalog.IsCutOff()
	if !frozen && !s.frozen {
		return
	}
	s.frozen = frozen
	if s.guest != nil && (frozen || !s.fenced() && s.lostVolume() == "") { // or else it stays frozen until it is killed
		s.guest.Machine.Freeze(frozen)
	}
	s.announceLocked()
}

// awaitThawLocked holds back the steps that would take a frozen machine's silence for a fault, and end its processes.
func (s *sprite) awaitThawLocked(ctx context.Context) {
	for s.frozen && (s.state == dozing || s.state == waking || s.state == saving) && !s.mustEndLocked() && ctx.Err() == nil {
		brief, cancel := context.WithTimeout(ctx, time.Second) // not every change of goal is announced
		_ = s.waitLocked(brief)
		cancel()
	}
}
