package route

import (
	"context"
	"slices"
	"time"

	"github.com/hob/hob/internal/sprite"
)

const (
	// patience is how long work that has not been delivered goes on looking for a node.
	patience = 30 * time.Second
	// A trip pauses after each maxHops knocks, so that nodes which disagree cannot keep it spinning.
	maxHops   = 6
	retryStep = 200 * time.Millisecond
)

// trip is one search for the node that will do some work. Nodes never pass a knock on: they correct its sender.
type trip struct {
	*Router
	To
	refusals map[string]refusal // by node
	asking   context.Context    // for the log
}

// arrival is where a trip ended: at another node, which waits for the work, or here.
type arrival struct {
	node   string
	stream *stream // nil for this node
	leave  func()
}

func (r *Router) newTrip(to To) *trip {
	return &trip{Router: r, To: to, refusals: map[string]refusal{}}
}

// nodes corrects the fleet's records by what this trip has found.
func (t *trip) nodes() []Node {
	nodes := t.Nodes()
	for i := range nodes {
		switch n := &nodes[i]; t.refusals[n.ID] {
		case refusedFull:
			n.Room.Places = 0
		case refusedClosed, refusedSilent, refusedBlind:
			n.Open = false
		}
	}
	return nodes
}

func (t *trip) here() arrival { return arrival{node: t.Self, leave: func() {}} }

// reach returns an error only if the work can be delivered nowhere.
func (r *Router) reach(ctx context.Context, to To, service string) (arrival, error) {
	t := r.newTrip(to)
	t.asking = ctx
	node, k, err := t.first()
	giveUp := time.Now().Add(patience)
	for hops := 1; err == nil; hops++ {
		if node == "" {
			return t.here(), nil
		}
		k.Service = service
		at, v := t.knock(ctx, node, k)
		switch {
		case v.Admitted:
			if node != r.Self && v.Has && to.ref.Name != "" {
				r.owners.Add(to.ref, node)
			} else {
				r.owners.Remove(to.ref)
			}
			return at, nil
		case ctx.Err() != nil:
			return arrival{}, context.Cause(ctx)
		case time.Now().After(giveUp) && (v.Refusal != "" || hops > maxHops): // a long wait at a gate is no fault
			return arrival{}, unavailable("the node that has it has not answered for %v, and no other could take over; try again, or see `hob admin nodes`", patience)
		}
		r.owners.Remove(to.ref)
		if v.Refusal == refusedBusy || hops%maxHops == 0 {
			pause(ctx, retryStep)
		}
		node, k, err = t.next(node, v)
	}
	return arrival{}, err
}

func pause(ctx context.Context, wait time.Duration) {
	select {
	case <-time.After(wait):
	case <-ctx.Done():
	}
}

func (t *trip) plainKnock() knock {
	return knock{Intent: t.intent, Org: t.ref.Org, Name: t.ref.Name}
}

// first returns the node to knock at. With none, the work is done here as on a lone host.
func (t *trip) first() (node string, k knock, err error) {
	switch k = t.plainKnock(); t.intent {
	case toNode:
		return t.node, k, nil
	case toHome:
		open := slices.DeleteFunc(t.nodes(), func(n Node) bool { return !n.Open })
		return draw(t.key, open, func(Node) float64 { return 1 }).ID, k, nil
	case toCreate:
		return t.place(t.needs, "")
	}
	if hint, ok := t.owners.Get(t.ref); ok && !t.Sprites.Holds(t.ref) {
		return hint, k, nil
	} else if t.intent == ifAwake {
		return "", k, nil
	}
	return t.Self, k, nil
}

// next follows a verdict that did not admit.
func (t *trip) next(asked string, v verdict) (node string, k knock, err error) {
	if v.Refusal != "" && v.Refusal != refusedBusy {
		t.refusals[asked] = v.Refusal
	}
	k = t.plainKnock()
	switch {
	case t.intent == toNode || t.intent == ifAwake:
		return "", k, nil
	case t.intent == toHome || t.intent == toCreate:
		return t.first()
	case v.Refusal == refusedBlind && asked == t.Self:
		return "", k, unavailable("%s", v.Cause)
	case v.Needs == nil: // that node said nothing of the sprite
		return t.Self, k, nil
	case v.Alive && !slices.ContainsFunc(t.Nodes(), func(n Node) bool { return n.ID == v.Owner }) && t.refusals[v.Owner] == refusedSilent:
		return "", k, unavailable("sprite %s is in use on a host that has this store but is not in the fleet; use it there, or start that host with --etcd", t.ref.Name)
	case v.Owner != "" && (v.Alive || t.refusals[v.Owner] != refusedSilent):
		return v.Owner, k, nil
	case t.intent == toRun:
		return t.place(*v.Needs, v.Owner)
	}
	last := v.Needs.LastOwner
	if k.Chosen = true; v.Owner == "" && t.refusals[last] == "" && slices.ContainsFunc(t.Nodes(), func(n Node) bool { return n.ID == last && !n.Silent }) {
		return last, k, nil
	}
	return "", k, nil
}

func (t *trip) place(needs sprite.Needs, silentOwner string) (node string, k knock, err error) {
	choice, err := Choose(t.key, needs, t.nodes())
	if err == nil {
		t.Log.DebugContext(t.asking, "placed", "sprite", t.ref.Name, "node", choice.Node, "why", choice.Why)
	}
	k = t.plainKnock()
	k.Chosen, k.Insist, k.Silent, k.Needs = true, choice.Full, silentOwner, &needs
	return choice.Node, k, err
}

// knock asks one node. A node that does not answer has refusedSilent for its verdict.
func (r *Router) knock(ctx context.Context, node string, k knock) (arrival, verdict) {
	if node == r.Self {
		v, leave := r.admit(ctx, k)
		return arrival{node: node, leave: leave}, v
	}
	s, err := r.open(ctx, node)
	if err != nil {
		r.Log.DebugContext(ctx, "cannot reach a node", "node", node, "error", err)
		return arrival{}, verdict{Refusal: refusedSilent}
	}
	stop := context.AfterFunc(ctx, s.close)
	v, err := s.knock(k)
	if !stop() || err != nil {
		v = verdict{Refusal: refusedSilent}
	}
	if !v.Admitted {
		s.close()
	}
	return arrival{node, s, s.close}, v
}
