package route

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"maps"
	"net"
	"net/http"
	"time"

	"github.com/fxamacker/cbor/v2"

	"github.com/hob/hob/internal/guest"
	"github.com/hob/hob/internal/reqlog"
)

const (
	serviceHTTP = "http"
	bodyChunk   = 32 << 10
	// farewellLimit is how long the other node has to finish its answer, once a request has been cancelled.
	farewellLimit = 2 * time.Second
)

// errLost is no sprite.ErrUnavailable, on which clients repeat a request.
var errLost = &sentence{guest.ErrLost, "lost the connection to the node that was serving this request, which may have had its effect; check before you repeat it"}

// Headers are bytes, not always UTF-8, which JSON would change.
var headDecoding, _ = cbor.DecOptions{UTF8: cbor.UTF8DecodeInvalid}.DecMode()

// requestHead is a request as the node that it came to saw it. None of this is a header, so no client can forge it.
type requestHead struct {
	Method, URI, Host string
	Major, Minor      int
	Header            http.Header
	ContentLength     int64
	RemoteAddr        string
	TLS, InProcess    bool
	ID                string
}

type replyHead struct {
	Status int
	Header http.Header
}

type arrivedKey struct{}

// Serve has a request answered by the node that it is for. If that is this one, it calls local and returns its error.
// Any other error means that nothing has been written: one that wraps sprite.ErrUnavailable had no effect, and one that
// wraps guest.ErrLost may have had. If an answer breaks off, Serve panics with http.ErrAbortHandler.
func (r *Router) Serve(w http.ResponseWriter, req *http.Request, to To, local func() error) error {
	if !r.MaySend(req) || to.intent == "" || to.intent == toHome && IsFromNode(req) {
		return local()
	}
	at, err := r.reach(req.Context(), to, serviceHTTP)
	if err != nil {
		return err
	}
	defer at.leave()
	if at.stream == nil {
		return local()
	}
	return (&forwarding{w: w, req: req, stream: at.stream, answered: r.Answered}).run()
}

// IsFromNode reports whether another node sent a request, for which it may have asked the rest already.
func IsFromNode(req *http.Request) bool { return req.Context().Value(arrivedKey{}) != nil }

// MaySend is false on a lone host, and for a request that has been sent to where it belongs.
func (r *Router) MaySend(req *http.Request) bool {
	if r == nil {
		return false
	}
	came, arrived := req.Context().Value(arrivedKey{}).(intent)
	return !arrived || came == toHome
}

// forwarding repeats, on a client's connection, the calls that a handler makes on another node. So each write stays one
// write, and deadlines, trailers and upgrades are what they would be there.
type forwarding struct {
	w      http.ResponseWriter
	req    *http.Request
	stream *stream
	conn   net.Conn // once hijacked
	begun  bool

	answered func(*http.Request)
}

func (f *forwarding) run() error {
	req := f.req
	head, err := cbor.Marshal(requestHead{
		Method: req.Method, URI: req.URL.RequestURI(), Host: req.Host, Major: req.ProtoMajor, Minor: req.ProtoMinor, Header: req.Header,
		ContentLength: req.ContentLength, RemoteAddr: req.RemoteAddr, TLS: req.TLS != nil, InProcess: req.RequestURI == "",
		ID: reqlog.ID(req.Context()),
	})
	if err != nil {
		return err
	}
	defer context.AfterFunc(req.Context(), func() {
		_ = f.stream.conn.CloseWrite()
		time.AfterFunc(farewellLimit, f.stream.close)
	})()
	for err = f.stream.send(kindWork, head); err == nil; {
		var call frame
		if call, err = f.stream.receive(); err == nil {
			err = f.repeat(call)
		}
		if err == nil && call.kind == kindEnd {
			break
		}
	}
	switch {
	case f.conn != nil:
		_ = f.conn.Close()
	case err == nil:
	case f.begun:
		panic(http.ErrAbortHandler)
	default:
		return errLost
	}
	return nil
}

func (f *forwarding) repeat(call frame) (err error) {
	if f.answered != nil && (call.kind == kindHeader || call.kind == kindHijack || call.kind == kindEnd) {
		f.answered(f.req)
	}
	control := http.NewResponseController(f.w)
	switch call.kind {
	case kindHeader, kindEnd: // the header at the end has any trailers
		var head replyHead
		if err := headDecoding.Unmarshal(call.payload, &head); err != nil {
			return err
		}
		clear(f.w.Header())
		if maps.Copy(f.w.Header(), head.Header); call.kind == kindHeader {
			f.begun = f.begun || isFinal(head.Status)
			f.w.WriteHeader(head.Status)
		}
	case kindData:
		if f.conn != nil {
			_, err = f.conn.Write(call.payload)
		} else if _, err = f.w.Write(call.payload); errors.Is(err, http.ErrBodyNotAllowed) {
			err = nil
		}
	case kindFlush:
		err = control.Flush()
	case kindReadDeadline:
		_ = control.SetReadDeadline(decodeDeadline(call.payload))
	case kindWriteDeadline:
		_ = control.SetWriteDeadline(decodeDeadline(call.payload))
	case kindDuplex:
		_ = control.EnableFullDuplex()
	case kindWantBody:
		go f.pump(f.req.Body)
	case kindHijack:
		conn, buffered, err := control.Hijack()
		if err != nil {
			return err
		}
		f.conn = conn
		go f.pump(buffered)
	}
	return err
}

func isFinal(status int) bool {
	return status >= http.StatusOK || status == http.StatusSwitchingProtocols
}

// pump sends what the client does. It says that this ended only if it ended well.
func (f *forwarding) pump(from io.Reader) {
	buffer := make([]byte, bodyChunk)
	for {
		n, err := from.Read(buffer)
		switch {
		case n > 0 && f.stream.send(kindData, buffer[:n]) != nil:
		case err == nil:
			continue
		case errors.Is(err, io.EOF):
			_ = f.stream.send(kindEnd, nil)
		default:
			_ = f.stream.conn.CloseWrite()
		}
		return
	}
}

// encodeDeadline gives the time that is left, because nodes' clocks differ.
func encodeDeadline(at time.Time) []byte {
	if at.IsZero() {
		return nil
	}
	return binary.BigEndian.AppendUint64(nil, uint64(time.Until(at)))
}

func decodeDeadline(payload []byte) time.Time {
	if len(payload) != 8 {
		return time.Time{}
	}
	return time.Now().Add(time.Duration(binary.BigEndian.Uint64(payload)))
}
