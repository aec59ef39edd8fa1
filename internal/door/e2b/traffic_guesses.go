package e2b

import (
	"context"
	"errors"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/time/rate"

	"github.com/hob/hob/internal/catalog"
	"github.com/hob/hob/internal/sandbox"
	"github.com/hob/hob/internal/sprite"
)

const (
	guessRate  = 50 // a second, in bursts of ten seconds' worth
	maxAbsent  = 4096
	maxCold    = 4096
	absenceAge = 10 * time.Second
)

var errTooManyGuesses = errors.New("too many requests need the store")

// guesses bounds what visitors who have shown no credential can ask of the store.
type guesses struct {
	allowed *rate.Limiter
	absent  *lru.Cache[string, time.Time]
	cold    *lru.Cache[string, *rate.Limiter] // each has its own, so that a flood for one holds up no other
}

func newGuesses() *guesses {
	absent, _ := lru.New[string, time.Time](maxAbsent) // fails only for a size below one
	cold, _ := lru.New[string, *rate.Limiter](maxCold)
	return &guesses{newGuessLimit(), absent, cold}
}

func newGuessLimit() *rate.Limiter { return rate.NewLimiter(guessRate, 10*guessRate) }

func (g *guesses) find(id string, find func() (sandbox.Sandbox, error)) (box sandbox.Sandbox, err error) {
	if at, ok := g.absent.Get(id); ok && time.Since(at) < absenceAge || !catalog.IsSandboxID(id) {
		return box, sprite.ErrNotFound
	} else if !g.allowed.Allow() {
		return box, errTooManyGuesses
	}
	if box, err = find(); errors.Is(err, sprite.ErrNotFound) {
		g.absent.Add(id, time.Now())
	}
	return box, err
}

// findAgain is for a known sandbox. Each look at one that is cold reads the store.
func (g *guesses) findAgain(id string, find func() (sandbox.Sandbox, error), isActive func(sandbox.Sandbox) bool) (box sandbox.Sandbox, err error) {
	limit, wasCold := g.cold.Get(id)
	if wasCold && !limit.Allow() {
		return box, errTooManyGuesses
	}
	if box, err = find(); err == nil && isActive(box) {
		g.cold.Remove(id)
	} else if !wasCold {
		g.cold.ContainsOrAdd(id, newGuessLimit())
	}
	return box, err
}

func (d *Door) isActive(box sandbox.Sandbox) bool {
	_, active, _ := d.Network.Sprites.Peek(box.Ref())
	return active
}

func (d *Door) findForStranger(ctx context.Context, id string) (sandbox.Sandbox, error) {
	find := func() (sandbox.Sandbox, error) { return d.Sandboxes.Find(ctx, id) }
	if d.Sandboxes.Remembers(id) {
		return d.Network.guesses.findAgain(id, find, d.isActive)
	}
	return d.Network.guesses.find(id, find)
}
