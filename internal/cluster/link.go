package cluster

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"time"

	"github.com/libp2p/go-yamux/v5"

	"github.com/hob/hob/internal/seal"
)

const (
	// MaxStreams is how many requests and streams one node can have open to another.
	MaxStreams = 16384

	pingEvery = 500 * time.Millisecond
	// A ping that takes slowPing starts other nodes' clocks, and one that takes silenceLimit ends the link.
	slowPing     = 750 * time.Millisecond
	silenceLimit = 4 * time.Second
	idleLimit    = 2 * time.Minute
)

// ErrUnreachable means that a node did not begin to serve a call, so that it is safe to make again.
var ErrUnreachable = errors.New("cannot reach the node")

// link is this node's connections to others: one to each that it calls, and one from each that calls it.
type link struct {
	tls *tls.Config

	mu       sync.Mutex
	peers    map[string]*peer
	services map[string]func(*stream)
}

// peer is a connection that this node made, or is making.
type peer struct {
	settled chan struct{} // closed once session or err is set
	session *yamux.Session
	err     error
	usedAt  time.Time // guarded by link.mu
}

func (l *link) init(keys *seal.Keyring, id string) (err error) {
	l.peers, l.services = map[string]*peer{}, map[string]func(*stream){}
	l.tls, err = linkTLS(keys, id)
	return err
}

func muxConfig(incoming uint32) *yamux.Config {
	c := yamux.DefaultConfig()
	c.AcceptBacklog, c.MaxIncomingStreams, c.MaxStreamWindowSize = 1024, incoming, 4<<20
	c.KeepAliveInterval, c.ConnectionWriteTimeout, c.LogOutput = time.Second, silenceLimit, io.Discard
	c.WriteCoalesceDelay = 0
	return c
}

// peer returns the connection to a node, and begins to make one if there is none.
func (f *Fleet) peer(id string) *peer {
	f.link.mu.Lock()
	defer f.link.mu.Unlock()
	p := f.link.peers[id]
	if p == nil {
		p = &peer{settled: make(chan struct{})}
		if p.err = f.ctx.Err(); p.err != nil {
			close(p.settled)
			return p
		}
		f.link.peers[id] = p
		f.wg.Go(func() { f.keepPeer(id, p) })
	}
	p.usedAt = time.Now()
	return p
}

func (f *Fleet) dropPeer(id string, p *peer) {
	f.link.mu.Lock()
	defer f.link.mu.Unlock()
	if f.link.peers[id] == p {
		delete(f.link.peers, id)
	}
}

func (f *Fleet) keepPeer(id string, p *peer) {
	slow := time.AfterFunc(slowPing, func() { f.doubt(id) })
	session, other, err := f.connect(id)
	slow.Stop()
	if p.session, p.err = session, err; err == nil {
		unlink := f.linked(other, true)
		close(p.settled)
		err = f.tend(id, p)
		f.dropPeer(id, p)
		_ = session.Close()
		unlink()
	} else {
		f.dropPeer(id, p)
		defer close(p.settled)
	}
	if err != nil {
		f.linkFailed(id, err)
	}
}

func (f *Fleet) connect(id string) (*yamux.Session, record, error) {
	node, known := f.Node(id)
	if (!known || node.Unreachable && !node.Live) && f.opts.Locate != nil {
		ctx, cancel := context.WithTimeout(f.ctx, time.Second)
		defer cancel()
		address, _ := f.opts.Locate(ctx, id)
		node.Address = cmp.Or(address, node.Address)
	}
	if node.Address == "" {
		return nil, record{}, errors.New("it is not in the fleet")
	}
	conn, other, err := f.call(f.ctx, id, node.Address)
	if err != nil {
		return nil, record{}, err
	}
	session, err := yamux.Client(conn, muxConfig(0), nil)
	return session, other, err
}

// linked notes an open link. Only one that this node made shows that the other can be reached.
func (f *Fleet) linked(other record, isOutgoing bool) (unlink func()) {
	if other.ID == f.opts.ID {
		return func() {}
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	m := f.learnLocked(other)
	if m.links++; isOutgoing {
		m.unreachable = false
	}
	return func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		if m.links--; !m.live {
			m.heardAt = time.Now()
		}
		f.changedLocked()
	}
}

// tend pings until the connection fails, or is no longer needed.
func (f *Fleet) tend(id string, p *peer) error {
	defer context.AfterFunc(f.ctx, func() { _ = p.session.Close() })()
	for {
		select {
		case <-p.session.CloseChan():
			return errors.New("the link was closed")
		case <-time.After(pingEvery):
		}
		slow := time.AfterFunc(slowPing, func() { f.doubt(id) })
		_, err := p.session.Ping()
		if slow.Stop(); err != nil {
			return fmt.Errorf("it has stopped answering: %w", err)
		}
		f.link.mu.Lock()
		isIdle := time.Since(p.usedAt) > idleLimit && p.session.NumStreams() == 0
		if isIdle {
			delete(f.link.peers, id)
		}
		f.link.mu.Unlock()
		if isIdle {
			return nil
		}
	}
}

// ServeLink serves a connection that starts with Greeting, until it ends. It calls admitted once the caller has proved to be a node.
func (f *Fleet) ServeLink(plain net.Conn, admitted func()) {
	done := make(chan struct{})
	if f.spawn(func() { defer close(done); f.serveLink(plain, admitted) }) {
		<-done
	}
	_ = plain.Close()
}

func (f *Fleet) serveLink(plain net.Conn, admitted func()) {
	defer context.AfterFunc(f.ctx, func() { _ = plain.Close() })()
	conn, other, err := f.answer(plain)
	if err != nil {
		f.log.Debug("refused a link", "from", plain.RemoteAddr().String(), "error", err)
		return
	}
	admitted()
	session, err := yamux.Server(conn, muxConfig(MaxStreams), nil)
	if err != nil {
		return
	}
	defer session.Close()
	ctx, cancel := context.WithCancel(context.WithValue(f.ctx, callerKey{}, other.ID))
	defer cancel()
	// Only a first stream makes the caller known, since one that is checking its name may be about to give up.
	accepted, err := session.AcceptStream()
	if err != nil {
		return
	}
	defer f.linked(other, false)()
	for ; err == nil; accepted, err = session.AcceptStream() {
		go f.dispatch(&stream{Stream: accepted, ctx: ctx})
	}
}
