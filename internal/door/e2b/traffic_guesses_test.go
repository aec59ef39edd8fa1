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
