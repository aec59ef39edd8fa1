package ingress

import (
	"context"
	"errors"
	"io"
	"log"
	"net/http"
	"net/http/httputil"
	"sync"
	"time"
)

// flushDelay lets a short answer go out in one write. One of unknown length is flushed at once.
const flushDelay = 10 * time.Millisecond

// quiet keeps a visitor or a guest from filling the log.
var quiet = log.New(io.Discard, "", 0)

// badAnswer is a failure to get a response from a sprite that is awake.
type badAnswer struct{ error }

func (b badAnswer) Unwrap() error { return b.error }

// forward returns an error only if the guest's answer has not begun.
func (v *visit) forward(ctx context.Context, f *flow, up *upstream) (failure error) {
	proxy := httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			out := r.Out
			out.URL.Scheme, out.URL.RawQuery, out.Trailer = "http", r.In.URL.RawQuery, nil
			if v.by.path != "" && v.by.path != out.URL.Path {
				out.URL.Path, out.URL.RawPath = v.by.path, ""
			}
			if out.Body != nil {
				// An application that leaves a body unread would take it for another request, to any path.
				out.Body, out.Close = flowBody{f}, v.by.path != ""
			}
			if v.cleanRequest(out.Header); v.passage != nil {
				v.passage.rewrite(out)
			}
		},
		Transport: v.transport(up),
		ModifyResponse: func(resp *http.Response) error {
			if resp.StatusCode < http.StatusContinue || resp.StatusCode == http.StatusSwitchingProtocols && resp.Request.Header.Get("Upgrade") == "" {
				return errors.New("it answered with a status that the request did not allow")
			}
			if tunnel, ok := resp.Body.(io.ReadWriteCloser); ok && resp.StatusCode == http.StatusSwitchingProtocols {
				v.cleanResponse(resp.Header)
				resp.Body = watchedTunnel{tunnel, f}
			}
			return nil
		},
		ErrorHandler:  func(_ http.ResponseWriter, _ *http.Request, err error) { failure = badAnswer{err} },
		FlushInterval: flushDelay, BufferPool: copyBuffers{}, ErrorLog: quiet,
	}
	r := v.r.WithContext(ctx)
	r.Body = flowBody{f} // the proxy closes this, which for the real one would wait for the visitor
	proxy.ServeHTTP(f, r)
	return failure
}

func (v *visit) transport(up *upstream) portOf {
	to := portOf{upstream: up, port: v.port, hold: v.in.limits.hold}
	if v.passage != nil {
		to.hold = v.passage.Hold
	}
	return to
}

const copyBufferSize = 32 << 10

var copyBufferPool = sync.Pool{New: func() any { return new([copyBufferSize]byte) }}

type copyBuffers struct{}

func (copyBuffers) Get() []byte  { return copyBufferPool.Get().(*[copyBufferSize]byte)[:] }
func (copyBuffers) Put(b []byte) { copyBufferPool.Put((*[copyBufferSize]byte)(b)) }
