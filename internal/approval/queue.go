package approval

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/time/rate"

	"github.com/hob/hob/internal/policy"
)

const (
	// MaxBody is how much of a body a person is shown.
	MaxBody = 8 << 10
	// maxTarget bounds a path and query together. A longer one is denied, since nobody should allow what was cut.
	maxTarget = 8 << 10

	maxPerSprite = 8
	maxPerHost   = 512
	// A sprite may ask askBurst times at once, and then once every askInterval.
	askBurst    = 20
	askInterval = 6 * time.Second
	maxAskers   = 4096
	maxSettled  = 1024
)

var (
	// ErrNotFound means that this host has no such request, or has forgotten it.
	ErrNotFound = errors.New("there is no such approval")
	// ErrSettled means that a request has had its one answer.
	ErrSettled = errors.New("too late")
	// ErrInvalid means that a setting breaks a rule, which the error states.
	ErrInvalid = errors.New("invalid")
)

// State is how far a request has got. Only Pending ever changes.
type State string

// The states of a request.
const (
	Pending   State = "pending"
	Allowed   State = "allowed"
	Denied    State = "denied"
	Expired   State = "expired"
	Withdrawn State = "withdrawn"
)

// Approval is a request and what has become of it.
type Approval struct {
	Request
	ID                            string
	State                         State
	AskedAt, ExpiresAt, SettledAt time.Time
	AnsweredBy                    string // a token's id
}

// Options are a queue's parts. Each may be nil.
type Options struct {
	// Timeout is how long an organization's requests wait.
	Timeout func(org string) time.Duration
	// Founded is when an organization was made. What was asked before was asked in another of that name. It must not block.
	Founded func(org string) time.Time
	// Notify is told of each new request and each outcome, in order. It must not block.
	Notify func(Approval)
	Log    *slog.Logger
}

// Queue holds the requests that wait on one host. It is safe for concurrent use.
type Queue struct {
	opts Options

	mu      sync.Mutex
	waiting []*waiter // oldest first
	settled *lru.Cache[string, Approval]
	askers  *lru.Cache[string, *rate.Limiter] // by sprite id
	watches map[*Watch]struct{}
}

type waiter struct {
	Approval
	done chan struct{}
}

// NewQueue returns an empty queue.
func NewQueue(opts Options) *Queue {
	opts.Log = cmp.Or(opts.Log, slog.New(slog.DiscardHandler))
	q := &Queue{opts: opts, watches: map[*Watch]struct{}{}}
	q.settled, _ = lru.New[string, Approval](maxSettled) // fails only for a size below one
	q.askers, _ = lru.New[string, *rate.Limiter](maxAskers)
	return q
}

// Waiting counts the pending requests of every organization.
func (q *Queue) Waiting() int {
	q.mu.Lock()
	defer q.mu.Unlock()
	return len(q.waiting)
}

// Ask implements Asker.
func (q *Queue) Ask(ctx context.Context, request Request) policy.Verdict {
	if ctx.Err() != nil {
		return policy.Verdict{Why: "the caller left before anyone was asked"}
	}
	timeout := DefaultTimeout
	if q.opts.Timeout != nil {
		timeout = q.opts.Timeout(request.Sprite.Org)
	}
	w, err := q.admit(request, timeout)
	if err != nil {
		return policy.Verdict{Why: "it needs a person's approval, and " + err.Error()}
	}
	silence := time.NewTimer(timeout)
	defer silence.Stop()
	unanswered := Expired
	select {
	case <-w.done:
	case <-silence.C:
	case <-ctx.Done():
		unanswered = Withdrawn
	}

	q.mu.Lock()
	defer q.mu.Unlock()
	if w.State == Pending {
		q.settleLocked(w, unanswered, "")
	}
	switch w.State {
	case Allowed:
		return policy.Verdict{Allow: true, Why: "a person allowed it (approval " + w.ID + ")"}
	case Denied:
		return policy.Verdict{Why: "a person denied it (approval " + w.ID + ")"}
	case Expired:
		return policy.Verdict{Why: fmt.Sprintf("nobody allowed it within %v (approval %s); ask the sprite's owner to watch `hob approvals`, and try again", timeout, w.ID)}
	}
	return policy.Verdict{Why: "the caller left before anyone answered (approval " + w.ID + ")"}
}

func (q *Queue) admit(request Request, timeout time.Duration) (*waiter, error) {
	if len(request.Method)+len(request.Path)+len(request.Query) > maxTarget {
		return nil, fmt.Errorf("its path and query are over the %d KiB that a person is shown", maxTarget>>10)
	}
	request.BodyIsCut = request.BodyIsCut || len(request.Body) > MaxBody
	request.Body = slices.Clone(request.Body[:min(len(request.Body), MaxBody)])

	q.mu.Lock()
	defer q.mu.Unlock()
	own := 0
	for _, w := range q.waiting {
		if w.Sprite.ID == request.Sprite.ID {
			own++
		}
	}
	asks, known := q.askers.Get(request.Sprite.ID)
	if !known {
		asks = rate.NewLimiter(rate.Every(askInterval), askBurst)
		q.askers.Add(request.Sprite.ID, asks)
	}
	switch {
	case own >= maxPerSprite:
		return nil, fmt.Errorf("%d requests of this sprite are waiting already; try again when one is answered", maxPerSprite)
	case len(q.waiting) >= maxPerHost:
		return nil, errors.New("too many requests are waiting already; try again later")
	case !asks.Allow():
		return nil, fmt.Errorf("this sprite has asked too often; try again in %v", askInterval)
	}
	now := time.Now()
	w := &waiter{done: make(chan struct{}), Approval: Approval{
		Request: request, ID: strings.ToLower(rand.Text()[:10]), State: Pending, AskedAt: now, ExpiresAt: now.Add(timeout),
	}}
	q.waiting = append(q.waiting, w)
	q.announceLocked(w.Approval)
	return w, nil
}

func (q *Queue) settleLocked(w *waiter, outcome State, by string) {
	w.State, w.SettledAt, w.AnsweredBy = outcome, time.Now(), by
	q.waiting = slices.DeleteFunc(q.waiting, func(other *waiter) bool { return other == w })
	q.settled.Add(w.ID, w.Approval)
	close(w.done)
	q.announceLocked(w.Approval)
}

// Answer allows or denies a request, on behalf of the token with the id by.
func (q *Queue) Answer(org, id string, allow bool, by string) (Approval, error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	found, w, err := q.findLocked(org, id)
	if err != nil {
		return found, err
	} else if w == nil {
		return found, fmt.Errorf("%w: approval %s is already %s, and a request is answered once; the sprite can send it again", ErrSettled, found.ID, found.State)
	}
	outcome := Denied
	if allow {
		outcome = Allowed
	}
	q.settleLocked(w, outcome, by)
	return w.Approval, nil
}

// Get returns a request that waits, or one of those that were settled last.
func (q *Queue) Get(org, id string) (Approval, error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	found, _, err := q.findLocked(org, id)
	return found, err
}

func (q *Queue) findLocked(org, id string) (Approval, *waiter, error) {
	id = strings.ToLower(id)
	for _, w := range q.waiting {
		if w.ID == id && w.Sprite.Org == org {
			return w.Approval, w, nil
		}
	}
	if settled, ok := q.settled.Peek(id); ok && q.isOf(org, settled) {
		return settled, nil, nil
	}
	return Approval{}, nil, fmt.Errorf("%w as %.40q on this host; see `hob approvals`", ErrNotFound, id)
}

func (q *Queue) isOf(org string, a Approval) bool {
	return a.Sprite.Org == org && (q.opts.Founded == nil || !a.AskedAt.Before(q.opts.Founded(org)))
}

// List returns an organization's waiting requests, oldest first, and with all those settled last as well.
func (q *Queue) List(org string, all bool) []Approval {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.listLocked(org, all)
}

func (q *Queue) listLocked(org string, all bool) (list []Approval) {
	if all {
		list = q.settled.Values()
	}
	for _, w := range q.waiting {
		list = append(list, w.Approval)
	}
	list = slices.DeleteFunc(list, func(a Approval) bool { return !q.isOf(org, a) })
	slices.SortStableFunc(list, func(a, b Approval) int { return a.AskedAt.Compare(b.AskedAt) })
	return list
}
