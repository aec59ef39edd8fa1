package cli

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"
	"golang.org/x/term"
)

func (a *app) withJSON(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().BoolVar(&a.asJSON, "json", false, "print JSON")
	return cmd
}

// escape makes text safe for a terminal and keeps it on one line. Much of what hob prints is chosen by a guest.
func escape(text string) string {
	var out strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		char := text[:size]
		if !isText(r) || r == utf8.RuneError {
			quoted := strconv.QuoteToASCII(char)
			char = quoted[1 : len(quoted)-1]
		}
		out.WriteString(char)
		text = text[size:]
	}
	return out.String()
}

// isText is false for what a terminal obeys or hides, such as controls and the marks that turn text around.
func isText(r rune) bool {
	joiner := r == '\u200c' || r == '\u200d' // invisible, but part of ordinary spelling in some scripts
	return joiner || unicode.IsGraphic(r)
}

// note tells the person something, on stderr.
func (a *app) note(format string, args ...any) { writeNote(a.stderr, "\n", format, args...) }

// writeNote indents every line but the first, so that a line break in a guest's text cannot begin a message of its own.
func writeNote(w io.Writer, newline, format string, args ...any) {
	var out strings.Builder
	for line := range strings.SplitSeq(fmt.Sprintf(format, args...), "\n") {
		if out.Len() > 0 && line != "" {
			out.WriteString("  ")
		}
		out.WriteString(escape(line) + newline)
	}
	fmt.Fprint(w, out.String())
}

// print writes a command's result: value with --json, and otherwise the rows in aligned columns.
func (a *app) print(value any, rows ...[]string) error {
	if a.asJSON {
		return writeJSON(a.stdout, value, "  ")
	}
	var aligned bytes.Buffer
	table := tabwriter.NewWriter(&aligned, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = escape(cell)
		}
		fmt.Fprintln(table, strings.Join(cells, "\t"))
	}
	_ = table.Flush() // a buffer does not fail
	_, err := a.stdout.Write(padding.ReplaceAll(aligned.Bytes(), nil))
	if list := reflect.ValueOf(value); list.Kind() == reflect.Slice && list.Len() == 0 && a.whenEmpty != "" {
		a.note("%s", a.whenEmpty)
	}
	return err
}

var padding = regexp.MustCompile(`(?m) +$`)

// encoding/json escapes none of these but the line and paragraph separators.
var beyondASCII = regexp.MustCompile(`[^\x00-\x7e]`)

func writeJSON(w io.Writer, value any, indent string) error {
	var buf bytes.Buffer
	encoder := json.NewEncoder(&buf)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", indent)
	if err := encoder.Encode(value); err != nil {
		return err
	}
	_, err := w.Write(beyondASCII.ReplaceAllFunc(buf.Bytes(), func(char []byte) []byte {
		r, _ := utf8.DecodeRune(char)
		if isText(r) {
			return char
		}
		var escaped []byte
		for _, unit := range utf16.AppendRune(nil, r) {
			escaped = fmt.Appendf(escaped, `\u%04x`, unit)
		}
		return escaped
	}))
	return err
}

// orEmpty keeps an empty list from printing as null.
func orEmpty[T any](list []T) []T {
	if list == nil {
		return []T{}
	}
	return list
}

func orDash(text string) string {
	if text == "" {
		return "-"
	}
	return text
}

func relativeTime(t time.Time) string {
	if t.IsZero() {
		return "-"
	}
	// It rounds down, which would show a deadline that was set to 12 hours just now as 11.
	return humanize.Time(t.Add(max(0, time.Until(t)) / 100))
}

func size(n int64) string { return humanize.IBytes(uint64(max(n, 0))) }

func count(n int64, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return humanize.Comma(n) + " " + noun
}

// terminalFd returns the descriptor of a stream that is a terminal.
func terminalFd(stream any) (int, bool) {
	file, ok := stream.(*os.File)
	if !ok {
		return 0, false
	}
	fd := int(file.Fd())
	return fd, term.IsTerminal(fd)
}

func isTerminal(stream any) bool {
	_, ok := terminalFd(stream)
	return ok
}
