package gc

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/hob/hob/internal/catalog"
	"github.com/hob/hob/internal/store"
)

const (
	// minBurst is the least that a host uploads before that brings a collection forward.
	minBurst = 4 << 30
	// leastWait keeps an overdue collection out of the way of a server that has just started.
	leastWait = time.Minute
	retryWait = 5 * time.Minute
)

// Meter is a store that counts the bytes put in it since the last collection.
type Meter struct {
	store.Store
	least          int64
	uploaded, kept atomic.Int64
	burst          chan struct{}
}

// NewMeter wraps a store.
func NewMeter(s store.Store) *Meter {
	return &Meter{Store: s, least: minBurst, burst: make(chan struct{}, 1)}
}

// Put implements store.Store.
func (m *Meter) Put(ctx context.Context, key string, data []byte, cond store.Condition) (store.Version, error) {
	version, err := m.Store.Put(ctx, key, data, cond)
	if err == nil && cond.Match == "" { // a put that replaces is a repack, which makes no garbage
		m.count(int64(len(data)))
	}
	return version, err
}

func (m *Meter) count(bytes int64) {
	if m.uploaded.Add(bytes); m.isHigh() {
		select {
		case m.burst <- struct{}{}:
		default:
		}
	}
}

// Uploaded is the count so far.
func (m *Meter) Uploaded() int64 { return m.uploaded.Load() }

func (m *Meter) isHigh() bool { return m.uploaded.Load() >= max(m.least, m.kept.Load()/2) }

func (m *Meter) reset() { m.uploaded.Store(0) }

// collectWhenDue asks the store only when it starts, after a collection, and when the time that it last worked out has come.
func (k *Keeper) collectWhenDue(interval time.Duration) {
	var awaited *catalog.Collection // the last collection, once a whole interval has passed since
	for k.standBy(); k.life.Err() == nil; k.standBy() {
		last, err := k.lastCollection()
		wait := min(interval, retryWait)
		switch {
		case err != nil:
			k.logFailure(err)
		case awaited != nil && awaited.Token == last.Token:
			if awaited = nil; k.collectUnasked() {
				continue
			}
		default:
			// No longer than the interval, whatever the clock of the host that collected said.
			awaited, wait = &last, min(interval, max(leastWait, time.Until(last.StartedAt.Add(interval))))
		}
		if k.sleepUntilBurst(wait) && k.leads() {
			awaited = nil
			k.collectUnasked()
		}
	}
}

func (k *Keeper) lastCollection() (catalog.Collection, error) {
	last, err := k.catalog.LastCollection(k.life)
	if err == nil && last.Token == "" {
		last.StartedAt, err = k.catalog.CreatedAt(k.life)
	}
	return last, err
}

// sleepUntilBurst reports whether uploads cut the wait short.
func (k *Keeper) sleepUntilBurst(wait time.Duration) bool {
	timer := time.NewTimer(wait)
	defer timer.Stop()
	for {
		select {
		case <-timer.C:
			return false
		case <-k.life.Done():
			return false
		case <-k.uploads.burst:
			if k.uploads.isHigh() {
				return true
			}
		}
	}
}

func (k *Keeper) collectUnasked() (ok bool) {
	_, err := k.Collect(k.life, unwatched)
	if errors.Is(err, catalog.ErrSuperseded) {
		return true
	} else if err != nil {
		k.logFailure(err)
	}
	return err == nil
}

func (k *Keeper) logFailure(err error) {
	if k.life.Err() == nil {
		k.log.Error("cannot collect the store, so it only grows; check that it answers, run `hob admin fsck`, and then `hob admin gc`", "error", err)
	}
}
