package sprites

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/gorilla/websocket"

	"github.com/hob/hob/internal/guest"
)

const (
	keepaliveInterval = 15 * time.Second
	maxTextMessage    = 64 << 10
	// firstMessageLimit is how long a proxy waits to be told its target.
	firstMessageLimit = 30 * time.Second
	// closeLimit is how long a client gets to read the last of its output. Dropping the connection sooner could
	// destroy what is still on its way.
	closeLimit = 10 * time.Minute

	// closeFailed ends a terminal whose command failed: one SDK knows nothing but the close code.
	closeFailed    = 4000
	maxCloseReason = 120
)

var writeBuffers sync.Pool

// socket is a WebSocket that any goroutine may send on. A write waits for as long as the client is slow.
// Its owner must call end.
type socket struct {
	conn *websocket.Conn
	// ctx ends when the client has gone, or sent its close.
	ctx     context.Context
	cancel  context.CancelFunc
	workers sync.WaitGroup
	pings   chan string

	mu       sync.Mutex
	lastSent time.Time
	ending   bool
}

func requireUpgrade(r *request) error {
	if !websocket.IsWebSocketUpgrade(r.Request) {
		return badRequest("this route is a WebSocket; connect to it with an upgrade, over HTTP/1.1")
	}
	return nil
}

// upgrade returns an error only while an HTTP answer is still possible, or nobody is left to hear one.
// keepalive is what to send after a silence.
func upgrade(r *request, keepalive int) (*socket, error) {
	upgrader := websocket.Upgrader{
		ReadBufferSize: 4 << 10, WriteBufferSize: guest.MaxData + 1, WriteBufferPool: &writeBuffers,
		Subprotocols: []string{browserProtocol},
		// A page cannot make a browser send the token, and admit has judged a session's origin.
		CheckOrigin: func(*http.Request) bool { return true },
		Error:       func(http.ResponseWriter, *http.Request, int, error) {},
	}
	r.w.Header().Set("X-Sprite-Capabilities", "signal")
	conn, err := upgrader.Upgrade(r.w, r.Request, r.w.Header())
	if err != nil {
		return nil, badRequest("the upgrade failed: %v", err)
	}
	s := &socket{conn: conn, lastSent: time.Now(), pings: make(chan string, 1)}
	s.ctx, s.cancel = context.WithCancel(r.Context())
	conn.SetPingHandler(s.queuePong)
	s.workers.Go(func() { s.keepAlive(keepalive) })
	s.workers.Go(func() {
		<-s.ctx.Done()
		_ = conn.Close() // which releases whoever is reading or writing, keepAlive included
	})
	return s, nil
}

// queuePong keeps only the latest ping, so that reading never waits for a write.
func (s *socket) queuePong(payload string) error {
	select {
	case <-s.pings:
	default:
	}
	s.pings <- payload
	return nil
}

func (s *socket) keepAlive(kind int) {
	timer := time.NewTimer(keepaliveInterval)
	defer timer.Stop()
	for {
		select {
		case <-s.ctx.Done():
			return
		case payload := <-s.pings:
			_ = s.conn.WriteControl(websocket.PongMessage, []byte(payload), time.Time{})
		case <-timer.C:
			s.mu.Lock()
			due := keepaliveInterval - time.Since(s.lastSent)
			s.mu.Unlock()
			if due <= 0 {
				_, due = s.send(kind), keepaliveInterval
			}
			timer.Reset(due)
		}
	}
}

// send writes its parts as one message.
func (s *socket) send(kind int, parts ...[]byte) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ending {
		return websocket.ErrCloseSent
	}
	s.lastSent = time.Now()
	w, err := s.conn.NextWriter(kind)
	if err == nil {
		for _, part := range parts {
			_, _ = w.Write(part) // Close reports a failure
		}
		err = w.Close()
	}
	if err != nil {
		s.cancel()
	}
	return err
}

func (s *socket) sendJSON(message any) error {
	text, err := json.Marshal(message)
	if err != nil {
		return err
	}
	return s.send(websocket.TextMessage, text)
}

// receiveJSON reads the first message. It must come before listen.
func (s *socket) receiveJSON(into any) error {
	_ = s.conn.SetReadDeadline(time.Now().Add(firstMessageLimit))
	_, message, err := s.conn.NextReader()
	if err != nil {
		return badRequest("no request arrived: %v", err)
	}
	defer func() { _ = s.conn.SetReadDeadline(time.Time{}) }()
	return decodeMessage(message, into)
}

func decodeMessage(message io.Reader, into any) error {
	text, err := io.ReadAll(io.LimitReader(message, maxTextMessage+1))
	if err != nil {
		return badRequest("the message was cut off: %v", err)
	} else if len(text) > maxTextMessage {
		return badRequest("the message is larger than the limit of %d KiB", maxTextMessage>>10)
	}
	return decodeJSON(text, into)
}

// listen hands each message to handle, in the background, until the client leaves. Messages may be of any size.
func (s *socket) listen(handle func(kind int, message io.Reader)) {
	s.workers.Go(func() {
		defer s.cancel()
		for {
			kind, message, err := s.conn.NextReader()
			if err != nil {
				return
			}
			handle(kind, message)
		}
	})
}

func ignoreMessages(int, io.Reader) {}

// end sends the close frame after all else, and waits for the client to answer it. listen must have been called.
func (s *socket) end(code int, reason string) {
	defer time.AfterFunc(closeLimit, func() { _ = s.conn.Close() }).Stop()
	s.mu.Lock()
	s.ending = true
	s.mu.Unlock()
	if s.conn.WriteControl(websocket.CloseMessage, websocket.FormatCloseMessage(code, shorten(reason, maxCloseReason)), time.Time{}) != nil {
		s.cancel()
	}
	s.workers.Wait()
}

// fail ends the socket with a code that no client takes for success.
func (s *socket) fail(err error) {
	s.end(websocket.CloseInternalServerErr, translate(err).message)
}
