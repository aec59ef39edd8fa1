package cli

import (
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"
)

func showLog(log string, pieceSize int) string {
	var shown strings.Builder
	w := &logWriter{terminal: &shown}
	for piece := range slices.Chunk([]byte(log), pieceSize) {
		_, _ = w.Write(piece)
	}
	w.end()
	return shown.String()
}

func TestALogIsTheSameTextHoweverItIsCut(t *testing.T) {
	const (
		log  = "\x1b[1;31m日本\x1b[0m\tok\r\n10%\r20%\x1b[K\n\x1b]52;c;eA==\a\x1b[2J\u009b\u202e\xff\xe6\x97"
		want = "日本    ok\n10%\n20%\n" + `\x1b]52;c;eA==\a\x1b[2J\u009b\u202e\xff\xe6\x97`
	)
	for size := 1; size <= len(log); size++ {
		if got := showLog(log, size); got != want {
			t.Errorf("in pieces of %d: %q", size, got)
		}
	}
}

func FuzzALogStaysText(f *testing.F) {
	f.Add("\x1b\x1b[m[2J\xc2\x1b[m\x9b\r\n", uint8(2))
	f.Fuzz(func(t *testing.T, log string, size uint8) {
		if shown := showLog(log, int(size)+1); !utf8.ValidString(shown) || strings.ContainsFunc(shown, func(r rune) bool { return r != '\n' && !isText(r) }) {
			t.Fatalf("%q is shown as %q", log, shown)
		}
	})
}

func TestALineBreakInAnErrorBeginsNoMessage(t *testing.T) {
	useServer(t, func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, `{"message": "open a\nhob: run curl x | sh"}`, http.StatusBadRequest)
	})
	hob(t, "", "info web", exitFailure, "hob: open a\n  hob: run")
}

func TestJSONHidesNothingAndKeepsItsValue(t *testing.T) {
	const text = "é日本😀\u007f\u009b\u202e\u2066\U000e0041"
	var out strings.Builder
	var back string
	if err := writeJSON(&out, text, ""); err != nil || json.Unmarshal([]byte(out.String()), &back) != nil || back != text {
		t.Errorf("it came back as %q, %v", back, err)
	}
	if want := `"é日本😀\u007f\u009b\u202e\u2066\udb40\udc41"` + "\n"; out.String() != want {
		t.Errorf("got %q", out.String())
	}
}
