package sprite

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hob/hob/internal/catalog"
	"github.com/hob/hob/internal/policy"
	"github.com/hob/hob/internal/quota"
)

const (
	// placeLife is how long the places under a cap outlast a host that died while it held them.
	placeLife = 3 * time.Minute
	// placeMargin is room for a new sprite's records to be written, and for clocks that differ.
	placeMargin = time.Minute
)

type birthsKey struct{}

// births is leave to make some sprites.
type births struct {
	hold  string
	names []string
	caps  []catalog.Cap
	until atomic.Pointer[time.Time] // when its places lapse
}

// admitBirths is where every way of making sprites begins, and so the place for whatever bounds their number. A sprite's
// records can be written only under the returned context, and before done. With no cap and no quota, it writes nothing.
func (m *Manager) admitBirths(ctx context.Context, org string, names ...string) (_ context.Context, done func(), err error) {
	caller := callerOf(ctx)
	if verdict := caller.Permit(policy.ToMake); !verdict.Allow {
		return nil, nil, errorf(ErrForbidden, "%s", verdict.Why)
	}
	if err := m.AdmitStorage(ctx, org); err != nil {
		return nil, nil, err
	}
	quotas, err := m.opts.Quotas.Caps(ctx, org)
	if err != nil {
		return nil, nil, fromQuota(err)
	}
	b := &births{hold: catalog.NewID(), names: names}
	b.until.Store(new(time.Now().Add(placeLife)))
	for _, under := range append(caller.Caps(org), quotas...) {
		err := m.changePlaces(ctx, under, func(ctx context.Context) error {
			return m.opts.Catalog.HoldPlaces(ctx, under, b.hold, names, *b.until.Load())
		})
		if !errors.Is(err, catalog.ErrCapReached) { // after any other failure, they may be held all the same
			b.caps = append(b.caps, under)
		}
		if err != nil {
			m.releasePlaces(ctx, b)
			return nil, nil, fromCap(under, len(names), err)
		}
	}
	ctx = context.WithValue(ctx, birthsKey{}, b)
	if len(b.caps) == 0 {
		return ctx, func() {}, nil
	}
	renewing, stop := context.WithCancel(context.WithoutCancel(ctx))
	var renewer sync.WaitGroup
	renewer.Go(func() { m.keepPlaces(renewing, b) })
	return ctx, func() {
		stop()
		renewer.Wait()
		m.releasePlaces(ctx, b)
	}, nil
}

// checkAdmitted comes just before a new sprite's records are written.
func checkAdmitted(ctx context.Context, s Settings) error {
	switch b, _ := ctx.Value(birthsKey{}).(*births); {
	case b == nil || !slices.Contains(b.names, s.Name):
		return errorf(ErrForbidden, "sprite %s was not made, because a fault in hob left it uncounted", s.Name)
	case len(b.caps) > 0 && time.Until(*b.until.Load()) < placeMargin:
		return errorf(ErrUnavailable, "sprite %s was not made, because the store was away for too long to keep its place under the cap; try again", s.Name)
	case len(s.Labels) > maxLabels:
		return errorf(ErrInvalid, "with this token's label there are %d, and a sprite can have %d", len(s.Labels), maxLabels)
	}
	return nil
}

// changePlaces has this host's requests take turns, where they would otherwise undo each other's work.
func (m *Manager) changePlaces(ctx context.Context, under catalog.Cap, change func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, recordLimit)
	defer cancel()
	unlock, err := m.names.lock(ctx, Ref{under.Org, "places/" + under.Maker}) // which is no sprite's name
	if err != nil {
		return err
	}
	defer unlock()
	return change(ctx)
}

func (m *Manager) keepPlaces(ctx context.Context, b *births) {
	for {
		select {
		case <-time.After(placeMargin / 2):
		case <-ctx.Done():
			return
		}
		until := time.Now().Add(placeLife)
		var err error
		for _, under := range b.caps {
			err = errors.Join(err, m.changePlaces(ctx, under, func(ctx context.Context) error { return m.opts.Catalog.RenewPlaces(ctx, under, b.hold, until) }))
		}
		if err == nil {
			b.until.Store(&until)
		}
	}
}

func (m *Manager) releasePlaces(ctx context.Context, b *births) {
	for _, under := range b.caps {
		err := m.changePlaces(context.WithoutCancel(ctx), under, func(ctx context.Context) error { return m.opts.Catalog.ReleasePlaces(ctx, under, b.hold) })
		if err != nil {
			m.opts.Log.WarnContext(ctx, "places under a cap on sprites stay taken for a few minutes", "error", err)
		}
	}
}

func fromCap(under catalog.Cap, more int, err error) error {
	switch full, ok := errors.AsType[*catalog.CapReachedError](err); {
	case ok:
		return fromQuota(&QuotaError{Org: under.Org, Of: quota.Sprites, Limit: int64(under.Max), Used: int64(full.Count), More: int64(more)})
	case under.IsWhole():
		return errorf(ErrUnavailable, "the sprites under the organization's quota cannot be counted: %v", err)
	case !errors.Is(err, catalog.ErrCapReached):
		return errorf(ErrUnavailable, "the sprites under this token's cap cannot be counted: %v", err)
	case under.Maker == "":
		return errorf(ErrForbidden, "this sign-in may have up to %d sprites whose names start with %q, and %d more would pass that; "+
			"use or destroy one that exists, or ask the user to sign in again with a higher cap", under.Max, under.Prefix, more)
	}
	return errorf(ErrForbidden, "this token has a limit of %d sprites of its own making, and %d more would pass that; "+
		"destroy one, or use a token with a higher limit", under.Max, more)
}
