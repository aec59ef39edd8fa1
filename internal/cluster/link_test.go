package cluster_test

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"

	"github.com/hob/hob/internal/cluster"
	"github.com/hob/hob/internal/cluster/clustertest"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		check(t, err)
		return value
	}
}

func eventually(t *testing.T, what string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !condition(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got the error %v, want one with %q", err, part)
		}
	}
}

func send(ctx context.Context, from *cluster.Fleet, to, service, url string, body io.Reader) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url, body)
	if err != nil {
		return nil, err
	}
	return from.Transport(to, service).RoundTrip(request)
}

func ask(t *testing.T, from *cluster.Fleet, to, service, url string, body io.Reader) (string, error) {
	reply, err := send(t.Context(), from, to, service, url, body)
	if err != nil {
		return "", err
	}
	defer reply.Body.Close()
	text, err := io.ReadAll(reply.Body)
	return string(text), err
}

func handle(f *cluster.Fleet, service string, handler http.HandlerFunc) { f.Handle(service, handler) }

func TestLink(t *testing.T) {
	t.Parallel()
	c := clustertest.New(t)
	a, b := c.Join(t, "a"), c.Join(t, "b")
	clustertest.Await(t, a, b)

	t.Run("a request arrives as it was sent", func(t *testing.T) {
		handle(b, "show", func(w http.ResponseWriter, r *http.Request) {
			fmt.Fprint(w, cluster.Caller(r.Context()), " ", r.Host, " ", r.RequestURI, " ", r.Header["Connection"])
		})
		if got := must(ask(t, a, "b", "show", "https://web.example:8443//x/../%2f?q=1", nil))(t); got != "a web.example:8443 //x/../%2f?q=1 []" {
			t.Errorf("got %q", got)
		}
	})
	t.Run("both directions flow at once", func(t *testing.T) {
		handle(b, "echo", func(w http.ResponseWriter, r *http.Request) {
			for lines := bufio.NewScanner(r.Body); http.NewResponseController(w).Flush() == nil && lines.Scan(); {
				fmt.Fprintln(w, lines.Text())
			}
		})
		body, input := io.Pipe()
		defer input.Close()
		reply, err := send(t.Context(), a, "b", "echo", "http://node/", body)
		check(t, err)
		defer reply.Body.Close()
		for lines, i := bufio.NewScanner(reply.Body), 0; i < 3; i++ {
			if fmt.Fprintln(input, i); !lines.Scan() || lines.Text() != fmt.Sprint(i) {
				t.Fatalf("line %d came back as %q: %v", i, lines.Text(), lines.Err())
			}
		}
	})
	t.Run("an answer can come before the body is read", func(t *testing.T) {
		handle(b, "refuse", func(w http.ResponseWriter, _ *http.Request) { http.Error(w, "no", http.StatusForbidden) })
		if got := must(ask(t, a, "b", "refuse", "http://node/", bytes.NewReader(make([]byte, 16<<20))))(t); got != "no\n" {
			t.Errorf("got %q", got)
		}
	})
	t.Run("giving up frees a handler that waits or writes", func(t *testing.T) {
		ended := make(chan struct{})
		handle(b, "endless", func(w http.ResponseWriter, r *http.Request) {
			for err := error(nil); err == nil; {
				_, err = w.Write(make([]byte, 1<<16))
			}
			<-r.Context().Done()
			close(ended)
		})
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		reply, err := send(ctx, a, "b", "endless", "http://node/", nil)
		check(t, err)
		defer reply.Body.Close()
		cancel()
		<-ended
	})
	t.Run("a WebSocket", func(t *testing.T) {
		handle(b, "socket", func(w http.ResponseWriter, r *http.Request) {
			if socket, err := websocket.Accept(w, r, nil); err == nil {
				kind, data, _ := socket.Read(r.Context())
				_ = socket.Write(r.Context(), kind, bytes.ToUpper(data))
				_ = socket.CloseNow()
			}
		})
		socket, _, err := websocket.Dial(t.Context(), "ws://node/", &websocket.DialOptions{HTTPClient: &http.Client{Transport: a.Transport("b", "socket")}}) //nolint:bodyclose // the socket has it
		check(t, err)
		defer func() { _ = socket.CloseNow() }()
		check(t, socket.Write(t.Context(), websocket.MessageText, []byte("hi")))
		if _, data, err := socket.Read(t.Context()); string(data) != "HI" {
			t.Errorf("got %q, %v", data, err)
		}
	})
	t.Run("a stream closes one half at a time, and loses nothing", func(t *testing.T) {
		b.HandleStream("back", func(_ context.Context, conn net.Conn) {
			data, _ := io.ReadAll(conn)
			_, _ = conn.Write(data)
		})
		conn, sent := must(a.Dial(t.Context(), "b", "back"))(t), bytes.Repeat([]byte("0123456789"), 300_000)
		defer conn.Close()
		must(conn.Write(sent))(t)
		check(t, conn.(interface{ CloseWrite() error }).CloseWrite())
		if got := must(io.ReadAll(conn))(t); !bytes.Equal(got, sent) {
			t.Errorf("%d of %d bytes came back", len(got), len(sent))
		}
	})
	t.Run("what was not served says so", func(t *testing.T) {
		for _, to := range []string{"b", "nobody"} {
			if _, err := ask(t, a, to, "absent", "http://node/", nil); !errors.Is(err, cluster.ErrUnreachable) {
				t.Errorf("%s: got %v", to, err)
			}
		}
	})
}
