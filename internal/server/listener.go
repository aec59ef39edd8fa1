package server

import (
	"crypto/tls"
	"errors"
	"io"
	"net"
	"strings"
	"sync"
	"time"

	"github.com/hob/hob/internal/cluster"
)

const (
	// handshakeRecord is the first byte of TLS, and of no HTTP request.
	handshakeRecord = 0x16
	sshGreeting     = "SSH-"
)

// listener serves plain HTTP and, on the same port, TLS, SSH and the fleet's link if it is given the means.
type listener struct {
	net.Listener
	tls    *tls.Config
	ssh    func(*lobbyConn)
	link   func(*lobbyConn)
	ready  chan net.Conn
	closed chan struct{}
	once   sync.Once
}

func newListener(inner net.Listener, lobby *lobby, config *tls.Config, ssh, link func(*lobbyConn)) *listener {
	l := &listener{Listener: inner, tls: config, ssh: ssh, link: link, ready: make(chan net.Conn), closed: make(chan struct{})}
	go acceptAll(inner, lobby, l.greet)
	return l
}

func acceptAll(listener net.Listener, lobby *lobby, serve func(*lobbyConn)) {
	for {
		conn, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil {
			time.Sleep(50 * time.Millisecond) // as when the process is out of files
		} else if c := lobby.admit(conn); c != nil {
			go serve(c)
		}
	}
}

// peek reads the few bytes that tell the protocols apart.
func peek(c *lobbyConn) error {
	_ = c.SetReadDeadline(time.Now().Add(headerLimit))
	defer func() { _ = c.SetReadDeadline(time.Time{}) }()
	for len(c.ahead) < len(sshGreeting) && strings.HasPrefix(sshGreeting, string(c.ahead)) {
		var next [1]byte
		if _, err := io.ReadFull(c.Conn, next[:]); err != nil {
			return err
		}
		c.ahead = append(c.ahead, next[0])
	}
	return nil
}

func (l *listener) greet(c *lobbyConn) {
	var conn net.Conn = c
	switch err := peek(c); {
	case err != nil:
		_ = c.Close()
		return
	case l.ssh != nil && string(c.ahead) == sshGreeting:
		l.ssh(c)
		return
	case l.link != nil && c.ahead[0] == cluster.Greeting[0]:
		l.link(c)
		return
	case l.tls != nil && c.ahead[0] == handshakeRecord:
		conn = tls.Server(c, l.tls)
	}
	select {
	case l.ready <- conn:
	case <-l.closed:
		_ = c.Close()
	}
}

func (l *listener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.ready:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *listener) Close() error {
	l.once.Do(func() { close(l.closed) })
	return l.Listener.Close()
}
