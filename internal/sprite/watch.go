package sprite

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"
)

const (
	maxWatches         = 256
	maxWatchesOfCaller = 64
	// maxBacklog is how many changes a watch may fall behind by.
	maxBacklog = 1024
	// countLimit keeps a store that is away from holding up changes, which need none.
	countLimit = 2 * time.Second
)

// ErrTooManyWatches refuses a watch until another ends.
var ErrTooManyWatches = errors.New("too many watches")

var errBehind = errorf(ErrUnavailable, "this watch fell %d changes behind; start another, and read it faster", maxBacklog)

// Change is a sprite as it has just become.
type Change struct {
	Info
	Destroyed bool
	At        time.Time
}

// Watch is the changes of status that this host makes to some sprites.
type Watch struct {
	manager *Manager
	caller  string
	org     string
	wants   func(Settings) bool
	changes chan *Change // closed once it has fallen behind
	total   int          // of the organization's sprites, when the store last said
}

type watches struct {
	onChange atomic.Pointer[func(Change)]

	mu  sync.Mutex
	all map[*Watch]bool // whether it still gets changes
}

// Watch reports from now on, until it is closed. wants must not block.
func (m *Manager) Watch(caller, org string, wants func(Settings) bool) (*Watch, error) {
	m.watches.mu.Lock()
	defer m.watches.mu.Unlock()
	own := 0
	for w := range m.watches.all {
		if w.caller == caller {
			own++
		}
	}
	if own >= maxWatchesOfCaller || len(m.watches.all) >= maxWatches {
		return nil, fmt.Errorf("%w: a token can have %d and the server %d; close one", ErrTooManyWatches, maxWatchesOfCaller, maxWatches)
	}
	if m.watches.all == nil {
		m.watches.all = map[*Watch]bool{}
	}
	w := &Watch{manager: m, caller: caller, org: org, wants: wants, changes: make(chan *Change, maxBacklog)}
	m.watches.all[w] = true
	return w, nil
}

// Close ends the watch.
func (w *Watch) Close() {
	w.manager.watches.mu.Lock()
	defer w.manager.watches.mu.Unlock()
	delete(w.manager.watches.all, w)
}

// Next returns the changes that have piled up, or waits that long for one. With an error, they are the last.
func (w *Watch) Next(ctx context.Context, wait time.Duration) (changes []Change, err error) {
	timer := time.NewTimer(wait)
	defer timer.Stop()
	for {
		select {
		case change, open := <-w.changes:
			if !open {
				return changes, errBehind
			}
			if changes = append(changes, *change); len(w.changes) == 0 || len(changes) == maxBacklog {
				return changes, nil
			}
		case <-timer.C:
			if len(w.changes) == 0 {
				return changes, nil
			}
		case <-w.manager.closing:
			return changes, errClosing
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

// Counts returns a page with no sprites.
func (w *Watch) Counts(ctx context.Context) Page {
	ctx, cancel := context.WithTimeout(ctx, countLimit)
	defer cancel()
	if total, err := w.manager.opts.Catalog.Tally(ctx, w.org); err == nil {
		w.total = total
	}
	return w.manager.counted(w.org, w.total)
}

// tell never waits for a reader.
func (all *watches) tell(change Change) {
	change.At = time.Now()
	if onChange := all.onChange.Load(); onChange != nil {
		(*onChange)(change)
	}
	all.pass(change)
}

func (all *watches) pass(change Change) {
	all.mu.Lock()
	defer all.mu.Unlock()
	for w, live := range all.all {
		if !live || w.org != change.Org || CheckName(change.Name) != nil || !w.wants(change.Settings) {
			continue
		}
		select {
		case w.changes <- &change:
		default:
			all.all[w] = false
			close(w.changes)
		}
	}
}

// status is what watches know a sprite as. The zero value is cold.
type status struct{ running, warm bool }

// tellLocked passes over a sprite that is being deleted, which is not worth calling cold first.
func (s *sprite) tellLocked() {
	if s.goal == quit {
		return
	}
	info := s.infoLocked()
	if s.state == cold {
		info.Running, info.Warm = false, false
	}
	if now := (status{info.Running, info.Warm}); now != s.told {
		s.told = now
		s.manager.watches.tell(Change{Info: info})
	}
}
