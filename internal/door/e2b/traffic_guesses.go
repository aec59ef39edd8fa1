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
	absenceAge = 10 * time.Second
)

var errTooManyGuesses = errors.New("too many unknown ids are being asked for")

// guesses bounds what visitors who have shown no credential can ask of the store.
type guesses struct {
	allowed *rate.Limiter
	absent  *lru.Cache[string, time.Time]
}

func newGuesses() *guesses {
	absent, _ := lru.New[string, time.Time](maxAbsent) // fails only for a size below one
	return &guesses{rate.NewLimiter(guessRate, 10*guessRate), absent}
}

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

func (d *Door) findForStranger(ctx context.Context, id string) (sandbox.Sandbox, error) {
	find := func() (sandbox.Sandbox, error) { return d.Sandboxes.Find(ctx, id) }
	if d.Sandboxes.Remembers(id) {
		return find()
	}
	return d.Network.guesses.find(id, find)
}
