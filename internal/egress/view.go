//go:build linux

package egress

import (
	"context"
	"net/netip"
	"slices"
	"strconv"

	"github.com/hob/hob/internal/policy"
	"github.com/hob/hob/internal/vm/jail"
)

// view is all that has been set for a sprite at one moment, ready for decisions. It is never modified.
type view struct {
	standing *Standing
	grants   *policy.Grants

	rules          *policy.Rules
	open, enforced bool // a report-only policy is neither
	openings       *policy.Openings
	granted        map[netip.Addr]string // names, by the addresses that stand in for them
}

var noStanding = new(Standing)

// settings returns what is set now, and channels that are closed when it may have changed.
func (l *link) settings() (standing *Standing, grants *policy.Grants, moved, regranted <-chan struct{}) {
	if l.standing == nil {
		return noStanding, nil, nil, nil
	}
	if standing, moved = l.standing(); l.grants != nil {
		grants, regranted = l.grants(standing.Org)
	}
	return standing, grants, moved, regranted
}

// keepFresh lasts as long as a flow, so that only a host with traffic asks the store for other hosts' changes.
func (l *link) keepFresh() (release func()) {
	if l.hold == nil || l.standing == nil {
		return func() {}
	}
	standing, _ := l.standing()
	return l.hold(standing.Org)
}

// view asks each time, so that a change holds for new flows from the moment that it is acknowledged.
func (l *link) view() *view {
	l.compiling.Lock()
	defer l.compiling.Unlock()
	standing, grants, _, _ := l.settings()
	old := l.latest.Load()
	if old != nil && old.standing == standing && old.grants == grants {
		return old
	}
	v := &view{standing: standing, grants: grants, openings: grants.For(standing.Subject), granted: map[netip.Addr]string{}}
	v.open = standing.Policy.IsOpen()
	v.enforced = !v.open && !standing.Policy.ReportOnly
	if old != nil && old.standing == standing {
		v.rules = old.rules
	} else {
		v.rules = standing.Policy.Compile()
	}
	for _, name := range slices.Sorted(v.openings.Names()) {
		v.granted[standInFor(name, 0)] = name
	}
	l.latest.Store(v)
	return v
}

// follow cuts the flows that a change no longer allows, until ctx ends.
func (l *link) follow(ctx context.Context) {
	for reviewed := (*view)(nil); ; {
		_, _, moved, regranted := l.settings()
		if v := l.view(); v != reviewed {
			reviewed = v
			for _, p := range l.permits.list() {
				p.review()
			}
		}
		select {
		case <-ctx.Done():
			return
		case <-moved:
		case <-regranted:
		}
	}
}

var (
	gatewayAddress = netip.AddrPortFrom(netip.MustParseAddr(jail.GatewayIP), policy.GatewayPort)
	standIns       = netip.MustParsePrefix("198.18.0.0/15")
)

// standInFor gives the addresses that may stand for a name, in order of preference.
func standInFor(name string, choice int) netip.Addr {
	if choice > 0 {
		name += "/" + strconv.Itoa(choice)
	}
	return policy.Route{Name: name}.Address()
}

// localAddress answers for the names that upstream need not know: the gateway's, and those routed, granted or forwarded.
func (l *link) localAddress(v *view, name string) (netip.Addr, bool) {
	if name == policy.GatewayName {
		return gatewayAddress.Addr(), true
	}
	addr, routed := l.routes.lookup(name)
	if routed || !v.isDiverted(name) {
		return addr, routed
	}
	const choices = 8
	for choice := range choices {
		addr = standInFor(name, choice)
		if others := l.namesAt(v, addr); len(others) == 0 || others[0] == name {
			break
		}
	}
	l.answers.Add(name, addr)
	return addr, true
}

func (v *view) grantsAreUnknown() bool { return v.grants != nil && v.grants.Unknown }

// isDiverted reports whether a grant or a forward covers a name.
func (v *view) isDiverted(name string) bool {
	return v.openings.HasName(name) || v.openings.Forward(name) != nil && isPlainName(name)
}

// namesAt returns the names by which the guest may know an address, the likeliest first.
func (l *link) namesAt(v *view, addr netip.Addr) []string {
	if name, routed := l.routes.names[addr]; routed {
		return []string{name}
	}
	if _, routed := l.routes.lookup(policy.GatewayName); routed && addr == gatewayAddress.Addr() {
		return []string{policy.GatewayName}
	}
	names := l.answers.Names(addr)
	if name, granted := v.granted[addr]; granted && !slices.Contains(names, name) {
		names = append(names, name)
	}
	return names
}

// isClaimed reports whether the sprite has a connector or an injection at a name, or with none, at any name on the port.
func (l *link) isClaimed(v *view, name string, port uint16) bool {
	return l.broker != nil && (l.injects(v.standing.Injections, name, port) || l.broker.Claims(v.standing.Subject, name, port))
}

func (l *link) injects(in policy.Injections, name string, port uint16) bool {
	if name == "" {
		return len(in.Rules) > 0 && (port == httpsPort || port == httpPort)
	}
	return len(in.Rules) > 0 && InjectsAt(l.Gateway, name, port, port == httpsPort) &&
		slices.ContainsFunc(in.For(name), func(rule policy.Injection) bool { return len(rule.Headers) > 0 })
}
