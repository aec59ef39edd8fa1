package reqlog

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"
)

const header = "Hob-Request-Id"

type witness struct {
	*Access
	log     *slog.Logger
	logged  bytes.Buffer
	answers []Answer
}

func newWitness(level slog.Level) *witness {
	w := new(witness)
	w.log = slog.New(Handler{slog.NewJSONHandler(&w.logged, &slog.HandlerOptions{Level: level})})
	w.Access = NewAccess(w.log, func(a Answer) { w.answers = append(w.answers, a) })
	return w
}

func (w *witness) lines(t *testing.T) (lines []map[string]any) {
	t.Helper()
	for text := range strings.Lines(w.logged.String()) {
		var line map[string]any
		if err := json.Unmarshal([]byte(text), &line); err != nil {
			t.Fatal(err)
		}
		lines = append(lines, line)
	}
	return lines
}

func (w *witness) ask(r *http.Request, serve http.HandlerFunc) *httptest.ResponseRecorder {
	reply := httptest.NewRecorder()
	w.Follow(serve).ServeHTTP(reply, r)
	return reply
}

func get() *http.Request { return httptest.NewRequest(http.MethodGet, "/hush?key=hush", nil) }

func FuzzOnlyAPlainIDIsKept(f *testing.F) {
	for _, id := range []string{"", "a.B_c-9", strings.Repeat("a", 64), strings.Repeat("a", 65), "a b", "a\nb", `a"b`, "é", "\xff"} {
		f.Add(id)
	}
	plain, own := regexp.MustCompile(`^[\w.-]{1,64}$`), regexp.MustCompile(`^[0-9a-f]{16}$`)
	f.Fuzz(func(t *testing.T, given string) {
		for _, name := range []string{header, "X-Request-Id"} {
			r := get()
			r.Header.Set(name, given)
			id := newWitness(slog.LevelInfo).ask(r, func(http.ResponseWriter, *http.Request) {}).Header().Get(header)
			if plain.MatchString(given) && id != given || !plain.MatchString(given) && !own.MatchString(id) {
				t.Errorf("with %s: %q, the id is %q", name, given, id)
			}
		}
	})
}

func TestEveryLineHasTheIDAndNoneASecret(t *testing.T) {
	w, r := newWitness(slog.LevelDebug), get()
	r.Method = "hush"
	r.Header.Set("Authorization", "Bearer hush")
	reply := w.ask(r, func(out http.ResponseWriter, r *http.Request) {
		Name(r.Context(), API, "GET /{name}")
		About(r.Context(), "org", "web")
		Explain(r.Context(), "hush is the client's mistake")
		inner := WithID(r.Context(), ID(r.Context()))
		Name(inner, MCP, "another")
		w.log.With("part", 1).InfoContext(inner, "working")
		clear(out.Header())
		out.WriteHeader(http.StatusNotFound)
	})
	id, lines := reply.Result().Header.Get(header), w.lines(t)
	if len(lines) != 2 || id == "" || lines[0]["request_id"] != id || strings.Contains(w.logged.String(), "hush") {
		t.Fatalf("the id is %q, and the log:\n%s", id, &w.logged)
	}
	for key, want := range map[string]any{"level": "DEBUG", "request_id": id, "door": "api", "route": "GET /{name}", "status": 404.0, "org": "org", "sprite": "web"} {
		if lines[1][key] != want {
			t.Errorf("%s is %v, not %v", key, lines[1][key], want)
		}
	}
}

func TestOnlyTheServersFailuresReachTheOrdinaryLog(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWitness(slog.LevelInfo)
		answer := func(door Door, status int) {
			w.ask(get(), func(out http.ResponseWriter, r *http.Request) {
				Name(r.Context(), door, "")
				Explain(r.Context(), "the store is away")
				out.WriteHeader(status)
			})
		}
		answer(API, http.StatusOK)
		answer(API, http.StatusUnauthorized)
		answer(URL, http.StatusInternalServerError)
		if w.logged.Len() > 0 {
			t.Fatal(w.logged.String())
		}
		for range 2 * failureBurst {
			answer(API, http.StatusServiceUnavailable)
		}
		time.Sleep(time.Second)
		answer(E2B, http.StatusServiceUnavailable)
		if lines := w.lines(t); len(lines) != failureBurst+1 || lines[0]["error"] != "the store is away" || len(w.answers) != 2*failureBurst+4 {
			t.Errorf("%d lines and %d answers: %v", len(lines), len(w.answers), lines[0])
		}
	})
}

func TestAForwardedRequestKeepsItsIDAndIsNotCountedAgain(t *testing.T) {
	w, r, reply := newWitness(slog.LevelDebug), get(), httptest.NewRecorder()
	r.Header.Set(header, "the-clients")
	w.FollowForwarded(http.NotFoundHandler()).ServeHTTP(reply, r.WithContext(WithID(r.Context(), "the-nodes")))
	if line := w.lines(t)[0]; line["request_id"] != "the-nodes" || line["forwarded"] != true || len(w.answers) > 0 {
		t.Errorf("%v, and %v", line, w.answers)
	}
}

func TestAPanicIsLoggedWithItsID(t *testing.T) {
	w := newWitness(slog.LevelDebug)
	defer func() {
		cause, _ := recover().(error)
		lines := w.lines(t)
		if !errors.Is(cause, http.ErrAbortHandler) || lines[0]["cause"] != "oops" || lines[0]["request_id"] != lines[1]["request_id"] || lines[1]["aborted"] != true {
			t.Errorf("it ended with %v, and logged %v", cause, lines)
		}
	}()
	w.ask(get(), func(http.ResponseWriter, *http.Request) { panic("oops") })
}

func TestTheWriterCanDoAllThatItCould(t *testing.T) {
	received := make(chan struct{})
	for name, c := range map[string]struct {
		serve  func(http.ResponseWriter) error
		status int
	}{
		"deadlines": {func(w http.ResponseWriter) error {
			control := http.NewResponseController(w)
			return errors.Join(control.SetReadDeadline(time.Time{}), control.SetWriteDeadline(time.Time{}), control.EnableFullDuplex())
		}, http.StatusOK},
		"flush": {func(w http.ResponseWriter) error {
			w.(http.Flusher).Flush()
			<-received
			return nil
		}, http.StatusOK},
		"copy": {func(w http.ResponseWriter) error {
			_, err := w.(io.ReaderFrom).ReadFrom(iotest.OneByteReader(strings.NewReader("text")))
			w.WriteHeader(http.StatusTeapot) // too late
			return err
		}, http.StatusOK},
		"a copy that fails": {func(w http.ResponseWriter) error {
			_, _ = w.(io.ReaderFrom).ReadFrom(iotest.ErrReader(io.ErrClosedPipe))
			w.WriteHeader(http.StatusBadGateway)
			return nil
		}, http.StatusBadGateway},
		"early hints": {func(w http.ResponseWriter) error {
			w.WriteHeader(http.StatusEarlyHints)
			w.WriteHeader(http.StatusCreated)
			return nil
		}, http.StatusCreated},
		"hijack": {func(w http.ResponseWriter) error {
			conn, _, err := w.(http.Hijacker).Hijack()
			if err != nil {
				return err
			}
			_, err = io.WriteString(conn, "HTTP/1.1 200 OK\r\n"+header+": "+w.Header().Get(header)+"\r\n\r\n")
			return errors.Join(err, conn.Close())
		}, http.StatusOK},
	} {
		counted, served := make(chan Answer, 2), make(chan error, 1)
		access := NewAccess(slog.New(slog.DiscardHandler), func(a Answer) { counted <- a })
		server := httptest.NewServer(access.Follow(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { served <- c.serve(w) })))
		resp, err := server.Client().Get(server.URL)
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		answer := <-counted
		if name == "flush" {
			close(received)
		}
		if err := errors.Join(<-served, resp.Body.Close()); err != nil || resp.StatusCode != c.status || answer.Status != c.status || resp.Header.Get(header) == "" {
			t.Errorf("%s: %v; the client got %d with %v, and %d was counted", name, err, resp.StatusCode, resp.Header, answer.Status)
		}
		server.Close()
	}
}
