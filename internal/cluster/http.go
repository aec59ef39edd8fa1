package cluster

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"time"
)

const (
	// maxHeaderBytes is above what the public listener takes, so that any request can be passed on.
	maxHeaderBytes = 16 << 20
	// lingerLimit lets a caller that is still sending read its answer, before its writes fail.
	lingerLimit = time.Second
)

// Handle serves the requests that other nodes send through Transport under a name. Each arrives with its Host, path and query
// as they were sent. The handler can write while it reads, and hijack.
func (f *Fleet) Handle(service string, handler http.Handler) {
	arrivals := &streamListener{ctx: f.ctx, streams: make(chan net.Conn)}
	server := &http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			_ = http.NewResponseController(w).EnableFullDuplex()
			if r.Header.Get("Connection") == "close" {
				r.Header.Del("Connection") // Transport's own
			}
			handler.ServeHTTP(w, r)
		}),
		ConnContext: func(ctx context.Context, conn net.Conn) context.Context {
			return valuesOf{conn.(servedStream).ctx, ctx}
		},
		MaxHeaderBytes: maxHeaderBytes, DisableGeneralOptionsHandler: true, ErrorLog: slog.NewLogLogger(f.log.Handler(), slog.LevelWarn),
	}
	f.spawn(func() { _ = server.Serve(arrivals) })
	f.offer(service, func(s *stream) {
		select {
		case arrivals.streams <- servedStream{s}:
		case <-s.ctx.Done():
		}
	})
}

// Transport sends requests to a service on a node, whatever their URLs' hosts and schemes. Each has a stream of its own on the one
// connection to that node, so a Transport holds nothing and need not be kept.
func (f *Fleet) Transport(id, service string) http.RoundTripper {
	dial := func(ctx context.Context, _, _ string) (net.Conn, error) { return f.Dial(ctx, id, service) }
	return &http.Transport{
		DialContext: dial, DialTLSContext: dial, DisableKeepAlives: true, DisableCompression: true,
		MaxResponseHeaderBytes: maxHeaderBytes, WriteBufferSize: 16 << 10, ReadBufferSize: 16 << 10,
	}
}

// valuesOf is a link's context, with the values that http.Server gives its handlers too.
type valuesOf struct {
	context.Context
	also context.Context
}

func (v valuesOf) Value(key any) any {
	if value := v.Context.Value(key); value != nil {
		return value
	}
	return v.also.Value(key)
}

type servedStream struct{ *stream }

func (s servedStream) Close() error {
	_ = s.SetReadDeadline(time.Now())
	time.AfterFunc(lingerLimit, func() { _ = s.Reset() })
	return s.CloseWrite()
}

type streamListener struct {
	ctx     context.Context
	streams chan net.Conn
}

func (l *streamListener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.streams:
		return conn, nil
	case <-l.ctx.Done():
		return nil, net.ErrClosed
	}
}

func (l *streamListener) Close() error   { return nil }
func (l *streamListener) Addr() net.Addr { return &net.TCPAddr{} }
