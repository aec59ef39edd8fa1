package sandbox

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/hob/hob/internal/sprite"
)

// drainLimit is how long a pause waits for traffic that it has ended to leave.
const drainLimit = 5 * time.Second

// desk is where this host's requests for one sandbox meet. It exists only while there are some.
type desk struct {
	turn chan struct{} // held while the sandbox's life is being changed

	// Guarded by desks.mu.
	present int
	visits  map[*visit]bool
}

// visit is traffic that is being served.
type visit struct {
	end  context.CancelCauseFunc
	left chan struct{}
}

type desks struct {
	mu   sync.Mutex
	open map[sprite.Ref]*desk
}

func (all *desks) enter(ref sprite.Ref, v *visit) (_ *desk, leave func()) {
	all.mu.Lock()
	defer all.mu.Unlock()
	d := all.open[ref]
	if d == nil {
		d = &desk{turn: make(chan struct{}, 1), visits: map[*visit]bool{}}
		all.open[ref] = d
	}
	if d.present++; v != nil {
		d.visits[v] = true
	}
	return d, func() {
		all.mu.Lock()
		defer all.mu.Unlock()
		delete(d.visits, v)
		if d.present--; d.present == 0 {
			delete(all.open, ref)
		}
	}
}

// takeTurn waits until nothing else on this host is changing the sandbox's life.
func (all *desks) takeTurn(ctx context.Context, ref sprite.Ref) (done func(), err error) {
	d, leave := all.enter(ref, nil)
	select {
	case d.turn <- struct{}{}:
		return func() {
			<-d.turn
			leave()
		}, nil
	case <-ctx.Done():
		leave()
		return nil, context.Cause(ctx)
	}
}

// beginVisit returns a context that dismiss ends.
func (all *desks) beginVisit(ctx context.Context, ref sprite.Ref) (_ context.Context, done func()) {
	ctx, end := context.WithCancelCause(ctx)
	v := &visit{end, make(chan struct{})}
	_, leave := all.enter(ref, v)
	return ctx, func() {
		leave()
		end(nil)
		close(v.left)
	}
}

// dismiss ends a sandbox's traffic. The caller has the turn, and Find already says that it is not running.
func (all *desks) dismiss(ref sprite.Ref) (awaitGone func()) {
	all.mu.Lock()
	visits := slices.Collect(maps.Keys(all.open[ref].visits))
	all.mu.Unlock()
	for _, v := range visits {
		v.end(ErrNotRunning)
	}
	return func() {
		limit := time.After(drainLimit)
		for _, v := range visits {
			select {
			case <-v.left:
			case <-limit:
				return
			}
		}
	}
}
