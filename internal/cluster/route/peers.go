package route

import (
	"context"
	"encoding/json"
	"io"
	"net"
	"sync"
	"time"

	"github.com/libp2p/go-yamux/v5"
	"golang.org/x/sync/singleflight"
)

const (
	// silenceLimit is how long a node may take to accept a connection, or say nothing to a knock.
	silenceLimit = 3 * time.Second
	waitEvery    = 500 * time.Millisecond
	// deadLimit is how long a node may leave a ping unanswered before the work under way there is given up.
	deadLimit = 8 * time.Second
	// workLimit is how long an admitted knock waits for its work.
	workLimit = 10 * time.Second
	// maxStreams bounds the work that one node has under way at another.
	maxStreams = 16384
)

// peers has one connection to each node that has been asked anything. All work shares it, so none pays for a handshake.
type peers struct {
	sessions sync.Map // of *yamux.Session, by node
	dials    singleflight.Group
}

func muxConfig() *yamux.Config {
	c := yamux.DefaultConfig()
	c.AcceptBacklog, c.MaxIncomingStreams = 4096, maxStreams
	c.MaxStreamWindowSize = 1 << 20
	c.KeepAliveInterval, c.ConnectionWriteTimeout = 2*time.Second, deadLimit
	c.LogOutput = io.Discard
	return c
}

func (r *Router) open(ctx context.Context, node string) (*stream, error) {
	session, ok := r.peers.sessions.Load(node)
	if !ok || session.(*yamux.Session).IsClosed() {
		select {
		case dialed := <-r.peers.dials.DoChan(node, func() (any, error) { return r.connect(node) }):
			if session = dialed.Val; dialed.Err != nil {
				return nil, dialed.Err
			}
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
	conn, err := session.(*yamux.Session).OpenStream(context.Background()) // yamux leaks a stream whose opening is cancelled
	if err != nil {
		return nil, err
	}
	return &stream{conn: conn}, nil
}

func (r *Router) connect(node string) (*yamux.Session, error) {
	if session, ok := r.peers.sessions.Load(node); ok && !session.(*yamux.Session).IsClosed() {
		return session.(*yamux.Session), nil
	}
	ctx, cancel := context.WithTimeout(r.life, silenceLimit)
	defer cancel()
	conn, err := r.Dial(ctx, node)
	if err != nil {
		return nil, err
	}
	session, err := yamux.Client(conn, muxConfig(), nil)
	if err != nil {
		_ = conn.Close()
		return nil, err
	}
	r.peers.sessions.Store(node, session)
	go func() {
		select {
		case <-session.CloseChan():
		case <-r.life.Done():
		}
		_ = session.Close()
		r.peers.sessions.CompareAndDelete(node, session)
	}()
	return session, nil
}

// Accept serves a connection that another node's router has dialled, until it ends.
func (r *Router) Accept(ctx context.Context, conn net.Conn) {
	defer conn.Close()
	session, err := yamux.Server(conn, muxConfig(), nil)
	if err != nil {
		return
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(r.life, cancel)()
	context.AfterFunc(ctx, func() { _ = session.Close() })
	for {
		conn, err := session.AcceptStream()
		if err != nil {
			return
		}
		go r.answer(ctx, &stream{conn: conn})
	}
}

func (r *Router) answer(ctx context.Context, s *stream) {
	defer s.close()
	var k knock
	if s.expect(kindKnock, workLimit, &k) != nil {
		return
	}
	serve, known := r.services.Load(k.Service)
	if !known || r.doors.Load() == nil {
		_ = s.sendJSON(kindVerdict, verdict{Refusal: refusedSilent})
		return
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stop := s.keepWaiting(cancel)
	v, leave := r.admit(ctx, k)
	stop()
	defer leave()
	if s.sendJSON(kindVerdict, v) != nil || !v.Admitted {
		return
	}
	if f, err := s.receiveWithin(workLimit); err == nil && f.kind == kindWork {
		serve.(service)(ctx, s, k, f.payload)
	}
}

// keepWaiting tells the sender of a knock that this node is alive, until stop. If the sender has left, it calls gone.
func (s *stream) keepWaiting(gone func()) (stop func()) {
	var mu sync.Mutex
	var timer *time.Timer
	mu.Lock()
	defer mu.Unlock()
	timer = time.AfterFunc(waitEvery, func() {
		mu.Lock()
		defer mu.Unlock()
		if timer == nil {
			return
		} else if s.send(kindWait, nil) != nil {
			gone()
			return
		}
		timer.Reset(waitEvery)
	})
	return func() {
		mu.Lock()
		defer mu.Unlock()
		timer.Stop()
		timer = nil
	}
}

func (s *stream) knock(k knock) (v verdict, err error) {
	if err := s.sendJSON(kindKnock, k); err != nil {
		return v, err
	}
	for {
		if f, err := s.receiveWithin(silenceLimit); err != nil {
			return v, err
		} else if f.kind == kindVerdict {
			err = json.Unmarshal(f.payload, &v)
			return v, err
		}
	}
}
