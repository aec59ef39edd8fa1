package guest

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/hex"
	"io"
	"net"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fxamacker/cbor/v2"
)

// exchange is one call of protocol 1: how the host makes it, and what it must learn from the recorded answer.
type exchange struct {
	call operation
	want any
}

var (
	place   = Location{Dir: "/srv", Path: "a\xff"}
	file    = Entry{Name: "a", Path: "/srv/a", Type: "symlink", Size: 5, Mode: 0o644, Modified: 1780000000000, Target: "b"}
	change  = Change{Path: "/srv/a", Dest: "/srv/b", UID: 1, GID: 2}
	changes = Changes{Files: []Change{change}, Count: 3, Bytes: 4}
	port    = Port{Port: 80, Address: "::", PID: 9}
	exit    = Exit{Code: 137, OutOfMemory: true, Lost: true, At: 3}
	session = Session{ID: 7, PID: 8, Command: "sh", Dir: "/", TTY: true, Rows: 24, Cols: 80, Detached: true, Clients: 1, Created: 1, LastActivity: 2, OutputBytes: 6, Exit: &exit}
	output  = []any{
		session, Output{Data: []byte("out")}, Output{Data: []byte("err"), Stderr: true},
		Output{Event: &SessionEvent{Port: &PortEvent{port, true}, Gap: 5}}, Output{Exit: &exit},
	}
	wake = Resume{UnixNano: 1, Seed: []byte{2}, Identity: Identity{Hostname: "web", MachineID: "0f"}}
)

func commandCall(request Request) exchange {
	return exchange{call: func(ctx context.Context, c *Client) (any, error) { return nil, c.command(ctx, request) }}
}

func plainCall[R, Reply any](method func(*Client, context.Context, R) (Reply, error), request R, want Reply) exchange {
	return exchange{func(ctx context.Context, c *Client) (any, error) { return method(c, ctx, request) }, want}
}

var exchanges = map[string]exchange{
	"Ping":     commandCall(Request{Ping: &Empty{}}),
	"Boot":     commandCall(Request{Boot: &Boot{Resume: wake, User: "sprite", Workdir: "/w", Env: []string{"A=1"}}}),
	"Quiesce":  commandCall(Request{Quiesce: &Quiesce{}}),
	"Resume":   commandCall(Request{Resume: &wake}),
	"Shutdown": commandCall(Request{Shutdown: &Shutdown{Grace: time.Second}}),
	"Stat":     plainCall((*Client).Stat, Stat{place, true}, file),
	"Mkdir":    plainCall((*Client).Mkdir, Mkdir{At: place, Mode: new(uint32(0)), AsRoot: true}, file),
	"Symlink":  plainCall((*Client).Symlink, Symlink{place, "b", true}, file),
	"Delete":   plainCall((*Client).Delete, Delete{place, true}, changes),
	"Rename":   plainCall((*Client).Rename, Rename{At: place, Dest: "b"}, change),
	"Copy":     plainCall((*Client).Copy, Copy{place, "b", true, true, true}, changes),
	"Chmod":    plainCall((*Client).Chmod, Chmod{place, 0o755, true}, changes),
	"Chown":    plainCall((*Client).Chown, Chown{place, "root", "5", true}, changes),
	"Sessions": plainCall((*Client).Sessions, true, []Session{session}),
	"Exec": {func(ctx context.Context, c *Client) (any, error) {
		a, err := c.Exec(ctx, Exec{Path: "/bin/sh", Argv: []string{"sh"}, Env: []string{"A=1"}, Dir: "/", TTY: true, Rows: 24, Cols: 80, Stdin: true, Linger: time.Second, Detach: true})
		if err == nil {
			_, _ = a.Write([]byte("in"))
			_, _ = a.Control(Control{Signal: 15, Rows: 1, Cols: 2}), a.CloseWrite()
		}
		return drainSession(a, err)
	}, output},
	"Attach": {func(ctx context.Context, c *Client) (any, error) { return drainSession(c.Attach(ctx, Attach{7, 1})) }, output},
	"Logs":   {func(ctx context.Context, c *Client) (any, error) { return drainSession(c.Logs(ctx, Logs{7, true})) }, output},
	"Kill": {func(ctx context.Context, c *Client) (any, error) {
		return drainSeries(c.Kill(ctx, Kill{7, 15, time.Second}))
	}, []any{session, KillStep{TimedOut: true}, KillStep{Exit: &exit}}},
	"Read": {func(ctx context.Context, c *Client) (any, error) {
		d, err := c.Read(ctx, Read{place, &Range{-3, -1}})
		if err != nil {
			return nil, err
		}
		defer d.Close()
		data, err := io.ReadAll(d)
		return []any{d.Extent, string(data)}, err
	}, []any{Extent{5, 2, 3, true}, "out"}},
	"Write": {func(ctx context.Context, c *Client) (any, error) {
		return c.Write(ctx, Write{At: place, Mode: new(uint32(0o600)), Parents: true, AsRoot: true}, strings.NewReader("in"))
	}, file},
	"List": {func(ctx context.Context, c *Client) (any, error) {
		path, entries, err := c.List(ctx, List{At: place, Recursive: true, Pattern: "*"})
		return []any{path, entries}, err
	}, []any{"/srv", []Entry{file}}},
	"Watch": {func(ctx context.Context, c *Client) (any, error) {
		return drainSeries(c.Watch(ctx, Watch{Dir: "/srv", Paths: []string{"a"}, Recursive: true}))
	}, []any{[]string{"/srv/a"}, FileEvent{Path: "/srv/a", Event: "create", At: 1, Size: 2, IsDir: true}}},
	"Dial": {func(ctx context.Context, c *Client) (any, error) {
		conn, err := c.Dial(ctx, Dial{"localhost", 80})
		if err != nil {
			return nil, err
		}
		defer conn.Close()
		_, _ = conn.Write([]byte("in"))
		_ = conn.CloseWrite()
		return io.ReadAll(conn)
	}, []byte("out")},
	"WatchPorts": {func(ctx context.Context, c *Client) (any, error) {
		return drainSeries(c.WatchPorts(ctx))
	}, []any{[]Port{port}, PortEvent{port, true}}},
	"refusal": {func(ctx context.Context, c *Client) (any, error) { return c.Ping(ctx), nil }, &Error{"ENOENT", "no such file", "/srv/a"}},
}

// recording is the frames of one call, from each side.
type recording struct{ host, agent [][]byte }

func readRecordings(t testing.TB) map[string]recording {
	text, err := os.ReadFile("testdata/version1.txt")
	if err != nil {
		t.Fatal(err)
	}
	all := map[string]recording{}
	for line := range strings.Lines(string(text)) {
		if fields := strings.Fields(line); len(fields) == 3 && fields[0] != "#" {
			frame, err := hex.DecodeString(fields[2])
			if err != nil {
				t.Fatal(err)
			}
			r := all[fields[0]]
			if fields[1] == "host" {
				r.host = append(r.host, frame)
			} else {
				r.agent = append(r.agent, frame)
			}
			all[fields[0]] = r
		}
	}
	return all
}

// agentOfVersion1 answers one call and returns the host's side of it. It shares no code or constant with the package,
// so that no change there can move both ends at once.
func agentOfVersion1(port net.Conn, answer []byte) (heard []byte) {
	hello := make([]byte, 32788+19)
	if _, err := io.ReadFull(port, hello); err != nil || string(hello[:32788+9]) != strings.Repeat("\x00", 32788)+"HOB-HELLO" {
		return nil
	}
	nonce := hello[32788+9:][:8]
	_, _ = port.Write(slices.Concat([]byte("HOB-AGENT"), nonce, []byte{0, 1}))
	for muxed := []byte{}; ; {
		header := make([]byte, 12)
		if _, err := io.ReadFull(port, header); err != nil || !bytes.HasPrefix(header, nonce) {
			return heard
		}
		body := make([]byte, binary.BigEndian.Uint32(header[8:])+8)
		if _, err := io.ReadFull(port, body); err != nil || !bytes.HasSuffix(body, nonce) {
			return heard
		}
		const data, window, syn, ack, fin = 0, 1, 1, 2, 4
		for muxed = append(muxed, body[:len(body)-8]...); len(muxed) >= 12; {
			kind, flags, size := muxed[1], muxed[3], 0
			if kind == data {
				size = int(binary.BigEndian.Uint32(muxed[8:]))
			}
			if len(muxed) < 12+size {
				break
			}
			if kind == window && flags == syn {
				_, _ = port.Write(slices.Concat([]byte{0, data, 0, ack}, muxed[4:8], binary.BigEndian.AppendUint32(nil, uint32(len(answer))), answer))
			} else if kind == window && flags == fin {
				return heard
			}
			heard, muxed = append(heard, muxed[12:12+size]...), muxed[12+size:]
		}
	}
}

// covers reports whether now has all that old has. It may have more, which an old agent ignores.
func covers(now, old any) bool {
	oldFields, isMap := old.(map[any]any)
	if !isMap {
		return reflect.DeepEqual(now, old)
	}
	fields, isMap := now.(map[any]any)
	for name, value := range oldFields {
		isMap = isMap && covers(fields[name], value)
	}
	return isMap
}

func meaningOf(f Frame) any {
	var message any
	if f.Kind == KindData || cbor.Unmarshal(f.Payload, &message) != nil {
		message = string(f.Payload)
	}
	return map[any]any{f.Kind: message}
}

func TestHostStillSpeaksVersion1(t *testing.T) {
	recordings := readRecordings(t)
	if len(recordings) != len(exchanges) {
		t.Fatalf("%d calls are recorded, and %d tested", len(recordings), len(exchanges))
	}
	for name, recorded := range recordings {
		t.Run(name, func(t *testing.T) {
			heard := make(chan []byte, 1)
			c := connectToPort(t, func(port net.Conn) {
				defer port.Close()
				heard <- agentOfVersion1(port, slices.Concat(recorded.agent...))
			})
			if got, err := exchanges[name].call(t.Context(), c); err != nil || !reflect.DeepEqual(got, exchanges[name].want) {
				t.Errorf("got %+v and %v, want %+v", got, err, exchanges[name].want)
			}
			sent := bytes.NewReader(<-heard)
			for _, frame := range recorded.host {
				now, err := readFrame(sent, nil)
				if old := meaningOf(Frame{Kind(frame[0]), frame[5:]}); err != nil || !covers(meaningOf(now), old) {
					t.Errorf("the host sent %v (%v), want %v", meaningOf(now), err, old)
				}
			}
		})
	}
}
