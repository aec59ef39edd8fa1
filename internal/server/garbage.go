package server

import (
	"os"
	"runtime/debug"
)

// BoundGarbage lets the heap grow by a half between Go's collections, unless GOGC says otherwise. Most of a busy
// server's heap is buffers, which cost nothing to scan, and what it does not take is left for sprites.
func BoundGarbage() {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(50)
	}
}
