package remote

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"runtime/debug"

	"github.com/hob/hob/internal/reqlog"
)

// inProcess carries the tools' requests to the API with no connection, and so with their context, which is what
// makes a sign-in's token work.
type inProcess struct {
	api      http.Handler
	from     string // the client's HOST:PORT
	readOnly bool
	log      *slog.Logger
}

var errAborted = errors.New("the server broke off its answer")

func (p *inProcess) RoundTrip(out *http.Request) (*http.Response, error) {
	ctx, cancel := context.WithCancel(reqlog.WithID(out.Context(), reqlog.ID(out.Context()))) // so that /mcp stays the route
	r := out.Clone(ctx)
	if r.RemoteAddr = p.from; r.Body == nil {
		r.Body = http.NoBody
	} else if r.ContentLength == 0 && r.Body != http.NoBody {
		r.ContentLength = -1
	}
	if p.readOnly && r.Method != http.MethodGet {
		cancel()
		return nil, errors.Join(errors.New("this sign-in is read-only"), r.Body.Close())
	}
	body, pipe := io.Pipe()
	w := &pipedReply{header: http.Header{}, pipe: pipe, begun: make(chan *http.Response, 1)}
	context.AfterFunc(ctx, func() { pipe.CloseWithError(context.Cause(ctx)) })
	go func() {
		defer cancel()
		defer r.Body.Close()
		defer func() {
			cause := recover()
			if cause == nil {
				w.WriteHeader(http.StatusOK)
				pipe.Close()
				return
			} else if cause != http.ErrAbortHandler { //nolint:errorlint // net/http compares it so
				p.log.ErrorContext(ctx, "a request of an MCP tool panicked", "cause", cause, "stack", string(debug.Stack()))
			}
			w.WriteHeader(http.StatusInternalServerError)
			pipe.CloseWithError(errAborted)
		}()
		p.api.ServeHTTP(w, r)
	}()
	select {
	case resp := <-w.begun:
		resp.Request, resp.Body = out, cancellingBody{body, cancel}
		return resp, nil
	case <-out.Context().Done():
		return nil, context.Cause(out.Context())
	}
}

type pipedReply struct {
	header   http.Header
	pipe     *io.PipeWriter
	begun    chan *http.Response
	hasBegun bool
}

func (w *pipedReply) Header() http.Header { return w.header }

func (w *pipedReply) WriteHeader(status int) {
	if !w.hasBegun {
		w.hasBegun = true
		w.begun <- &http.Response{StatusCode: status, Header: w.header.Clone(), ContentLength: -1}
	}
}

func (w *pipedReply) Write(p []byte) (int, error) {
	w.WriteHeader(http.StatusOK)
	return w.pipe.Write(p)
}

func (w *pipedReply) Flush() { w.WriteHeader(http.StatusOK) }

// cancellingBody ends the handler when its reader leaves, as a closed connection would.
type cancellingBody struct {
	io.Reader
	cancel context.CancelFunc
}

func (b cancellingBody) Close() error {
	b.cancel()
	return nil
}
