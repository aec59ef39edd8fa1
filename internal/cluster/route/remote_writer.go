package route

import (
	"bufio"
	"errors"
	"net"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/fxamacker/cbor/v2"
)

const (
	// replyBuffer is how much of an answer may wait for a flush, as it would in net/http.
	replyBuffer = 4 << 10
	maxWrite    = 1 << 20
)

// remoteWriter is the http.ResponseWriter of a forwarded request. A forwarding repeats its calls.
type remoteWriter struct {
	stream  *stream
	input   *input
	header  http.Header
	isHTTP1 bool

	// Setting a deadline must not wait for a write, so it holds here at once and is passed on with the next.
	readDeadline, writeDeadline atomic.Pointer[time.Time]

	mu                                 sync.Mutex
	frames                             []byte
	begun, duplex, bodyAsked, hijacked bool
}

func (w *remoteWriter) Header() http.Header { return w.header }

func (w *remoteWriter) addLocked(kind kind, payload []byte) {
	if at := w.writeDeadline.Swap(nil); at != nil {
		w.frames = appendFrame(w.frames, kindWriteDeadline, encodeDeadline(*at))
	}
	w.frames = appendFrame(w.frames, kind, payload)
}

func (w *remoteWriter) sendLocked() error {
	err := w.stream.write(w.frames)
	if w.frames = w.frames[:0]; err != nil {
		w.stream.close() // it may have ended within a frame
	}
	return err
}

// passReadDeadlineLocked is for the moments at which net/http reads the rest of a body itself.
func (w *remoteWriter) passReadDeadlineLocked() {
	if at := w.readDeadline.Load(); at != nil && !w.input.whole.Load() {
		w.addLocked(kindReadDeadline, encodeDeadline(*at))
	}
}

func (w *remoteWriter) addHeadLocked(kind kind, status int) {
	head, _ := cbor.Marshal(replyHead{status, w.header}) // has nothing that can fail
	w.addLocked(kind, head)
}

func (w *remoteWriter) beginLocked(status int) {
	if w.begun || w.hijacked {
		return
	}
	if w.begun = isFinal(status); w.begun && w.isHTTP1 && !w.duplex {
		w.passReadDeadlineLocked()
	}
	if w.addHeadLocked(kindHeader, status); !w.begun {
		_ = w.sendLocked()
	}
}

func (w *remoteWriter) WriteHeader(status int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.beginLocked(status)
}

func (w *remoteWriter) Write(p []byte) (written int, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.beginLocked(http.StatusOK)
	for part := range slices.Chunk(p, maxWrite) {
		if w.addLocked(kindData, part); w.hijacked || len(w.frames) >= replyBuffer {
			if err := w.sendLocked(); err != nil {
				return written, err
			}
		}
		written += len(part)
	}
	return written, nil
}

func (w *remoteWriter) Flush() { _ = w.FlushError() }

func (w *remoteWriter) FlushError() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.hijacked {
		return http.ErrHijacked
	}
	w.beginLocked(http.StatusOK)
	w.addLocked(kindFlush, nil)
	return w.sendLocked()
}

func (w *remoteWriter) SetReadDeadline(at time.Time) error {
	w.readDeadline.Store(&at)
	_ = w.input.SetReadDeadline(at) // fails once the input has ended
	return nil
}

func (w *remoteWriter) SetWriteDeadline(at time.Time) error {
	w.writeDeadline.Store(&at)
	return w.stream.conn.SetWriteDeadline(at)
}

func (w *remoteWriter) EnableFullDuplex() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.duplex = true
	w.addLocked(kindDuplex, nil)
	return nil
}

func (w *remoteWriter) askForBody() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.hijacked {
		w.bodyAsked = true
		w.addLocked(kindWantBody, nil)
		_ = w.sendLocked()
	}
}

func (w *remoteWriter) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case !w.isHTTP1:
		return nil, nil, http.ErrNotSupported
	case w.hijacked:
		return nil, nil, http.ErrHijacked
	case w.bodyAsked:
		return nil, nil, errors.New("a forwarded request cannot change protocols once its body has been read")
	}
	conn := remoteConn{w.input, w}
	_ = conn.SetDeadline(time.Time{})
	w.hijacked = true
	w.addLocked(kindHijack, nil)
	return conn, bufio.NewReadWriter(bufio.NewReader(conn), bufio.NewWriter(conn)), w.sendLocked()
}

// finish follows the handler. An answer that is not whole gets no end, and so breaks off at the client too.
func (w *remoteWriter) finish(whole bool) {
	if !whole {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.hijacked {
		w.beginLocked(http.StatusOK)
		w.passReadDeadlineLocked()
		w.addHeadLocked(kindEnd, 0)
		_ = w.sendLocked()
	}
}

// remoteConn is a client's connection to another node, which a handler here has hijacked.
type remoteConn struct {
	*input
	w *remoteWriter
}

func (c remoteConn) Write(p []byte) (int, error)         { return c.w.Write(p) }
func (c remoteConn) SetWriteDeadline(at time.Time) error { return c.w.SetWriteDeadline(at) }

func (c remoteConn) SetDeadline(at time.Time) error {
	return errors.Join(c.w.SetReadDeadline(at), c.w.SetWriteDeadline(at))
}

func (c remoteConn) Close() error {
	c.w.stream.close()
	return c.input.Close()
}
