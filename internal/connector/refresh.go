package connector

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"
)

const (
	// rejectionPause follows a refresh. A 401 within it has some other cause, and a guest can provoke those.
	rejectionPause = time.Minute
	// failurePause follows a refresh that failed.
	failurePause = 10 * time.Second
)

var errClosed = errors.New("the server is shutting down")

// refreshState is what one host knows of renewing one secret.
type refreshState struct {
	serial   int // of the entry
	rejected bool
	flight   *flight
}

// flight is one attempt to renew, which all callers share. Its fields are set before done is closed.
type flight struct {
	done    chan struct{}
	renewed credential
	err     error
	endedAt time.Time
}

func (f *flight) mayRetry() bool {
	select {
	case <-f.done:
		return f.err != nil && time.Since(f.endedAt) >= failurePause
	default:
		return false
	}
}

func (v *vault) cached(id string) (*entry, error) {
	rec, _ := v.document.Cached()
	for _, e := range rec.Entries {
		if e.ID == id {
			return e, nil
		}
	}
	return nil, fail(ErrNotFound, "the connector has been removed")
}

// stateLocked forgets what was known of an earlier secret.
func (v *vault) stateLocked(e *entry) *refreshState {
	if state := v.refreshes[e.ID]; state == nil || state.serial != e.Serial {
		v.refreshes[e.ID] = &refreshState{serial: e.Serial}
	}
	return v.refreshes[e.ID]
}

// Rejected implements Source.
func (r *Registry) Rejected(org, id string, secret Secret) {
	v := r.vault(org)
	v.mu.Lock()
	defer v.mu.Unlock()
	if e, err := v.cached(id); err == nil && e.Renews && e.Secret.Reveal() == secret.Reveal() && time.Since(e.Grant.RenewedAt) >= rejectionPause {
		v.stateLocked(e).rejected = true
	}
}

// Secret implements Source.
func (r *Registry) Secret(ctx context.Context, org, id string) (Secret, error) {
	v := r.vault(org)
	if err := v.checkOwner(ctx, id); err != nil {
		return Secret{}, err
	}
	e, f, err := v.current(id)
	if err != nil {
		return Secret{}, err
	} else if f == nil {
		return e.Secret.Secret, nil
	}
	// Even a token that has not expired waits, because some providers end it as they issue the next.
	select {
	case <-f.done:
	case <-ctx.Done():
		return Secret{}, ctx.Err()
	}
	now, err := v.cached(id)
	switch {
	case err != nil:
		return Secret{}, err
	case now.Serial != e.Serial && !sameHosts(now.Hosts, e.Hosts):
		return Secret{}, fail(ErrConflict, "the connector %q has just been changed; try again", now.Name)
	case now.Serial != e.Serial:
		return now.Secret.Secret, nil
	case f.err == nil && (f.renewed.expiresAt.IsZero() || time.Now().Before(f.renewed.expiresAt)):
		return f.renewed.secret, nil // the store has yet to take it
	case f.err == nil:
		return Secret{}, fmt.Errorf("cannot renew the token of the connector %q while hob's store is failing", e.Name)
	case now.Dead != "":
		return r.Secret(ctx, org, id) // which begins no refresh now
	case !now.expired():
		return now.Secret.Secret, nil
	}
	return Secret{}, fmt.Errorf("cannot renew the token of the connector %q: %w", e.Name, f.err)
}

func sameHosts(a, b []Host) bool {
	return slices.EqualFunc(a, b, func(a, b Host) bool { return a.URL() == b.URL() })
}

// current returns an entry and, if its secret is due, the attempt to renew it.
func (v *vault) current(id string) (*entry, *flight, error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	e, err := v.cached(id)
	if err != nil {
		return nil, nil, err
	}
	if err := v.checkApartFromStore(e.Bucket); err != nil { // the store may have been moved there since
		return nil, nil, err
	}
	state := v.stateLocked(e)
	switch due := !e.Grant.DueAt.IsZero() && !time.Now().Before(e.Grant.DueAt); {
	case !due && !state.rejected:
		return e, nil, nil
	case e.Renews && e.Dead == "":
	case e.expired() || state.rejected:
		return nil, nil, fail(ErrRefused, "the connector %q needs its owner: %s", e.Name, e.Problem())
	default:
		return e, nil, nil
	}
	if state.flight == nil || state.flight.mayRetry() {
		f := &flight{done: make(chan struct{})}
		if !v.spawn(func() { v.refresh(e, f) }) {
			return nil, nil, errClosed
		}
		state.flight = f
	}
	return e, state.flight, nil
}
