package build

import (
	"errors"
	"testing"
	"testing/synctest"

	"github.com/hob/hob/internal/auth"
)

func TestAPatientBuildWaitsForATurnOrTheClose(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, caller, outcomes := New(Options{}), auth.Principal{Org: "org"}, make(chan error, 2)
		var leave func()
		for range maxBuilds {
			leave, _ = b.awaitTurn(t.Context(), caller, true, nil)
		}
		for range 2 {
			go func() {
				_, err := b.awaitTurn(t.Context(), caller, true, nil)
				outcomes <- err
			}()
		}
		if synctest.Wait(); len(outcomes) != 0 {
			t.Fatal("a build did not wait")
		}
		leave()
		if synctest.Wait(); len(outcomes) != 1 || <-outcomes != nil {
			t.Fatal("one turn did not admit one build")
		}
		if err := errors.Join(b.Close(), <-outcomes); !errors.Is(err, errClosing) {
			t.Errorf("after the close: %v", err)
		}
	})
}
