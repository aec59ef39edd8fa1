package cli

import (
	"slices"
	"strings"
	"testing"
)

func TestOnlyOldQueriesAreTakenOut(t *testing.T) {
	const queries = "\x1b[c\x1b[>0c\x1b[6n\x1b[?6n\x1b[?2026$p\x1b[>q\x1b[?u\x1b[14t\x1b[14;2t\x1b]11;?\a\x1b]4;1;?\x1b\\\x1b]52;c;?\a\x1bP+q544e\x1b\\\x1bP$qm\x1b\\"
	const drawing = "\x1b[1;31mred\x1b[0m\x1b[2J\x1b[?1049h\x1b[22;0t\x1b[2 q\x1b[u\x1b]0;why;?!\a\xff6n\r\n"
	old, live := drawing+queries+drawing, "\x1b[6nnew"
	for size := 1; size <= len(old+live); size++ {
		var shown strings.Builder
		replayed := make(chan int, 1)
		replayed <- len(old)
		filter := &replayFilter{terminal: &shown, size: replayed}
		for piece := range slices.Chunk([]byte(old+live), size) {
			if n, err := filter.Write(piece); n != len(piece) || err != nil {
				t.Fatalf("wrote %d of %d bytes: %v", n, len(piece), err)
			}
		}
		if shown.String() != drawing+drawing+live {
			t.Fatalf("in pieces of %d: %q", size, &shown)
		}
	}
}
