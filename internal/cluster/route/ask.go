package route

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	// askLimit is how long a question to every node waits for the slowest.
	askLimit    = 3 * time.Second
	maxAsking   = 64
	followEvery = time.Second // between looks for nodes that are not followed yet
)

// Offer lets other nodes ask a question, or follow events, by that name. The context ends when the asker leaves.
func Offer[Question, Answer any](r *Router, name string, serve func(ctx context.Context, q Question, send func(Answer) error)) {
	if r == nil {
		return
	}
	r.services.Store(name, service(func(ctx context.Context, s *stream, _ knock, work []byte) {
		var q Question
		if json.Unmarshal(work, &q) != nil {
			return
		}
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		go func() {
			_, _ = s.receive()
			cancel()
		}()
		serve(ctx, q, func(a Answer) error { return s.sendJSON(kindMessage, a) })
	}))
}

// listen sends work, and gives hear each answer until that reports false.
func listen[Answer any](ctx context.Context, s *stream, q any, hear func(Answer) bool) error {
	defer context.AfterFunc(ctx, s.close)()
	if err := s.sendJSON(kindWork, q); err != nil {
		return err
	}
	for {
		var a Answer
		if err := s.expect(kindMessage, 0, &a); err != nil || !hear(a) {
			return err
		}
	}
}

func listenAt[Answer any](ctx context.Context, r *Router, node, name string, q any, hear func(Answer) bool) error {
	at, v := r.knock(ctx, node, knock{Service: name, Intent: toNode})
	if !v.Admitted {
		return errors.New("the node does not answer")
	}
	defer at.leave()
	return listen(ctx, at.stream, q, hear)
}

// others are the nodes worth asking.
func (r *Router) others() []Node {
	return slices.DeleteFunc(r.Nodes(), func(n Node) bool { return n.ID == r.Self || n.Silent })
}

// AskAll returns the first answer of each other node that gives one, by its id.
func AskAll[Answer any](ctx context.Context, r *Router, name string, q any) map[string]Answer {
	if r == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, askLimit)
	defer cancel()
	var mu sync.Mutex
	var asking errgroup.Group
	asking.SetLimit(maxAsking)
	answers := map[string]Answer{}
	for _, n := range r.others() {
		asking.Go(func() error {
			return listenAt(ctx, r, n.ID, name, q, func(a Answer) bool {
				mu.Lock()
				defer mu.Unlock()
				answers[n.ID] = a
				return false
			})
		})
	}
	_ = asking.Wait()
	return answers
}

// Follow gives hear the events of every other node, those that join later too, until ctx ends. Each node must begin
// with one at once. Follow returns when hear has had these, and may call it from several goroutines.
func Follow[Event any](ctx context.Context, r *Router, name string, q any, hear func(Event)) {
	if r == nil {
		return
	}
	var followed sync.Map
	followNew := func() {
		var begun sync.WaitGroup
		for _, n := range r.others() {
			if _, had := followed.LoadOrStore(n.ID, true); had {
				continue
			}
			begun.Add(1)
			go func() {
				defer followed.Delete(n.ID)
				began := sync.OnceFunc(begun.Done)
				defer began()
				defer time.AfterFunc(askLimit, began).Stop()
				_ = listenAt(ctx, r, n.ID, name, q, func(e Event) bool { hear(e); began(); return true })
			}()
		}
		begun.Wait()
	}
	followNew()
	go func() {
		for pause(ctx, followEvery); ctx.Err() == nil && r.life.Err() == nil; pause(ctx, followEvery) {
			followNew()
		}
	}()
}

// Tell sends a question to one node and waits for its answer. It does nothing if that node is this one.
func Tell(ctx context.Context, r *Router, to To, name string, q any) error {
	if r == nil {
		return nil
	}
	at, err := r.reach(ctx, to, name)
	if err != nil {
		return err
	}
	defer at.leave()
	if at.stream == nil {
		return nil
	}
	return listen(ctx, at.stream, q, func(any) bool { return false })
}
