package envd

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"sync"
	"time"

	"github.com/hob/hob/internal/sandbox"
)

// errCutOff means that a sandbox stopped in the middle of an answer. Clients learn that only from a broken connection.
var errCutOff = errors.New("the answer was cut off")

// serveWhileRunning serves a request until its context ends with sandbox.ErrNotRunning. It then fails with that if
// nothing has been sent, and otherwise with errCutOff.
func serveWhileRunning(handler http.Handler, w http.ResponseWriter, r *http.Request) error {
	f := &fencedWriter{ResponseWriter: w, ctx: r.Context()}
	headers := w.Header().Clone()
	stop := context.AfterFunc(f.ctx, f.unblock)
	func() {
		defer f.finish()
		defer stop()
		handler.ServeHTTP(f, r)
	}()
	switch {
	case !f.fenced:
		return nil
	case f.begun:
		return errCutOff
	}
	clear(w.Header())
	maps.Copy(w.Header(), headers)
	w.Header().Set("Connection", "close") // its reads have been given a deadline
	return sandbox.ErrNotRunning
}

// fencedWriter lets nothing through once the sandbox has stopped.
type fencedWriter struct {
	http.ResponseWriter
	ctx context.Context

	mu                      sync.Mutex
	begun, fenced, finished bool
}

func (f *fencedWriter) hasStopped() bool {
	return errors.Is(context.Cause(f.ctx), sandbox.ErrNotRunning)
}

func (f *fencedWriter) admit() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.fenced = f.hasStopped()
	f.begun = f.begun || !f.fenced
	return !f.fenced
}

// unblock frees a handler that waits for its client, which would otherwise hold up the pause.
func (f *fencedWriter) unblock() {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.finished || !f.hasStopped() {
		return
	}
	f.fenced = true
	conn, past := http.NewResponseController(f.ResponseWriter), time.Unix(1, 0)
	_ = conn.SetReadDeadline(past)
	if f.begun {
		_ = conn.SetWriteDeadline(past)
	}
}

func (f *fencedWriter) finish() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.finished = true
}

func (f *fencedWriter) WriteHeader(status int) {
	if f.admit() {
		f.ResponseWriter.WriteHeader(status)
	}
}

func (f *fencedWriter) Write(p []byte) (int, error) {
	if !f.admit() {
		return 0, sandbox.ErrNotRunning
	}
	return f.ResponseWriter.Write(p)
}

func (f *fencedWriter) Flush() {
	if f.admit() {
		_ = http.NewResponseController(f.ResponseWriter).Flush()
	}
}

func (f *fencedWriter) Unwrap() http.ResponseWriter { return f.ResponseWriter }
