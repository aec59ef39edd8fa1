package build

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/klauspost/compress/zstd"

	"github.com/hob/hob/internal/auth"
	"github.com/hob/hob/internal/build/plan"
	"github.com/hob/hob/internal/copyset"
	"github.com/hob/hob/internal/images"
	"github.com/hob/hob/internal/policy"
)

// tarOf reads "name", "name=content", "folder/" and "link->target".
func tarOf(change func(*tar.Header), entries ...string) []byte {
	var buf bytes.Buffer
	out := tar.NewWriter(&buf)
	for _, entry := range entries {
		name, content, _ := strings.Cut(entry, "=")
		header := &tar.Header{Typeflag: tar.TypeReg, Name: name, Mode: 0o644, Size: int64(len(content))}
		if from, to, ok := strings.Cut(name, "->"); ok {
			header.Typeflag, header.Name, header.Linkname = tar.TypeSymlink, from, to
		} else if strings.HasSuffix(name, "/") {
			header.Typeflag = tar.TypeDir
		}
		if change != nil {
			change(header)
		}
		_ = out.WriteHeader(header)
		_, _ = io.WriteString(out, content)
	}
	_ = out.Close()
	return buf.Bytes()
}

func contextOf(t *testing.T, upload []byte) *Context {
	t.Helper()
	dir := t.TempDir()
	c, err := ReadContext(dir, bytes.NewReader(upload))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = c.Close() })
	if left, _ := os.ReadDir(dir); len(left) > 0 {
		t.Errorf("the host has %v", left)
	}
	return c
}

func copied(c *Context, r copyset.Request) (string, error) {
	var buf bytes.Buffer
	sources, err := r.Find(c)
	if err == nil {
		err = r.WriteTar(&buf, c, sources)
	}
	var files []string
	for in := tar.NewReader(&buf); err == nil; {
		header, end := in.Next()
		if end != nil {
			break
		}
		content, _ := io.ReadAll(in)
		files = append(files, strings.TrimSuffix(header.Name+"="+string(content)+header.Linkname, "="))
	}
	return strings.Join(files, " "), err
}

func TestWhatACopyTakes(t *testing.T) {
	c := contextOf(t, tarOf(nil, "./a=1", "b.txt=2", "d/e/f.txt=3", "d/g=4", "d/up->../a", "etc/passwd=ours", "out->/etc/passwd", "far->../../../etc", "loop->loop"))
	for _, test := range []struct {
		sources string
		request copyset.Request
		want    string
	}{
		{"a", copyset.Request{Dest: "/x"}, "/x=1"},
		{"a", copyset.Request{Dest: "/x/"}, "/x/a=1"},
		{"../../a", copyset.Request{Dest: "/x", DestIsFolder: true}, "/x/a=1"},
		{"d", copyset.Request{Dest: "/x"}, "/x /x/e /x/e/f.txt=3 /x/g=4 /x/up=../a"},
		{"d/e", copyset.Request{Dest: "/x", DestIsFolder: true}, "/x/f.txt=3"},
		{"d/up", copyset.Request{Dest: "/x/"}, "/x/up=1"},
		{"*.txt none* d/*/*.txt", copyset.Request{Dest: "/x"}, "/x/b.txt=2 /x/f.txt=3"},
		{"out far/passwd", copyset.Request{Dest: "/"}, "/out=ours /passwd=ours"},
		{"d", copyset.Request{Dest: "/x", Exclude: []string{"e", "up"}}, "/x /x/g=4"},
		{"**/*.txt", copyset.Request{Dest: "/x", Parents: true}, "/x/b.txt=2 /x/d/e/f.txt=3"},
		{"d/./e/f.txt", copyset.Request{Dest: "/x", Parents: true}, "/x/e/f.txt=3"},
		{"a/b", copyset.Request{}, `there is no "a/b"`},
		{"loop", copyset.Request{}, `"/loop" leads through more than 40 links`},
		{"a[", copyset.Request{}, `"a[" is not a valid pattern; write [[] for a bracket`},
	} {
		test.request.Sources = strings.Fields(test.sources)
		got, err := copied(c, test.request)
		if err != nil {
			got = err.Error()
		}
		if got != test.want {
			t.Errorf("%+v:\n got %s\nwant %s", test.request, got, test.want)
		}
	}
}

func TestASmallContextCannotMakeAHugeCopy(t *testing.T) {
	var links []string
	for i := range 200 {
		links = append(links, fmt.Sprint(i, "->."))
	}
	request := copyset.Request{Sources: []string{"*/*"}, Dest: strings.Repeat("/a", 2000), Parents: true}
	if found, err := request.Find(contextOf(t, tarOf(nil, links...))); err == nil || !strings.Contains(err.Error(), "128 MiB of names") {
		t.Errorf("%d sources: %v", len(found), err)
	}
}

func TestASearchEndsWithItsBuild(t *testing.T) {
	c := contextOf(t, tarOf(nil, "d/a", "d/b"))
	c.stopped = func() error { return context.Canceled }
	if err := c.fingerprint(io.Discard, plan.Copy{Request: copyset.Request{Sources: []string{"d"}}}); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestAContextLeavesRoomOnTheHost(t *testing.T) {
	c := contextOf(t, nil)
	if err := c.checkRoom(1 << 60); !errors.Is(err, images.ErrUnavailable) || !strings.Contains(err.Error(), "free some space") {
		t.Errorf("got %v", err)
	}
}

func TestAnArchiveIsCutAtItsLimit(t *testing.T) {
	for size, want := range map[int]error{100: nil, 101: errBomb} {
		if _, err := io.ReadAll(&bounded{bytes.NewReader(make([]byte, size)), 100, errBomb}); !errors.Is(err, want) {
			t.Errorf("%d bytes: %v", size, err)
		}
	}
}

func TestOutputIsLeftOutBeyondItsLimit(t *testing.T) {
	var passed, warnings int
	j := &job{progress: func(event images.Event) {
		if event.Kind == images.Warning {
			warnings++
		} else {
			passed += len(event.Text)
		}
	}}
	line := strings.Repeat("x", maxLine)
	for range 2 * maxLog / maxLine {
		j.log(line)
	}
	if passed > maxLog || passed < maxLog*9/10 || warnings != 1 {
		t.Errorf("%d bytes and %d warnings", passed, warnings)
	}
}

func TestBadContexts(t *testing.T) {
	whole := tarOf(nil, "a="+strings.Repeat("x", 2000))
	var many bytes.Buffer
	for i := range 9000 {
		one := tarOf(nil, fmt.Sprint(strings.Repeat("n", 4000), i))
		many.Write(one[:len(one)-1024])
	}
	for message, upload := range map[string][]byte{
		`no ".."`:            tarOf(nil, "a/../../b"),
		"at most 4095 bytes": tarOf(nil, strings.Repeat("a/", 3000)),
		"both a folder":      tarOf(nil, "a->/etc", "a/passwd"),
		"no earlier file":    tarOf(func(h *tar.Header) { h.Typeflag = tar.TypeLink }, "a->/etc/passwd"),
		"unexpected EOF":     whole[:1000],
		"invalid checksum":   append(gzipped(whole)[:len(gzipped(whole))-8], "damaged!"...),
		"at most 2 GiB":      tarOf(func(h *tar.Header) { h.Size = 3 << 30 }, "a"),
		"200000 files":       many.Bytes(),
	} {
		_, err := ReadContext(t.TempDir(), bytes.NewReader(upload))
		if _, ours := errors.AsType[*plan.Error](err); !ours || !strings.Contains(err.Error(), message) {
			t.Errorf("got %.200v, want %q", err, message)
		}
	}
}

func gzipped(data []byte) []byte {
	var buf bytes.Buffer
	out := gzip.NewWriter(&buf)
	_, _ = out.Write(data)
	_ = out.Close()
	return buf.Bytes()
}

func TestArchivesAreKnownByContent(t *testing.T) {
	inner := tarOf(nil, "a=1")
	bzipped, _ := hex.DecodeString("425a68393141592653592fb8f0cd00006c7b80c8800010400045800000e0001e00000820005431400687a8229aa191a641f66f050ad9113ad62e725ac825051883284cc498ba89d1211ee36ec4903e2ee48a70a1205f71e19a") // one empty file
	c := contextOf(t, gzipped(tarOf(nil, "bzip2="+string(bzipped), "zstd="+string(zstd.EncodeTo(nil, inner)), "plain="+string(inner),
		"packed="+string(gzipped(inner)), "text.tar.gz="+string(gzipped([]byte("text"))), "empty.tar")))
	for name, want := range map[string]bool{"/bzip2": true, "/zstd": true, "/plain": true, "/packed": true, "/text.tar.gz": false, "/empty.tar": false} {
		if c.isArchive(name) != want {
			t.Errorf("%s is an archive: want %t", name, want)
		}
	}
}

func TestDigestChangesWithWhatTheStepWouldDo(t *testing.T) {
	files := []string{"src/a=1", "src/l->a", "one=1", "other=1"}
	digest := func(instruction string, upload []byte) string {
		d, err := plan.Parse("FROM scratch\n" + instruction)
		if err != nil {
			t.Fatal(err)
		}
		p, err := d.Plan(plan.Options{})
		if err != nil {
			t.Fatal(err)
		}
		steps := p.Stages[0].Steps
		sum, err := digestOf(steps[len(steps)-1], contextOf(t, upload))
		if err != nil {
			t.Fatal(err)
		}
		return sum
	}
	usual, seen := tarOf(nil, files...), map[string]string{}
	differs := func(what, sum string) {
		if earlier, ok := seen[sum]; ok {
			t.Errorf("%s has the digest of %s", what, earlier)
		}
		seen[sum] = what
	}
	for _, instruction := range []string{
		"COPY src /x", "ADD src /x", "COPY src /y", "COPY --chown=1 src /x", "COPY --chmod=600 src /x", "COPY --parents src /x", "COPY --from=scratch src /x",
		"COPY one /x", "COPY one /x/", "COPY <<A /x\n1\nA", "COPY <<A /x\n2\nA", "WORKDIR /x", "USER a\nWORKDIR /x",
		"RUN a", "RUN b", "ENV A=1\nRUN a", "ARG A=2\nRUN a", "USER a\nRUN a", "WORKDIR /x\nRUN a", "RUN --network=none a",
		"RUN --mount=target=/m a", "RUN --mount=target=/m,rw a", "RUN --mount=type=cache,target=/m a", "RUN <<A\n#!1\nA", "RUN <<A\n#!2\nA",
	} {
		differs(instruction, digest(instruction, usual))
	}
	for what, upload := range map[string][]byte{
		"content": tarOf(nil, "src/a=2", "src/l->a"), "name": tarOf(nil, "src/b=1", "src/l->a"), "link": tarOf(nil, "src/a=1", "src/l->b"),
		"folder": tarOf(nil, append(files, "src/new/")...), "mode": tarOf(func(h *tar.Header) { h.Mode = 0o755 }, files...),
	} {
		differs("another "+what, digest("COPY src /x", upload))
		differs("another mounted "+what, digest("RUN --mount=target=/m a", upload))
	}
	differs("one match", digest("COPY o* /x", tarOf(nil, "one=1")))
	differs("another match", digest("COPY o* /x", tarOf(nil, "other=1")))

	same := tarOf(func(h *tar.Header) { h.ModTime, h.Uid = time.Now(), 5 }, "other=2", "src/l->a", "src/a=1")
	if digest("# note\ncopy  src  /x", same) != digest("COPY src /x", usual) {
		t.Error("times, owners, order, spelling or other files changed the digest")
	}
}

func TestOutputIsSplitIntoLines(t *testing.T) {
	synctest.Test(t, splitOutput)
}

func splitOutput(t *testing.T) {
	var lines []string
	splitter := lineSplitter{emit: func(line string) { lines = append(lines, line) }}
	long := "x" + strings.Repeat("é", maxLine/2)
	for _, piece := range []string{"a", "b\r", "\n\n1%\r2%\r\n", long + "é"} {
		splitter.add([]byte(piece))
	}
	time.Sleep(redrawInterval)
	splitter.add([]byte("\r3%\r4%\r"))
	splitter.flush()
	if got := strings.Join(lines, "|"); got != "ab||2%|"+long+"|é|4%" {
		t.Errorf("got %q", got)
	}
}

func FuzzContext(f *testing.F) {
	f.Add(tarOf(nil, "a=1", "d/", "d/l->../a", "up->/"), "*/d")
	f.Fuzz(func(t *testing.T, upload []byte, source string) {
		c, err := ReadContext(t.TempDir(), bytes.NewReader(upload))
		if err != nil {
			return
		}
		defer c.Close()
		request := copyset.Request{Sources: []string{source}, Dest: "/dest/"}
		sources, _ := request.Find(c)
		_ = request.Walk(c, sources, func(_ string, file copyset.File) error {
			if !strings.HasPrefix(file.Name+"/", "/dest/") {
				t.Errorf("%q is outside the destination", file.Name)
			}
			return nil
		})
	})
}

func TestBuildsAtOnceAreBounded(t *testing.T) {
	b := New(Options{})
	var leave func()
	for i, prefix := range []string{"a", "a", "a", "", "", "b"} {
		left, err := b.awaitTurn(t.Context(), auth.Principal{Org: "org", Limits: policy.Limits{Prefix: prefix}}, false, nil)
		if refused := i == 2 || i == 5; (err != nil) != refused {
			t.Fatalf("build %d: %v", i, err)
		} else if !refused {
			leave = left
		}
	}
	leave()
	if _, err := b.awaitTurn(t.Context(), auth.Principal{Org: "org", Limits: policy.Limits{Prefix: "b"}}, false, nil); err != nil {
		t.Errorf("after one has ended: %v", err)
	}
}
