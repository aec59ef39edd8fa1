//go:build linux

package egress

import (
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/miekg/dns"
	"golang.org/x/time/rate"

	"github.com/hob/hob/internal/policy"
	"github.com/hob/hob/internal/vm/jail"
)

// DialFunc is net.Dialer's DialContext.
type DialFunc func(ctx context.Context, network, address string) (net.Conn, error)

// Options configure a Gateway. The zero value opens the public internet, with the host's DNS.
type Options struct {
	Routes     []policy.Route
	Resolver   string // as policy.ParseResolver reads it; "" means the servers in /etc/resolv.conf
	RoutesOnly bool   // close everything but Routes and grants, and ask upstream about no other name
	Log        *slog.Logger

	// Record, if set, is told of each decision. It must not block.
	Record func(policy.Subject, Event)
	// Grants, if set, returns the same pointer until an organization's grants change, and a channel that is then closed.
	Grants func(org string) (*policy.Grants, <-chan struct{})
	// Hold, if set, is called before a flow is judged, and may wait briefly. Grants and connectors are kept fresh until release.
	Hold func(org string) (release func())
	// Attest signs a statement of which sprite is calling, for the proxy of a forward.
	Attest func(ctx context.Context, sprite policy.Subject, proxy, destination string) (string, error)
	// DialSprite connects to a port in another sprite, which it wakes.
	DialSprite func(ctx context.Context, org, name string, port uint16) (net.Conn, error)

	// IsPeer, if set, reports whether an address is another host's of the same fleet, and so closed like this host's own.
	IsPeer func(netip.Addr) bool

	// These stand in for the outside world when they are not nil.
	Dial     DialFunc
	Upstream func(ctx context.Context, query *dns.Msg) (*dns.Msg, error)
	IsHost   func(netip.Addr) (bool, error)
}

// Gateway serves all the guests of one server.
type Gateway struct {
	routes     routeTable
	routesOnly bool
	guard      policy.Guard
	dial       DialFunc
	upstream   func(context.Context, *dns.Msg) (*dns.Msg, error)
	limits     limits
	budget     *budget
	log        *slog.Logger

	record     func(policy.Subject, Event)
	grants     func(org string) (*policy.Grants, <-chan struct{})
	hold       func(org string) (release func())
	attest     func(ctx context.Context, sprite policy.Subject, proxy, destination string) (string, error)
	dialSprite func(ctx context.Context, org, name string, port uint16) (net.Conn, error)
	proxyRoots *x509.CertPool // nil means the host's

	own *link // for the server's own calls
}

// New checks the options. It opens nothing, so a Gateway needs no closing.
func New(o Options) (*Gateway, error) {
	routes, err := newRouteTable(o.Routes)
	if err != nil {
		return nil, err
	}
	if o.Resolver != "" {
		if o.Resolver, err = policy.ParseResolver(o.Resolver); err != nil {
			return nil, err
		}
	}
	budget, err := hostBudget()
	if err != nil {
		return nil, fmt.Errorf("read the limit on open files: %w", err)
	}
	if o.Dial == nil {
		o.Dial = new(net.Dialer).DialContext
	}
	if o.Upstream == nil {
		o.Upstream = upstream{resolver: o.Resolver, resolvConf: "/etc/resolv.conf", dial: o.Dial}.exchange
	}
	if o.IsHost == nil {
		o.IsHost = isHost
	}
	if isOwn := o.IsHost; o.IsPeer != nil {
		o.IsHost = func(addr netip.Addr) (bool, error) {
			if o.IsPeer(addr) {
				return true, nil
			}
			return isOwn(addr)
		}
	}
	g := &Gateway{
		routes: routes, routesOnly: o.RoutesOnly, guard: policy.Guard{IsHost: o.IsHost},
		dial: o.Dial, upstream: o.Upstream, limits: defaultLimits, budget: budget,
		log:    cmp.Or(o.Log, slog.New(slog.DiscardHandler)),
		record: o.Record, grants: o.Grants, hold: o.Hold, attest: o.Attest, dialSprite: o.DialSprite,
	}
	g.own = g.newLink(Guest{})
	g.own.queries.SetLimit(rate.Inf)
	return g, nil
}

// link is the gateway's state for one guest.
type link struct {
	*Gateway
	share    *share
	newFlows *rate.Limiter
	queries  *rate.Limiter
	floods   *rate.Limiter // of events about what was over a limit
	refusals *refusalLog
	meter    *Meter
	broker   Broker
	answers  *Answers
	wg       sync.WaitGroup
	done     <-chan struct{}

	standing  func() (*Standing, <-chan struct{})
	compiling sync.Mutex
	latest    atomic.Pointer[view]
	permits   permits
}

func (g *Gateway) newLink(guest Guest) *link {
	return &link{
		Gateway:  g,
		share:    &share{budget: g.budget, max: g.limits.open},
		newFlows: rate.NewLimiter(g.limits.flowRate, g.limits.flowBurst),
		queries:  rate.NewLimiter(g.limits.queryRate, g.limits.queryBurst),
		floods:   rate.NewLimiter(rate.Every(logInterval), logBurst),
		refusals: newRefusalLog(cmp.Or(guest.Log, g.log)),
		meter:    guest.Meter, broker: guest.Broker, answers: cmp.Or(guest.Answers, new(Answers)), standing: guest.Standing,
	}
}

// Serve carries one guest's traffic until ctx ends, and returns once every flow is closed.
// It leaves the guest's network open, which may then be served again.
func (g *Gateway) Serve(ctx context.Context, guest Guest) {
	l, n := g.newLink(guest), guest.Network
	l.done = ctx.Done()
	l.wg.Go(func() { l.follow(ctx) })
	l.wg.Go(func() { l.acceptTCP(ctx, n.TCP) })
	l.wg.Go(func() { newUDPRelay(l, n.Raw).receive(ctx, n.UDP) })
	<-ctx.Done()
	setDeadline(n, time.Now())
	l.permits.end()
	l.wg.Wait()
	setDeadline(n, time.Time{})
}

// setDeadline ignores errors, which say only that the jail has closed its sockets.
func setDeadline(n jail.Network, t time.Time) {
	for _, socket := range []io.Closer{n.TCP, n.UDP, n.Raw} {
		if s, ok := socket.(interface{ SetDeadline(time.Time) error }); ok {
			_ = s.SetDeadline(t)
		} else {
			socket.Close()
		}
	}
}

// carryOn decides whether to read from one of the jail's sockets again after err.
// It pauses first, since the likely cause is a passing want of descriptors or memory.
func (l *link) carryOn(ctx context.Context, protocol string, err error) bool {
	if ctx.Err() != nil || errors.Is(err, net.ErrClosed) {
		return false
	}
	l.refusals.add(protocol, "any", err)
	select {
	case <-ctx.Done():
		return false
	case <-time.After(100 * time.Millisecond):
		return true
	}
}
