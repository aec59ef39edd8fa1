package cli

import (
	"io"
	"regexp"
)

const maxReplay = 1 << 20 // held at once, whatever a server claims

// terminalQuery matches the sequences that a terminal answers as if by typing: for its kind, state, modes, keyboard,
// size, colours, clipboard and settings.
var terminalQuery = regexp.MustCompile(`\x1b\[(?:[>=]?0?c|\??[0-9;]*(?:n|\$p)|>0?q|\?u|(?:1[13-689]|2[01])(?:;[0-9]+)?t)` +
	`|\x1b\][0-9][0-9a-z;?]*;\?(?:\x07|\x1b\\)|\x1bP[$+]q[ -~]*\x1b\\`)

// replayFilter takes the queries out of what a command printed before this client came. An answer to one would be
// typed into whatever reads the terminal now.
type replayFilter struct {
	terminal io.Writer
	size     <-chan int // of the replay, which is known only once the client has attached
	left     int
	held     []byte
}

func (f *replayFilter) Write(p []byte) (int, error) {
	if f.size != nil {
		f.left, f.size = min(<-f.size, maxReplay), nil
	}
	if f.left <= 0 {
		return f.terminal.Write(p)
	}
	old := min(f.left, len(p))
	if f.held, f.left = append(f.held, p[:old]...), f.left-old; f.left > 0 {
		return len(p), nil
	}
	_, err := f.terminal.Write(append(terminalQuery.ReplaceAll(f.held, nil), p[old:]...))
	f.held = nil
	return len(p), err
}
