package server

import (
	"runtime/debug"
	"testing"
)

func TestGarbageIsBoundedUnlessTheOperatorHasChosen(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(300))
	for chosen, want := range map[string]int{"": 50, "300": 300} {
		t.Setenv("GOGC", chosen)
		BoundGarbage()
		if got := debug.SetGCPercent(300); got != want {
			t.Errorf("with GOGC=%q the heap may grow by %d%%", chosen, got)
		}
	}
}
