package envd

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/hob/hob/internal/sandbox"
)

// The client begins a request, and then neither sends nor reads.
func TestAPauseFreesAHandlerThatWaitsForItsClient(t *testing.T) {
	for name, c := range map[string]struct {
		length int
		handle func(w http.ResponseWriter, r *http.Request, pause func())
		want   error
	}{
		"reading": {100, func(w http.ResponseWriter, r *http.Request, pause func()) {
			go pause()
			_, _ = io.Copy(io.Discard, r.Body)
			http.Error(w, "this must not be sent", http.StatusBadRequest)
		}, sandbox.ErrNotRunning},
		"writing": {0, func(w http.ResponseWriter, _ *http.Request, pause func()) {
			w.WriteHeader(http.StatusOK)
			go pause()
			_, _ = w.Write(make([]byte, 64<<20))
		}, errCutOff},
	} {
		t.Run(name, func(t *testing.T) {
			served := make(chan error)
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				ctx, cancel := context.WithCancelCause(r.Context())
				defer cancel(nil)
				served <- serveWhileRunning(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
					c.handle(w, r, func() { cancel(sandbox.ErrNotRunning) })
				}), w, r.WithContext(ctx))
			}))
			defer server.Close()
			conn, err := net.Dial("tcp", server.Listener.Addr().String())
			if err != nil {
				t.Fatal(err)
			}
			defer conn.Close()
			fmt.Fprintf(conn, "POST / HTTP/1.1\r\nHost: envd\r\nContent-Length: %d\r\n\r\n", c.length)
			if err := <-served; !errors.Is(err, c.want) {
				t.Errorf("got %v, want %v", err, c.want)
			}
		})
	}
}
