//go:build linux

package oci

import (
	"context"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hob/hob/internal/policy"
)

// silenceLimit is how long a registry may send nothing.
const silenceLimit = time.Minute

// Network is a pull's ways out.
type Network struct {
	// Dial reaches public addresses and the operator's routes, and refuses all else.
	Dial     func(ctx context.Context, host string, port uint16) (net.Conn, error)
	IsRouted func(host string, port uint16) bool
	// These two are unguarded, and serve only a registry that an operator names. Without Resolve, that takes an address.
	Resolve      func(ctx context.Context, host string) ([]netip.Addr, error)
	DialDirectly func(ctx context.Context, address netip.AddrPort) (net.Conn, error)
}

// Refusal is the error for Dial to give when the guard has closed an address.
func Refusal(host string, port uint16, why string) error {
	return errorf(ErrDenied, "the server may not reach %.300q (%s); its operator can allow that with --route",
		net.JoinHostPort(host, strconv.Itoa(int(port))), why)
}

// reach is the way out for one pull. Every connection passes through it: those of redirects and token services too.
type reach struct {
	Network
	host  string
	ports []uint16
	// private is where the registry itself is, if an operator named one on this host or its network.
	private   []netip.Addr
	transport *http.Transport
}

// isNearby leaves out link-local and metadata addresses, where no registry is.
func isNearby(addr netip.Addr) bool {
	return slices.Contains([]string{"loopback address", "private address", "carrier NAT address"}, policy.JudgeRange(addr).Why)
}

func (n Network) reachFor(ctx context.Context, registry string, byOperator bool) *reach {
	r := &reach{Network: n, host: strings.ToLower(strings.Trim(registry, "[]")), ports: []uint16{443, 80}}
	if host, port, err := splitAddress(registry); err == nil {
		r.host, r.ports = host, []uint16{port}
	}
	r.transport = &http.Transport{
		DialContext: r.dial, ForceAttemptHTTP2: true, DisableCompression: true,
		TLSHandshakeTimeout: silenceLimit, ResponseHeaderTimeout: silenceLimit, IdleConnTimeout: silenceLimit, MaxResponseHeaderBytes: 64 << 10,
	}
	if !byOperator || r.isRouted() {
		return r
	}
	var addrs []netip.Addr
	if addr, err := netip.ParseAddr(r.host); err == nil {
		addrs = []netip.Addr{addr}
	} else if strings.HasSuffix("."+r.host, ".localhost") {
		addrs = []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1}), netip.IPv6Loopback()}
	} else if n.Resolve != nil {
		addrs, _ = n.Resolve(ctx, r.host) // Dial will say what is wrong with the name
	}
	if !slices.ContainsFunc(addrs, func(addr netip.Addr) bool { return !isNearby(addr) }) {
		r.private = addrs
	}
	return r
}

func splitAddress(address string) (string, uint16, error) {
	host, digits, err := net.SplitHostPort(address)
	if err != nil {
		return "", 0, err
	}
	port, err := strconv.ParseUint(digits, 10, 16)
	return strings.ToLower(host), uint16(port), err
}

func (r *reach) isRouted() bool {
	return slices.ContainsFunc(r.ports, func(port uint16) bool { return r.IsRouted(r.host, port) })
}

func (r *reach) isLoopback() bool {
	return len(r.private) > 0 && !slices.ContainsFunc(r.private, func(addr netip.Addr) bool { return !addr.Unmap().IsLoopback() })
}

func (r *reach) isRegistry(host string, port uint16) bool {
	return host == r.host && slices.Contains(r.ports, port)
}

func (r *reach) dial(ctx context.Context, _, address string) (conn net.Conn, err error) {
	host, port, err := splitAddress(address)
	if err != nil {
		return nil, err
	}
	if len(r.private) == 0 || !r.isRegistry(host, port) {
		return r.Dial(ctx, host, port)
	}
	for _, addr := range r.private {
		if conn, err = r.DialDirectly(ctx, netip.AddrPortFrom(addr.Unmap(), port)); err == nil {
			break
		}
	}
	return conn, err
}

// RoundTrip keeps logins and images off plain HTTP, wherever the library or a redirect would send them.
func (r *reach) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.URL.Scheme != "https" {
		host, port, err := splitAddress(request.URL.Host)
		if err != nil {
			host, port = strings.ToLower(request.URL.Hostname()), 80
		}
		if isOwn := r.isLoopback() && r.isRegistry(host, port); !isOwn && !r.IsRouted(host, port) {
			return nil, errorf(ErrDenied, "%.200q is refused: plain HTTP needs a --route, or an admin's token and a registry on the server's loopback", "http://"+request.URL.Host)
		}
	}
	return r.transport.RoundTrip(request)
}
