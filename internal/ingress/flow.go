package ingress

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hob/hob/internal/sprite"
)

// flow is the bytes of an admitted visit. It is the ResponseWriter that the guest's answer goes to, and it ends a
// visit that stalls, falls silent, or would no longer be let in.
type flow struct {
	*visit
	control *http.ResponseController
	cancel  context.CancelCauseFunc
	began   time.Time

	// Times since began. The last two are 0 unless it is waiting for the visitor.
	moved, reading, writing atomic.Int64
	answered, bodyEnded     atomic.Bool

	bodyMu    sync.Mutex // held while the body is read
	bodyWhole bool

	mu       sync.Mutex
	timer    *time.Timer
	unheed   func() bool
	hijacked net.Conn
	stopped  bool
}

func (v *visit) watch() (context.Context, *flow) {
	ctx, cancel := context.WithCancelCause(v.r.Context())
	f := &flow{visit: v, control: http.NewResponseController(v.w), cancel: cancel, began: time.Now()}
	if f.bodyEnded.Store(v.r.ContentLength == 0); v.r.ContentLength != 0 {
		_ = f.control.EnableFullDuplex()
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.timer = time.AfterFunc(v.in.limits.review, func() { f.inspect(ctx) })
	f.heedRightsLocked(ctx)
	return ctx, f
}

// heedRightsLocked has the visit inspected as soon as a token or the like has changed.
func (f *flow) heedRightsLocked(ctx context.Context) {
	f.unheed = context.AfterFunc(f.in.Catalog.Rights(), func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		if !f.stopped && ctx.Err() == nil {
			f.heedRightsLocked(ctx)
			f.timer.Reset(0)
		}
	})
}

func (f *flow) now() int64 { return int64(time.Since(f.began)) + 1 }

func (f *flow) exceeds(since *atomic.Int64, limit time.Duration) bool {
	at := since.Load()
	return at != 0 && f.now()-at > int64(limit)
}

func (f *flow) trouble(ctx context.Context) error {
	limits := f.in.limits
	// A visitor may have nothing to send for as long as it is being sent something.
	if quiet := time.Duration(f.now() - f.moved.Load()); f.exceeds(&f.reading, limits.stall) && quiet > limits.stall || f.exceeds(&f.writing, limits.stall) {
		return errStalled
	} else if quiet > limits.silence {
		return errSilent
	}
	err := f.review(ctx)
	if refused, ok := errors.AsType[*page](err); ok && refused != errServerBusy || errors.Is(err, sprite.ErrNotFound) {
		return err
	}
	return nil
}

func (f *flow) inspect(ctx context.Context) {
	err := f.trouble(ctx)
	f.mu.Lock()
	defer f.mu.Unlock()
	switch {
	case f.stopped:
	case err == nil:
		f.timer.Reset(f.in.limits.review)
	case f.hijacked != nil:
		f.cancel(err)
		_ = f.hijacked.Close()
	default:
		f.cancel(err)
		f.interruptRead()
		if f.answered.Load() || f.writing.Load() != 0 {
			_ = f.control.SetWriteDeadline(time.Now())
		}
	}
}

func (f *flow) interruptRead() {
	if !f.bodyEnded.Swap(true) {
		_ = f.control.SetReadDeadline(time.Now())
	}
}

// stop returns once nothing will touch the request again.
func (f *flow) stop() {
	f.mu.Lock()
	f.stopped = true
	f.timer.Stop()
	f.unheed()
	f.mu.Unlock()
	f.cancel(nil)
	if f.bodyMu.TryLock() {
		f.bodyEnded.Store(true)
	} else {
		f.interruptRead()
		f.bodyMu.Lock()
	}
	f.bodyMu.Unlock()
}

// waitFor marks an operation that only the visitor can hold up.
func (f *flow) waitFor(since *atomic.Int64) (done func()) {
	since.Store(f.now())
	return func() {
		since.Store(0)
		f.moved.Store(f.now())
	}
}

func (f *flow) Header() http.Header { return f.w.Header() }

// WriteHeader also sees informational responses, whose headers are the guest's as much as the last one's.
func (f *flow) WriteHeader(status int) {
	defer f.waitFor(&f.writing)()
	h := f.w.Header()
	f.cleanResponse(h)
	if status >= http.StatusOK {
		if f.answered.Store(true); f.link != nil {
			f.givePass(*f.link) // for a program that does keep cookies
		}
		if _, given := h["Content-Type"]; !given {
			h["Content-Type"] = nil // or it would be guessed
		}
		if f.r.ProtoMajor == 1 && !f.bodyEnded.Load() {
			h.Set("Connection", "close") // so that what is left of the body is never read as a request
		}
	}
	f.w.WriteHeader(status)
}

func (f *flow) Write(p []byte) (int, error) {
	defer f.waitFor(&f.writing)()
	return f.w.Write(p)
}

func (f *flow) FlushError() error {
	defer f.waitFor(&f.writing)()
	return f.control.Flush()
}

func (f *flow) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	conn, buffered, err := f.control.Hijack()
	if err != nil {
		return nil, nil, err
	}
	f.hijacked = conn
	f.answered.Store(true)
	return watchedConn{conn, buffered.Reader, f}, buffered, nil
}

// flowBody stays open when a try fails, because a failed dial has read none of it.
type flowBody struct{ *flow }

func (flowBody) Close() error { return nil }

func (b flowBody) Read(p []byte) (int, error) {
	b.bodyMu.Lock()
	defer b.bodyMu.Unlock()
	if b.bodyEnded.Load() {
		if b.bodyWhole {
			return 0, io.EOF
		}
		return 0, io.ErrUnexpectedEOF
	}
	defer b.waitFor(&b.reading)()
	n, err := b.r.Body.Read(p)
	if b.bodyWhole = errors.Is(err, io.EOF); b.bodyWhole {
		b.bodyEnded.Store(true)
	}
	return n, err
}

// watchedConn is the visitor's end of a WebSocket. It has no CloseWrite, so the end of either side ends both.
type watchedConn struct {
	net.Conn
	buffered *bufio.Reader
	flow     *flow
}

func (c watchedConn) Read(p []byte) (int, error) {
	if c.buffered.Buffered() > 0 {
		return c.buffered.Read(p)
	}
	return c.Conn.Read(p)
}

func (c watchedConn) Write(p []byte) (int, error) {
	defer c.flow.waitFor(&c.flow.writing)()
	return c.Conn.Write(p)
}

// watchedTunnel is the guest's end.
type watchedTunnel struct {
	io.ReadWriteCloser
	flow *flow
}

func (t watchedTunnel) Write(p []byte) (int, error) {
	defer func() { t.flow.moved.Store(t.flow.now()) }()
	return t.ReadWriteCloser.Write(p)
}
