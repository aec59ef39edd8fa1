package route

import (
	"context"
	"slices"
	"sync"

	"github.com/hob/hob/internal/sprite"
)

const (
	serviceCensus  = "census"
	serviceChanges = "changes"
	// maxBacklog is how many changes another node may fall behind by. It then follows afresh, having missed some.
	maxBacklog = 4096
)

// description is an Info whole, whose problem has no place in JSON.
type description struct {
	Info    sprite.Info
	Problem string
}

func describe(info sprite.Info) description { return description{info, info.Problem} }

func (d description) info() sprite.Info {
	d.Info.Problem = d.Problem
	return d.Info
}

type censusQuestion struct {
	Org string
	IDs []string
	All bool // asks about every sprite that is awake
}

type census struct {
	Sprites                 []description // of those asked about
	Running, Warm           int
	RunningLimit, WarmLimit int
}

// changes passes this node's changes of status to the nodes that have watches, and counts this node's own watches.
type changes struct {
	mu        sync.Mutex
	followers map[chan sprite.Change]bool

	starting sync.Mutex
	watches  int
	stop     context.CancelFunc
}

func (r *Router) offerLists() {
	Offer(r, serviceCensus, func(_ context.Context, q censusQuestion, send func(census) error) {
		c := census{RunningLimit: r.RunningLimit, WarmLimit: r.WarmLimit}
		for _, info := range r.Sprites.Awake() {
			if info.Org != q.Org {
				continue
			}
			if info.Running {
				c.Running++
			} else {
				c.Warm++
			}
			if q.All || slices.Contains(q.IDs, info.ID) {
				c.Sprites = append(c.Sprites, describe(info))
			}
		}
		_ = send(c)
	})
	r.changes.followers = map[chan sprite.Change]bool{}
	r.Sprites.OnChange(r.changes.tell)
	Offer(r, serviceChanges, r.changes.serve)
}

// Complete adds to a page what the other nodes have in memory. The sprites of one that does not answer stay as the
// store has them, which is cold.
func (r *Router) Complete(ctx context.Context, org string, page sprite.Page) sprite.Page {
	if r == nil {
		return page
	}
	q := censusQuestion{Org: org}
	for _, info := range page.Sprites {
		q.IDs = append(q.IDs, info.ID)
	}
	for _, info := range r.takeCensus(ctx, q, &page) {
		if i := slices.Index(q.IDs, info.ID); i >= 0 {
			page.Sprites[i] = info
		}
	}
	return page
}

// AwakeElsewhere returns an organization's running and warm sprites, from the other nodes that answer, and adds them to a page's counts.
func (r *Router) AwakeElsewhere(ctx context.Context, org string, counts *sprite.Page) []sprite.Info {
	if r == nil {
		return nil
	}
	return r.takeCensus(ctx, censusQuestion{Org: org, All: true}, counts)
}

// takeCensus adds the other nodes' counts to a page's, and returns the sprites that were asked about.
func (r *Router) takeCensus(ctx context.Context, q censusQuestion, page *sprite.Page) (found []sprite.Info) {
	for _, c := range AskAll[census](ctx, r, serviceCensus, q) {
		page.Running, page.Warm, page.Cold = page.Running+c.Running, page.Warm+c.Warm, max(0, page.Cold-c.Running-c.Warm)
		if page.RunningLimit += c.RunningLimit; page.WarmLimit > 0 && c.WarmLimit > 0 {
			page.WarmLimit += c.WarmLimit
		} else {
			page.WarmLimit = 0 // which is none
		}
		for _, d := range c.Sprites {
			found = append(found, d.info())
		}
	}
	return found
}

// Watch has this node's watches told of every node's changes, until stop. All of them share one stream from each node.
func (r *Router) Watch() (stop func()) {
	if r == nil {
		return func() {}
	}
	c := &r.changes
	c.starting.Lock()
	defer c.starting.Unlock()
	if c.watches++; c.watches == 1 {
		var ctx context.Context
		ctx, c.stop = context.WithCancel(r.life)
		Follow(ctx, r, serviceChanges, struct{}{}, func(change *sprite.Change) {
			if change != nil {
				r.Sprites.Relay(*change)
			}
		})
	}
	return func() {
		c.starting.Lock()
		defer c.starting.Unlock()
		if c.watches--; c.watches == 0 {
			c.stop()
		}
	}
}

func (c *changes) tell(change sprite.Change) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for follower := range c.followers {
		select {
		case follower <- change:
		default:
			delete(c.followers, follower)
			close(follower)
		}
	}
}

func (c *changes) serve(ctx context.Context, _ struct{}, send func(*sprite.Change) error) {
	follower := make(chan sprite.Change, maxBacklog)
	c.mu.Lock()
	c.followers[follower] = true
	c.mu.Unlock()
	defer func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.followers, follower)
	}()
	for err := send(nil); err == nil; {
		select {
		case change, open := <-follower:
			if !open {
				return
			}
			err = send(&change)
		case <-ctx.Done():
			return
		}
	}
}
