package egress

import (
	"context"
	"log/slog"
	"net"
	"time"

	"github.com/hob/hob/internal/policy"
	"github.com/hob/hob/internal/vm/jail"
)

// Guest is one running machine, as the gateway is given it.
type Guest struct {
	Network jail.Network
	// Standing returns the same pointer until the standing changes, and a channel that is closed when it may have.
	Standing func() (*Standing, <-chan struct{})

	// These may be nil.
	Log    *slog.Logger
	Meter  *Meter
	Broker Broker
	// Answers is added to as the guest looks names up. It belongs with the guest's memory.
	Answers *Answers
}

// Standing is what has been set for a sprite from outside. It is never modified.
type Standing struct {
	policy.Subject
	Policy     policy.Network
	Injections policy.Injections
}

// Broker serves the flows that go to a connector's host, to one that has an injection, or to policy.GatewayName.
type Broker interface {
	// Claims reports whether the sprite has a connector at a host and port, or with an empty host, at any on that port.
	// It never waits.
	Claims(sprite policy.Subject, host string, port uint16) bool
	// Serve speaks HTTP on a flow until that or ctx ends, and closes it.
	Serve(ctx context.Context, caller Caller, flow Flow)
}

// Flow is a guest's connection from its first byte, which the network policy has allowed.
type Flow struct {
	Conn net.Conn
	Host string // from its SNI or first Host header: lower case, without a port or a final dot
	Port uint16
	TLS  bool
}

// Reach dials by name, through routes and the address guard.
type Reach interface {
	// Dial fails with a *Refusal if a policy or the guard is the cause.
	Dial(ctx context.Context, host string, port uint16) (net.Conn, error)
	// IsRouted reports whether an operator's --route covers a destination.
	IsRouted(host string, port uint16) bool
}

// Caller is a machine on whose behalf a broker acts. It is comparable, and the same for all of that machine's flows.
// What it dials is within the sprite's policy, grants and limits, and is cut when those no longer allow it.
type Caller interface {
	Reach
	Subject() policy.Subject
	// Injections are those of the sprite. InjectsAt says where they may go.
	Injections() policy.Injections
	// Record adds to the sprite's egress log.
	Record(Event)
	// Changed is closed when Subject may have changed, and Done when the machine has gone.
	Changed() <-chan struct{}
	Done() <-chan struct{}
}

// InjectsAt reports whether injected headers may go to a destination: by TLS on port 443, or plainly on port 80 of a route.
func InjectsAt(reach Reach, host string, port uint16, isTLS bool) bool {
	return isTLS && port == 443 || !isTLS && port == 80 && reach.IsRouted(host, port)
}

// Refusal is why a destination is closed, in words that the guest may be shown.
type Refusal struct{ Why string }

func (r *Refusal) Error() string { return r.Why }

// Event is one decision, for the egress log. Its text can come from the guest.
type Event struct {
	Time     time.Time
	Protocol string // dns, tcp, udp, tls or http
	Host     string // the name if one is known, and otherwise the address
	Port     uint16
	Allowed  bool
	Rule     string // what decided
	// WouldDeny marks what was allowed only because the policy is report-only.
	WouldDeny bool
	// Closed marks a denial that no network policy could lift: by the address guard, a limit or a connector.
	Closed bool

	// These are for a request through a connector.
	Connector, Method, Path string
	Tool                    string // of an MCP server
	Status                  int
}
