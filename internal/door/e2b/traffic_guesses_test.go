package e2b

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hob/hob/internal/catalog"
	"github.com/hob/hob/internal/sandbox"
	"github.com/hob/hob/internal/sprite"
)

func TestGuessesCostTheStoreLittle(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, searches := newGuesses(), 0
		guess := func(id string) error {
			_, err := g.find(id, func() (sandbox.Sandbox, error) {
				searches++
				return sandbox.Sandbox{}, sprite.ErrNotFound
			})
			return err
		}
		killed := catalog.NewSandboxID()
		for range 2000 {
			if !errors.Is(guess(killed), sprite.ErrNotFound) || !errors.Is(guess("junk"), sprite.ErrNotFound) {
				t.Fatal("a flood changed the answer about a sandbox that has gone")
			}
			_ = guess(catalog.NewSandboxID())
		}
		if searches != 10*guessRate {
			t.Errorf("%d searches", searches)
		}
		if time.Sleep(time.Second); !errors.Is(guess(catalog.NewSandboxID()), sprite.ErrNotFound) {
			t.Error("the limit outlasted the flood")
		}
	})
}

func TestAFloodForAColdSandboxCostsTheStoreLittle(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := newGuesses()
		flood := func(id string, isActive bool) (looks int) {
			for range 2000 {
				_, _ = g.findAgain(id, func() (sandbox.Sandbox, error) {
					looks++
					return sandbox.Sandbox{}, nil
				}, func(sandbox.Sandbox) bool { return isActive })
			}
			return looks
		}
		if cold, other := flood("one", false), flood("other", true); cold != 1+10*guessRate || other != 2000 {
			t.Errorf("%d looks at the cold one, and %d at another", cold, other)
		}
		time.Sleep(time.Second)
		if looks := flood("one", true); looks != 2000 {
			t.Errorf("%d looks once it had woken", looks)
		}
	})
}
