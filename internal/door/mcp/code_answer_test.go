package mcp

import (
	"encoding/base64"
	"fmt"
	"slices"
	"strings"
	"testing"
)

func pictureLine(data string) string {
	return fmt.Sprintf(`{"type":"result","text":"figure","png":%q}`+"\n", base64.StdEncoding.EncodeToString([]byte(data)))
}

const pngMagic = "\x89PNG\r\n\x1a\n"

func TestAnAnswerKeepsOnlyRealImagesWithinTheLimits(t *testing.T) {
	e := newExecution()
	fmt.Fprint(e, pictureLine("<html>"), pictureLine(pngMagic+strings.Repeat("x", maxImageBytes)), strings.Repeat("x", maxCodeLine+1), "\n")
	fmt.Fprint(e, strings.Repeat(pictureLine(pngMagic), maxCodeResults))
	got := e.finish()
	if len(got.images) != maxImages || len(e.Results) != maxCodeResults || e.Results[1].Image != 0 || e.Results[2].Image != 1 || !strings.HasPrefix(e.Note, "15 ") {
		t.Errorf("%d images, results %v, note %q", len(got.images), e.Results, e.Note)
	}
}

func TestTheLargestAnswerFitsInAResult(t *testing.T) {
	e, long := newExecution(), strings.Repeat(`\"`, 100<<10)
	for _, kind := range append(slices.Repeat([]string{"result"}, 2*maxCodeResults), "stdout", "stderr", "error") {
		fmt.Fprintf(e, `{"type":%q,"text":"%s","name":"%[2]s","value":"%[2]s","traceback":"%[2]s"}`+"\n", kind, long)
	}
	if _, err := encodeResult(e.finish()); err != nil || !strings.Contains(e.Stdout, "bytes cut") {
		t.Errorf("%v, with %d bytes of stdout", err, len(e.Stdout))
	}
}

func FuzzAnAnswerIsReadAlikeInAnyPieces(f *testing.F) {
	f.Add(pictureLine(pngMagic)+`{"type":"stdout","text":"\u00e9"}`+"\n"+`{"type":"error","name":"E"}`+"\n[", 7)
	f.Fuzz(func(t *testing.T, answer string, size int) {
		whole, pieces := newExecution(), newExecution()
		fmt.Fprint(whole, answer)
		for piece := range slices.Chunk([]byte(answer), max(size, 1)) {
			_, _ = pieces.Write(piece)
		}
		if a, b := encode(whole.finish().value), encode(pieces.finish().value); string(a) != string(b) {
			t.Errorf("%s, but in pieces %s", a, b)
		}
	})
}
