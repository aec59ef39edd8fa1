// Package typed reads the files that people type, as any editor saved them, and finds the word that a mistyped one
// was meant to be. It imports nothing of hob's.
package typed

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"

	encodings "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const maxFile = 1 << 20

// ReadFile is Read for the file at path.
func ReadFile(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	return Read(path, file)
}

// Read returns up to 1 MiB as UTF-8 with plain line ends. Its errors call the source by name, and never quote it.
func Read(name string, r io.Reader) (string, error) {
	data, err := io.ReadAll(io.LimitReader(transform.NewReader(r, decoder()), maxFile+1))
	switch {
	case err != nil:
		return "", err
	case len(data) > maxFile:
		return "", fmt.Errorf("%s is over the limit of 1 MiB", name)
	case !utf8.Valid(data) || bytes.IndexByte(data, 0) >= 0:
		return "", fmt.Errorf("%s is not UTF-8 text: save it as UTF-8", name)
	}
	return lineEnds.Replace(string(data)), nil
}

var lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")

// decoder obeys a byte-order mark, which Windows editors add, and with which PowerShell writes UTF-16.
func decoder() transform.Transformer { return encodings.BOMOverride(transform.Nop) }

// Value returns the key or token that is the one line of text, besides blank ones and those that start with #.
// Any other text is only trimmed, for the caller to judge: a secret may itself start with #.
func Value(text string) string {
	var values []string
	for line := range strings.Lines(text) {
		if line = strings.TrimFunc(line, isBlank); line != "" && line[0] != '#' {
			values = append(values, line)
		}
	}
	if len(values) == 1 {
		return values[0]
	}
	return strings.TrimFunc(text, isBlank)
}

// ReadValue is Value for the file at path.
func ReadValue(path string) (string, error) {
	text, err := ReadFile(path)
	return Value(text), err
}

func isBlank(r rune) bool { return unicode.IsSpace(r) || r == '\ufeff' }

// Joining two files from Windows leaves a byte-order mark at the start of a line.
var lineBreak = regexp.MustCompile(`[ \t\x{a0}]*[\r\n]+[ \t\x{a0}\x{feff}]*`)

// PEM undoes what editors and pasting do to a file of certificates or keys.
func PEM(data []byte) []byte {
	data, _, _ = transform.Bytes(decoder(), data)
	return lineBreak.ReplaceAll(bytes.TrimSpace(data), []byte("\n"))
}

// Pasted names what a web page or a word processor has left in a line of text, counted from 1, or returns "".
// It completes "line N has …".
func Pasted(text string, number int) string {
	lines := strings.Split(text, "\n")
	switch {
	case number < 1 || number > len(lines):
	case strings.Contains(lines[number-1], "\u00a0"):
		return "a no-break space, as text copied from a web page may: type its spaces again"
	case strings.ContainsAny(lines[number-1], "“”„‘’"):
		return `curly quotes: type them again as straight quotes (")`
	}
	return ""
}
