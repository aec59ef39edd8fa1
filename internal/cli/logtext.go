package cli

import (
	"io"
	"regexp"
	"strings"
	"unicode/utf8"
)

var (
	colourCodes = regexp.MustCompile("\x1b\\[[0-9;]{0,40}[mK]")
	// unfinished is the end of a piece of a log, if the next piece decides what it is.
	unfinished = regexp.MustCompile("(?:\r|\x1b(?:\\[[0-9;]{0,40})?)$")
	logSpacing = strings.NewReplacer("\r\n", "\n", "\r", "\n", "\t", "    ")
)

// tidyLog takes out what programs commonly print, which would otherwise show as escapes. Its result is yet to be escaped.
func tidyLog(text string) string { return logSpacing.Replace(colourCodes.ReplaceAllString(text, "")) }

// logWriter shows a log on a terminal as text. A log is read by someone who may not have started the program, and
// often quotes its visitors.
type logWriter struct {
	terminal io.Writer
	held     string
}

// asLog returns the writer for a log that goes to out, and a function to call at its end. A pipe gets every byte.
func asLog(out io.Writer) (_ io.Writer, end func()) {
	if !isTerminal(out) {
		return out, func() {}
	}
	w := &logWriter{terminal: out}
	return w, w.end
}

func (w *logWriter) Write(p []byte) (int, error) {
	text := w.held + string(p)
	ready := len(text)
	for start := max(len(text)-utf8.UTFMax+1, 0); start < ready; start++ {
		if !utf8.FullRuneInString(text[start:]) {
			ready = start
		}
	}
	if at := unfinished.FindStringIndex(text); at != nil {
		ready = at[0]
	}
	w.held = text[ready:]
	return len(p), w.show(text[:ready])
}

func (w *logWriter) end() { _ = w.show(w.held) } // an earlier write has reported a terminal that is gone

func (w *logWriter) show(text string) error {
	lines := strings.Split(tidyLog(text), "\n")
	for i, line := range lines {
		lines[i] = escape(line)
	}
	_, err := io.WriteString(w.terminal, strings.Join(lines, "\n"))
	return err
}
