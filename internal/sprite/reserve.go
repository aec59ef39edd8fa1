package sprite

import (
	"context"
	"errors"
	"sync"

	"github.com/hob/hob/internal/catalog"
)

// reservation is the head of a cold sprite, held for the requests that may be about to start it.
type reservation struct {
	settings Settings
	lease    *catalog.Lease
	requests int // guarded by the sprite's name
}

// Reserve makes a cold sprite this host's until done, or for as long as it is awake if it has been started by then.
// So a race between hosts is settled before a request begins, and the loser, with a *catalog.OwnedError, can send it
// on whole. With takeOver it waits for a silent owner to be found dead.
func (m *Manager) Reserve(ctx context.Context, ref Ref, takeOver bool) (done func(), err error) {
	unlock, err := m.names.lock(ctx, ref)
	if err != nil {
		return nil, err
	}
	defer unlock()
	if m.find(ref) != nil {
		return func() {}, nil
	}
	settings, err := m.lookup(ctx, ref)
	if err != nil {
		return nil, err
	}
	var r *reservation
	if held, ok := m.reserved.Load(settings.ID); ok {
		r = held.(*reservation)
	} else if r, err = m.reserve(ctx, settings, takeOver); err != nil {
		if owned, ok := errors.AsType[*catalog.OwnedError](err); ok && owned.HostID == m.opts.HostID {
			return func() {}, nil // it has writes here that the store lacks
		}
		return nil, err
	}
	r.requests++
	return sync.OnceFunc(func() { m.endReservation(r) }), nil
}

func (m *Manager) reserve(ctx context.Context, settings Settings, takeOver bool) (*reservation, error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), acquireLimit) // a write that is cut off may land
	defer cancel()
	claimed := m.claims.has(settings.ID)
	if !claimed {
		m.claims.add(settings.ID)
	}
	lease, err := m.opts.Catalog.Reserve(ctx, settings.ID)
	if owned, ok := errors.AsType[*catalog.OwnedError](err); ok && takeOver && owned.HostID != m.opts.HostID {
		lease, err = m.opts.Catalog.Acquire(ctx, settings.ID)
	}
	if err != nil {
		if !claimed && errors.Is(err, catalog.ErrOwned) {
			m.claims.remove(settings.ID)
		}
		return nil, err
	}
	r := &reservation{settings: settings, lease: lease}
	m.reserved.Store(settings.ID, r)
	return r, nil
}

// acquire is Catalog.Acquire, unless the head is reserved already.
func (m *Manager) acquire(ctx context.Context, id string) (*catalog.Lease, error) {
	if r, ok := m.reserved.LoadAndDelete(id); ok {
		select {
		case <-r.(*reservation).lease.Fenced():
		default:
			return r.(*reservation).lease, nil
		}
	}
	return m.opts.Catalog.Acquire(ctx, id)
}

func (m *Manager) endReservation(r *reservation) {
	ref, id := refOf(r.settings), r.settings.ID
	unlock, _ := m.names.lock(context.Background(), ref) // fails only with its context
	defer unlock()
	if r.requests--; r.requests > 0 || !m.reserved.CompareAndDelete(id, r) {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), recordLimit)
	defer cancel()
	if r.lease.TakenFrom() == "" {
		if err := r.lease.GiveBack(ctx); err == nil || errors.Is(err, catalog.ErrFenced) {
			if epoch, _ := m.opts.Disks.LoggedEpoch(id); epoch == 0 && m.find(ref) == nil && !m.claims.shouldResume(id) {
				m.claims.remove(id)
			}
			return
		}
	}
	// A takeover has to be reported, and a head must not stay taken, so it is tended as one that a killed server left.
	r.lease.Abandon()
	settings, err := m.lookup(ctx, ref)
	if err != nil || settings.ID != id {
		settings = r.settings
	}
	want := rest
	if staysAwake(settings) && r.lease.TakenFrom() != "" {
		want = run
	}
	if m.find(ref) == nil {
		_, _ = m.activate(settings, want, nil)
	}
}
