package ingress

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hob/hob/internal/guest"
)

const (
	maxIdleConns = 64
	// idleLimit is under the 5 s after which common servers close a connection, perhaps just as a request sets out on it.
	idleLimit          = 4 * time.Second
	maxResponseHeaders = 256 << 10
	// targetAge is how long the agent's word on the default port stands, while that port answers.
	targetAge = time.Second
	retryStep = 10 * time.Millisecond
	// streamWindow is how much of an HTTP/2 answer can wait here for a slow visitor.
	streamWindow = 256 << 10
)

// upstreams has an upstream for each connection to an agent. A reboot, a restore, a cold wake and a fork all make a new
// one, so a kept connection can never lead to another machine.
type upstreams struct{ byAgent sync.Map }

// upstream is the connections into one machine. They are no use of the sprite, so they do not keep it awake.
type upstream struct {
	agent        *guest.Client
	limits       limits
	http1, http2 *http.Transport
	target       atomic.Pointer[askedTarget]
}

type askedTarget struct {
	guest.HTTPTarget
	at time.Time
}

func (u *upstreams) of(agent *guest.Client, limits limits) *upstream {
	if up, ok := u.byAgent.Load(agent); ok {
		return up.(*upstream)
	}
	up := &upstream{agent: agent, limits: limits}
	up.http1, up.http2 = up.newTransport(), up.newTransport()
	up.http1.Protocols.SetHTTP1(true)
	up.http2.Protocols.SetUnencryptedHTTP2(true)
	up.http2.Protocols.SetHTTP2(true)
	if other, raced := u.byAgent.LoadOrStore(agent, up); raced {
		return other.(*upstream)
	}
	go func() {
		<-agent.Done() // which ends its connections too
		u.byAgent.Delete(agent)
	}()
	return up
}

func (up *upstream) newTransport() *http.Transport {
	return &http.Transport{
		DialContext: up.dial, Protocols: new(http.Protocols), DisableCompression: true, WriteBufferSize: 16 << 10,
		MaxIdleConns: maxIdleConns, MaxIdleConnsPerHost: maxIdleConns, IdleConnTimeout: idleLimit, MaxResponseHeaderBytes: maxResponseHeaders,
		HTTP2: &http.HTTP2Config{MaxReceiveBufferPerStream: streamWindow},
		// The agent's channel says which machine answers, so a guest's certificate has nothing to prove.
		TLSClientConfig: &tls.Config{InsecureSkipVerify: true, ServerName: "localhost"}, TLSHandshakeTimeout: up.limits.stall,
	}
}

var errRefused = errors.New("the port refused the connection")

// visitKey holds a visit's context, because a Transport hides its end from the dial.
type visitKey struct{}

func (up *upstream) dial(ctx context.Context, _, address string) (net.Conn, error) {
	_, digits, _ := strings.Cut(address, ":")
	port, _ := strconv.ParseUint(digits, 10, 16)
	life, end := context.WithCancel(context.Background())
	defer context.AfterFunc(ctx.Value(visitKey{}).(context.Context), end)()
	conn, err := up.agent.Dial(life, guest.Dial{Host: "localhost", Port: uint16(port)})
	if err == nil {
		return agentConn{conn, end}, nil
	}
	end()
	if said, ok := errors.AsType[*guest.Error](err); ok && said.Code != guest.CodeStopping && said.Code != guest.CodeLimit {
		return nil, errRefused
	}
	return nil, err
}

// notListening means that a port went on refusing for as long as a request is held.
type notListening struct{ guest.HTTPTarget }

func (e *notListening) Error() string { return fmt.Sprintf("nothing listens on port %d", e.Port) }

// portOf is a RoundTripper to a port, or with 0 to the default one.
type portOf struct {
	*upstream
	port      int
	hold      time.Duration
	ofService bool // port has turned out to be the HTTP service's
}

// hasService asks in a way that starts nothing, so that a request for one port does not start the service of another.
func (p portOf) hasService(ctx context.Context) bool {
	services, _ := p.agent.Services(ctx) // without them, the port is held as any other
	return slices.ContainsFunc(services, func(s guest.Service) bool { return int(s.Definition.HTTPPort) == p.port })
}

func (p portOf) find(ctx context.Context, afresh bool) (guest.HTTPTarget, error) {
	if p.port != 0 && !p.ofService {
		return guest.HTTPTarget{Port: uint16(p.port)}, nil
	} else if last := p.target.Load(); last != nil && !afresh && time.Since(last.at) < targetAge {
		return last.HTTPTarget, nil
	}
	target, err := p.agent.HTTPTarget(ctx)
	if err != nil {
		return target, err
	}
	p.target.Store(&askedTarget{target, time.Now()})
	if p.port != 0 && p.port != int(target.Port) { // the service has moved since
		target = guest.HTTPTarget{Port: uint16(p.port)}
	}
	return target, nil
}

// RoundTrip holds the request until the port listens.
func (p portOf) RoundTrip(r *http.Request) (*http.Response, error) {
	ctx, transport := r.Context(), p.http1
	if kind := r.Header.Get("Content-Type"); r.ProtoMajor == 2 && (kind == "application/grpc" || strings.HasPrefix(kind, "application/grpc+")) {
		transport = p.http2
	}
	for began, pause := time.Now(), time.Duration(0); ; {
		target, err := p.find(ctx, pause > 0)
		if err != nil {
			return nil, err
		}
		try, url := r.WithContext(context.WithValue(ctx, visitKey{}, ctx)), *r.URL
		url.Host, try.URL = "sprite:"+strconv.Itoa(int(target.Port)), &url
		resp, err := transport.RoundTrip(try)
		if !errors.Is(err, errRefused) {
			return resp, err
		}
		if pause == 0 && p.port != 0 && p.hasService(ctx) {
			p.ofService, pause = true, retryStep
			continue
		}
		hold := p.hold
		if target.Service != "" && target.State.Error == "" {
			hold = p.limits.serviceHold
		}
		if time.Since(began) >= hold {
			return nil, &notListening{target}
		}
		pause = min(pause+retryStep, 250*time.Millisecond)
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

// agentConn dresses a guest.Conn as a net.Conn. A Transport ends a wait by closing, so it needs no deadlines.
type agentConn struct {
	*guest.Conn
	end context.CancelFunc
}

func (c agentConn) Close() error {
	c.end()
	return nil
}

func (agentConn) LocalAddr() net.Addr              { return &net.TCPAddr{} }
func (agentConn) RemoteAddr() net.Addr             { return &net.TCPAddr{} }
func (agentConn) SetDeadline(time.Time) error      { return nil }
func (agentConn) SetReadDeadline(time.Time) error  { return nil }
func (agentConn) SetWriteDeadline(time.Time) error { return nil }
