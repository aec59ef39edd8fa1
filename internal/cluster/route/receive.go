package route

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"runtime/debug"
	"sync"
	"sync/atomic"

	"github.com/hob/hob/internal/reqlog"
)

// serveRequest runs a forwarded request through the doors, which judge its credentials as they would any other's.
func (r *Router) serveRequest(ctx context.Context, s *stream, k knock, work []byte) {
	req, head, err := parseRequest(work)
	if err != nil {
		r.Log.Warn("another node sent a request that cannot be read", "error", err)
		return
	}
	ctx = reqlog.WithID(ctx, head.ID)
	// Without a server in its context, a ReverseProxy would pass off an answer that broke off as whole.
	ctx, cancel := context.WithCancel(context.WithValue(context.WithValue(ctx, arrivedKey{}, k.Intent), http.ServerContextKey, new(http.Server)))
	defer cancel()
	w := &remoteWriter{stream: s, header: http.Header{}, isHTTP1: head.Major == 1 && !head.InProcess}
	w.input = newInput(s, cancel)
	defer w.input.Close()
	if req.Body = http.NoBody; req.ContentLength != 0 {
		req.Body = &remoteBody{w: w}
	}
	door := r.doors.Load().Public
	if head.InProcess {
		door = r.doors.Load().InProcess
	}
	defer func() {
		cause := recover()
		if cause != nil && cause != http.ErrAbortHandler { //nolint:errorlint // net/http compares it so
			r.Log.ErrorContext(ctx, "a forwarded request panicked", "cause", cause, "stack", string(debug.Stack()))
		}
		w.finish(cause == nil)
	}()
	door.ServeHTTP(w, req.WithContext(ctx))
}

func parseRequest(work []byte) (req *http.Request, head requestHead, err error) {
	if err := headDecoding.Unmarshal(work, &head); err != nil {
		return nil, head, err
	}
	req = &http.Request{
		Method: head.Method, Host: head.Host, Header: head.Header, ContentLength: head.ContentLength, RemoteAddr: head.RemoteAddr,
		Proto: fmt.Sprintf("HTTP/%d.%d", head.Major, head.Minor), ProtoMajor: head.Major, ProtoMinor: head.Minor,
	}
	if req.Header == nil {
		req.Header = http.Header{}
	}
	if !head.InProcess {
		req.RequestURI = head.URI
	}
	if head.TLS {
		req.TLS = &tls.ConnectionState{HandshakeComplete: true}
	}
	req.URL, err = url.ParseRequestURI(head.URI)
	return req, head, err
}

// input is what the client sends: a body, or all that follows a hijack. The pipe gives it deadlines.
type input struct {
	net.Conn
	whole atomic.Bool
}

// newInput calls gone once the client has left. Like a connection, it learns of that only behind what is unread.
func newInput(s *stream, gone func()) *input {
	ours, theirs := net.Pipe()
	in := &input{Conn: ours}
	go func() {
		defer theirs.Close()
		defer gone()
		for {
			switch f, err := s.receive(); {
			case err != nil:
				return
			case f.kind == kindData:
				_, _ = theirs.Write(f.payload)
			case f.kind == kindEnd:
				in.whole.Store(true)
				_ = theirs.Close()
			}
		}
	}()
	return in
}

func (in *input) Read(p []byte) (int, error) {
	n, err := in.Conn.Read(p)
	if errors.Is(err, io.EOF) && !in.whole.Load() {
		err = io.ErrUnexpectedEOF
	}
	return n, err
}

// remoteBody is asked for at its first read, so that a client that expects 100 Continue gets it only then.
type remoteBody struct {
	w     *remoteWriter
	asked sync.Once
}

func (b *remoteBody) Read(p []byte) (int, error) {
	b.asked.Do(b.w.askForBody)
	return b.w.input.Read(p)
}

func (b *remoteBody) Close() error { return nil }
