package broker

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/hob/hob/internal/egress"
)

const (
	maxHeaderBytes = 64 << 10
	maxStreams     = 100 // on one HTTP/2 connection from a guest
	streamBuffer   = 1 << 20
	idleLimit      = 90 * time.Second // for a connection between requests
	silenceLimit   = 15 * time.Minute // a model can think for ten
)

// machine is what a broker keeps for one caller. No two share a connection to a provider.
type machine struct {
	broker          *Broker
	caller          egress.Caller
	ctx             context.Context // ends with the caller
	transport       *http.Transport
	cleartext2      *http.Transport // for a guest that speaks HTTP/2 without TLS, and so knows that the provider does
	injectedSecrets *knownSecrets   // its own, so that it cannot push out a connector's

	flows, requests, exchanges atomic.Int32
}

func (b *Broker) machineOf(caller egress.Caller) *machine {
	b.mu.Lock()
	defer b.mu.Unlock()
	if m := b.machines[caller]; m != nil {
		return m
	}
	ctx, cancel := context.WithCancel(context.Background())
	m := &machine{broker: b, caller: caller, ctx: ctx, injectedSecrets: newKnownSecrets(maxInjectedRemembered)}
	m.transport = &http.Transport{
		DialContext:     m.dial,
		TLSClientConfig: &tls.Config{RootCAs: b.opts.Roots, MinVersion: tls.VersionTLS12}, TLSHandshakeTimeout: b.limits.head,
		ForceAttemptHTTP2: true, DisableCompression: true, ExpectContinueTimeout: time.Second,
		MaxIdleConns: 64, MaxIdleConnsPerHost: 32, IdleConnTimeout: idleLimit, MaxResponseHeaderBytes: 4 * maxHeaderBytes,
		HTTP2: &http.HTTP2Config{MaxReceiveBufferPerStream: streamBuffer},
	}
	m.cleartext2 = &http.Transport{
		DialContext: m.dial, Protocols: new(http.Protocols), DisableCompression: true,
		IdleConnTimeout: idleLimit, MaxResponseHeaderBytes: m.transport.MaxResponseHeaderBytes, HTTP2: m.transport.HTTP2,
	}
	m.cleartext2.Protocols.SetUnencryptedHTTP2(true)
	b.machines[caller] = m
	go func() {
		<-caller.Done()
		cancel()
		b.mu.Lock()
		defer b.mu.Unlock()
		delete(b.machines, caller)
	}()
	return m
}

func (m *machine) dial(ctx context.Context, _, address string) (net.Conn, error) {
	host, portText, splitErr := net.SplitHostPort(address)
	port, portErr := strconv.ParseUint(portText, 10, 16)
	if err := errors.Join(splitErr, portErr); err != nil {
		return nil, err
	}
	conn, err := m.caller.Dial(ctx, host, uint16(port))
	if err != nil {
		return nil, err
	}
	stop := context.AfterFunc(m.ctx, func() { conn.Close() })
	return &watchedConn{conn, func() { stop() }}, nil
}

// watchedConn tells when it is closed, perhaps more than once.
type watchedConn struct {
	net.Conn
	onClose func()
}

func (c *watchedConn) Close() error {
	defer c.onClose()
	return c.Conn.Close()
}

// CloseWrite lets a refusal reach a guest that is still sending.
func (c *watchedConn) CloseWrite() error {
	if half, ok := c.Conn.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return nil
}
