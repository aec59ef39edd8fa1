package route

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"sync"

	"github.com/hob/hob/internal/guest"
	"github.com/hob/hob/internal/sprite"
)

const (
	serviceGet   = "get"
	serviceUse   = "use"
	serviceAgent = "agent"
)

// errorKinds are those that callers branch on, by their names between nodes.
var errorKinds = map[string]error{
	"not_found": sprite.ErrNotFound, "conflict": sprite.ErrConflict, "forbidden": sprite.ErrForbidden, "invalid": sprite.ErrInvalid,
}

// failure is an error from another node. The zero value is none.
type failure struct{ Kind, Text string }

func failureOf(err error) (f failure) {
	if err != nil {
		f.Text = err.Error()
	}
	for name, kind := range errorKinds {
		if errors.Is(err, kind) {
			f.Kind = name
		}
	}
	return f
}

func (f failure) err() error {
	if f.Text == "" {
		return nil
	} else if kind := errorKinds[f.Kind]; kind != nil {
		return &sentence{kind, f.Text}
	}
	return unavailable("%s", f.Text)
}

type got struct {
	Sprite  description
	Failure failure
}

// loan is a sprite that its node keeps awake until the borrower answers.
type loan struct {
	ID, Agent string
	Env       []string
	Failure   failure
}

// agents are the connections that are relayed. Each lasts as long as its machine, so it keeps its identity between uses.
type agents struct {
	mu       sync.Mutex
	lent     map[string]*guest.Client // this node's, by a name of no meaning
	names    map[*guest.Client]string
	borrowed sync.Map // of func() (*guest.Client, error), by that name
}

// Get is sprite.Manager.Get, on the sprite's node.
func (r *Router) Get(ctx context.Context, ref sprite.Ref) (sprite.Info, error) {
	at, err := r.reach(ctx, Owner(ref), serviceGet)
	if err != nil {
		return sprite.Info{}, err
	}
	defer at.leave()
	var answer got
	if at.stream == nil || listen(ctx, at.stream, ref, func(g got) bool { answer = g; return false }) != nil {
		return r.Sprites.Get(ctx, ref)
	}
	return answer.Sprite.info(), answer.Failure.err()
}

// Use is sprite.Manager.Use, on the sprite's node. If that is another, it relays the agent.
func (r *Router) Use(ctx context.Context, ref sprite.Ref, purpose string, use func(sprite.Computer) error) error {
	at, err := r.reach(ctx, Runner(ref), serviceUse)
	if err != nil {
		return err
	}
	return r.useAt(ctx, at, ref, purpose, use)
}

// Wake starts a sprite wherever it is placed. One whose owner is silent is taken over once that is found dead.
func (r *Router) Wake(ctx context.Context, ref sprite.Ref) error {
	at, err := r.reach(ctx, Runner(ref), serviceUse)
	if err != nil {
		return err
	}
	return r.useAt(ctx, at, ref, "wake", nil)
}

// WakeOn has that node start a sprite, and fails if another has it.
func (r *Router) WakeOn(ctx context.Context, node string, ref sprite.Ref) error {
	at, v := r.knock(ctx, node, knock{Service: serviceUse, Intent: toRun, Org: ref.Org, Name: ref.Name, Chosen: true, Insist: true})
	switch {
	case v.Admitted:
		r.owners.Add(ref, node)
		return r.useAt(ctx, at, ref, "wake", nil)
	case v.Refusal != "":
		return unavailable("node %s did not take sprite %s, because it is %s", node, ref.Name, v.Refusal)
	}
	return &sentence{sprite.ErrConflict, "sprite " + ref.Name + " is on node " + v.Owner}
}

// useAt only wakes the sprite if use is nil.
func (r *Router) useAt(ctx context.Context, at arrival, ref sprite.Ref, purpose string, use func(sprite.Computer) error) (result error) {
	defer at.leave()
	if at.stream == nil {
		return r.Sprites.Use(ctx, ref, purpose, func(c sprite.Computer) error {
			if use == nil {
				return nil
			}
			return use(c)
		})
	}
	err := listen(ctx, at.stream, purpose, func(l loan) (again bool) {
		if result = l.Failure.err(); result != nil || use == nil {
			return false
		}
		var agent *guest.Client
		if agent, result = r.borrow(at.node, l.Agent); result == nil {
			result = use(sprite.Computer{ID: l.ID, Agent: agent, Env: l.Env})
		}
		return guest.HasCode(result, guest.CodeStopping) && at.stream.sendJSON(kindMessage, "again") == nil
	})
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	} else if err != nil {
		return unavailable("lost the node that was starting sprite %s; try again", ref.Name)
	}
	return result
}

func (r *Router) offerComputers() {
	r.agents.lent, r.agents.names = map[string]*guest.Client{}, map[*guest.Client]string{}
	Offer(r, serviceGet, func(ctx context.Context, ref sprite.Ref, send func(got) error) {
		info, err := r.Sprites.Get(ctx, ref)
		_ = send(got{describe(info), failureOf(err)})
	})
	r.services.Store(serviceUse, service(r.lend))
	r.services.Store(serviceAgent, service(func(ctx context.Context, s *stream, _ knock, name []byte) {
		r.agents.mu.Lock()
		agent := r.agents.lent[string(name)]
		r.agents.mu.Unlock()
		if agent != nil {
			_ = agent.Relay(ctx, s.conn)
		}
	}))
}

func (r *Router) lend(ctx context.Context, s *stream, k knock, work []byte) {
	var purpose string
	if json.Unmarshal(work, &purpose) != nil {
		return
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	again := make(chan struct{}, 1)
	go func() {
		defer cancel()
		for s.expect(kindMessage, 0, new(string)) == nil {
			select {
			case again <- struct{}{}:
			default:
			}
		}
	}()
	err := r.Sprites.Use(ctx, k.ref(), purpose, func(c sprite.Computer) error {
		if err := s.sendJSON(kindMessage, loan{ID: c.ID, Agent: r.agents.nameOf(c.Agent), Env: c.Env}); err != nil {
			return err
		}
		select {
		case <-again:
			return guest.Errorf(guest.CodeStopping, "the sprite is shutting down")
		case <-ctx.Done():
			return nil
		}
	})
	if err != nil {
		_ = s.sendJSON(kindMessage, loan{Failure: failureOf(err)})
	}
}

func (a *agents) nameOf(agent *guest.Client) string {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.names[agent] == "" {
		name := rand.Text()
		a.names[agent], a.lent[name] = name, agent
		go func() {
			<-agent.Done()
			a.mu.Lock()
			defer a.mu.Unlock()
			delete(a.names, agent)
			delete(a.lent, name)
		}()
	}
	return a.names[agent]
}

func (r *Router) borrow(node, name string) (*guest.Client, error) {
	connect, _ := r.agents.borrowed.LoadOrStore(name, sync.OnceValues(func() (agent *guest.Client, err error) {
		at, v := r.knock(r.life, node, knock{Service: serviceAgent, Intent: toNode})
		if v.Admitted && at.stream.send(kindWork, []byte(name)) == nil {
			agent, _ = guest.Relayed(at.stream.conn)
		}
		if agent == nil {
			r.agents.borrowed.Delete(name)
			return nil, unavailable("lost the node that has the sprite; try again")
		}
		go func() {
			<-agent.Done()
			r.agents.borrowed.Delete(name)
		}()
		return agent, nil
	}))
	return connect.(func() (*guest.Client, error))()
}
