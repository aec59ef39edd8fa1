package sprite

import (
	"context"
	"errors"
	"slices"
	"time"
)

// ErrDraining is the ErrUnavailable of a host that is being emptied. Another host can serve the request.
var ErrDraining = errorf(ErrUnavailable, "this host is drained, and starts nothing; use another node, or run `hob admin drain --undo`")

// Resident is a sprite that this host has, or has last had.
type Resident struct {
	Ref
	ID string
}

// SetDraining has the host refuse, or take again, every sprite that it does not have already.
func (m *Manager) SetDraining(on bool) { m.draining.Store(on) }

func (m *Manager) checkOpen() error {
	if m.draining.Load() {
		return ErrDraining
	}
	return nil
}

// isLatecomer is false of a sprite whose head was reserved before the drain, since its request can go nowhere else.
func (m *Manager) isLatecomer(id string) bool {
	_, reserved := m.reserved.Load(id)
	return !reserved && m.draining.Load()
}

// checkWelcome lets a sprite that was here before the drain start again, as after a reboot or a hand-over that failed.
func (s *sprite) checkWelcome() error {
	if s.latecomer {
		return s.manager.checkOpen()
	}
	return nil
}

// Residents returns the sprites that are not cold here.
func (m *Manager) Residents() (all []Resident) {
	for _, settings := range m.Active() {
		all = append(all, Resident{refOf(settings), settings.ID})
	}
	return all
}

// Machines counts the machines that the host has or is starting, those of builds included, and those of the pool not.
func (m *Manager) Machines() (count int) {
	for range m.reserved.Range {
		count++
	}
	return count + m.room.Tenants()
}

// HandOver makes a sprite cold with its memory, and releases it and its volumes. It waits for the requests under way
// until cutOff, and no new one calls it off. If it fails, the sprite goes on here with its processes.
//
// One that was awake is Stranded until Arrived, so that it is not forgotten if this host stops in between.
func (m *Manager) HandOver(ctx context.Context, ref Ref, cutOff time.Time) (wasAwake bool, err error) {
	s := m.find(ref)
	if s == nil {
		return false, nil
	}
	if err := m.probe(ctx); err != nil {
		return false, errorf(ErrUnavailable, "the store does not answer: %v", err)
	}
	ctx, cancel := m.whileStoreAnswers(ctx, uploadLimit)
	defer cancel()
	wasAwake, err = s.handOver(ctx, cutOff)
	return wasAwake, fromCatalog(ref.Name, err)
}

func (s *sprite) handOver(ctx context.Context, cutOff time.Time) (wasAwake bool, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	impatient := time.AfterFunc(time.Until(cutOff), func() { s.update(s.announceLocked) })
	defer impatient.Stop()
	s.sleepers++
	defer func() { s.sleepers-- }()
	// A start is not interrupted, since that of a sprite with no memory would have to be done again.
	for s.goal == run && !s.retiring && s.state != cold && (!s.servesLocked() || len(s.uses) > 0 && time.Now().Before(cutOff)) {
		if err := s.waitLocked(ctx); err != nil {
			return false, err
		}
	}
	if wasAwake = s.goal == run; !s.retiring && s.state != cold {
		s.leaving, s.resumeLater = true, s.resumeLater || wasAwake
		s.wantLocked(rest)
	}
	for failures := s.sleepFailures; s.state != cold && err == nil; {
		if err = s.waitLocked(ctx); s.sleepFailures > failures {
			err = s.sleepFailure
		}
	}
	if s.leaving = false; err != nil && wasAwake && !s.retiring && s.state != cold {
		s.resumeLater = false
		s.wantLocked(run)
	}
	s.announceLocked() // to the requests that were held down
	return wasAwake && s.goal != quit, err
}

// Stranded returns the cold sprites that were at work here when the host was drained, and that no host has now.
func (m *Manager) Stranded(ctx context.Context) (all []Resident, err error) {
	ids, err := m.claims.list()
	if err != nil {
		return nil, err
	}
	ctx, cancel := m.whileStoreAnswers(ctx, uploadLimit)
	defer cancel()
	for _, id := range slices.DeleteFunc(ids, func(id string) bool { return !m.claims.shouldResume(id) }) {
		switch head, err := m.opts.Catalog.Head(ctx, id); {
		case ctx.Err() != nil:
			return all, context.Cause(ctx)
		case err != nil:
			m.opts.Log.WarnContext(ctx, "cannot read the head of a sprite that was to be woken", "id", id, "error", err)
		case head.Deleted || head.Owner != "":
			m.Arrived(id)
		default:
			m.cancelResume(Ref{head.Org, head.Name})
			all = append(all, Resident{Ref{head.Org, head.Name}, id})
		}
	}
	return all, nil
}

// IsStranded reports whether a sprite that has gone cold here is still to be woken.
func (m *Manager) IsStranded(id string) bool { return m.claims.shouldResume(id) }

// Arrived notes that a sprite which was handed over needs no more waking.
func (m *Manager) Arrived(id string) {
	if m.claims.shouldResume(id) {
		m.claims.remove(id)
	}
}

// IsToRun is false of a sprite that has been deleted since it was last awake, and of a sandbox that has been paused.
func (m *Manager) IsToRun(ctx context.Context, who Resident) (bool, error) {
	settings, err := m.lookup(ctx, who.Ref)
	if errors.Is(err, ErrNotFound) {
		return false, nil
	}
	return err == nil && settings.ID == who.ID && !settings.Sandbox.IsPaused(), err
}

// keepRoster has the heartbeat of a fleet's node say what is awake, and returns what that of the last server said.
func (m *Manager) keepRoster(ctx context.Context) (wereAwake []string, err error) {
	if !m.opts.InFleet {
		return nil, nil
	}
	wereAwake, err = m.opts.Catalog.Roster(ctx, m.opts.HostID)
	m.opts.Catalog.KeepRoster(func() (ids []string) {
		for _, s := range m.everyActive() {
			s.update(func() {
				if s.goal == run || s.resumeLater && s.goal != quit {
					ids = append(ids, s.settings.ID)
				}
			})
		}
		return ids
	})
	return wereAwake, err
}
