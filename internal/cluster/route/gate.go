package route

import (
	"context"
	"sync"
	"time"

	"github.com/hob/hob/internal/sprite"
)

// gateLimit is how long a request waits for a sprite to move.
const gateLimit = 90 * time.Second

// gates has a gate for each sprite that is held, or has work under way.
type gates struct {
	mu  sync.Mutex
	all map[sprite.Ref]*gate
}

type gate struct {
	holds, inside int
	changed       chan struct{} // closed, and replaced, when either count falls
}

// Hold has this node keep new work for a sprite waiting until open, after which it goes to the sprite's node of then.
func (r *Router) Hold(ref sprite.Ref) (open func()) {
	r.gates.when(context.Background(), ref, func(g *gate) bool { g.holds++; return true })
	return sync.OnceFunc(func() { r.gates.change(ref, func(g *gate) { g.holds-- }) })
}

// Settle waits for the work that passed a sprite's gate to end, and reports false if ctx does first.
func (r *Router) Settle(ctx context.Context, ref sprite.Ref) bool {
	return r.gates.when(ctx, ref, func(g *gate) bool { return g.inside == 0 })
}

func (gs *gates) pass(ctx context.Context, ref sprite.Ref) (out func(), ok bool) {
	ctx, cancel := context.WithTimeout(ctx, gateLimit)
	defer cancel()
	ok = gs.when(ctx, ref, func(g *gate) bool {
		if g.holds == 0 {
			g.inside++
		}
		return g.holds == 0
	})
	return sync.OnceFunc(func() { gs.change(ref, func(g *gate) { g.inside-- }) }), ok
}

// when calls try, under the lock, after each change until it reports true.
func (gs *gates) when(ctx context.Context, ref sprite.Ref, try func(*gate) bool) (done bool) {
	for {
		var changed chan struct{}
		gs.with(ref, func(g *gate) { done, changed = try(g), g.changed })
		if done {
			return true
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return false
		}
	}
}

func (gs *gates) change(ref sprite.Ref, change func(*gate)) {
	gs.with(ref, func(g *gate) {
		change(g)
		close(g.changed)
		g.changed = make(chan struct{})
	})
}

func (gs *gates) with(ref sprite.Ref, use func(*gate)) {
	gs.mu.Lock()
	defer gs.mu.Unlock()
	g := gs.all[ref]
	if g == nil {
		g = &gate{changed: make(chan struct{})}
	}
	if use(g); g.holds+g.inside == 0 {
		delete(gs.all, ref)
	} else if gs.all == nil {
		gs.all = map[sprite.Ref]*gate{ref: g}
	} else {
		gs.all[ref] = g
	}
}
