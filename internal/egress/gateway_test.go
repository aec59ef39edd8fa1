//go:build linux

package egress

import (
	"errors"
	"net"
	"net/netip"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/miekg/dns"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/hob/hob/internal/policy"
	"github.com/hob/hob/internal/vm/jail"
)

var protocols = []string{"tcp", "udp"}

func TestClosedAddressesAreNeverDialled(t *testing.T) {
	var w world
	w.echo(t, server)
	guest := newGuest(t, w.gateway(Options{}))
	check(guest.ping(t, "tcp", server))
	w.dialled.take()

	w.hostIP.Store("192.0.2.1", true) // the host gains an address that was open a moment ago
	for _, network := range protocols {
		guest.wantRefusal(t, network, server, "the host's own address")
		guest.wantRefusal(t, network, jail.GatewayIP+":80", "private address")
		guest.wantRefusal(t, network, jail.GatewayIP+":1", "private address")
		guest.wantRefusal(t, network, "198.18.0.1:80", "reserved address")
	}
	if dialled := w.dialled.take(); dialled != "" {
		t.Errorf("dialled %s", dialled)
	}
}

func TestARouteOpensOnlyItsPort(t *testing.T) {
	var w world
	w.echo(t, "model-host:11434")
	w.echo(t, "192.0.2.1:443")
	guest := newGuest(t, w.gateway(Options{Upstream: zone}, "llm.internal:80=model-host:11434",
		"llm.internal:53=model-host:11434", "one.example:80=model-host:11434", "inner.example:80=model-host:11434"))
	llm, public, inner := guest.lookup(t, "LLM.Internal."), guest.lookup(t, "one.example."), guest.lookup(t, "inner.example.")

	for _, network := range protocols {
		for address, want := range map[string]string{
			llm + ":80": "model-host:11434", llm + ":53": "model-host:11434",
			public + ":80": "model-host:11434", public + ":443": "192.0.2.1:443",
		} {
			if err, dialled := guest.ping(t, network, address), w.dialled.take(); err != nil || dialled != network+" "+want+"\n" {
				t.Errorf("%s to %s: dialled %q, %v; want %s", network, address, dialled, err, want)
			}
		}
		guest.wantRefusal(t, network, llm+":11434", "to=llm.internal:11434")
		guest.wantRefusal(t, network, inner+":443", "private address")
	}
	if dialled := w.dialled.take(); dialled != "" {
		t.Errorf("dialled %s", dialled)
	}
}

func TestRoutesOnlyClosesEverythingElse(t *testing.T) {
	var w world
	w.echo(t, server)
	w.echo(t, "127.0.0.1:3142")
	w.serveZone(t, testResolver)
	guest := newGuest(t, w.gateway(Options{RoutesOnly: true}, "one.example:80=127.0.0.1:3142"))
	routed := guest.lookup(t, "one.example.")
	for _, network := range protocols {
		guest.wantRefusal(t, network, server, "--outbound routes")
		guest.wantRefusal(t, network, routed+":443", "--outbound routes")
		for _, kind := range []uint16{dns.TypeA, dns.TypeAAAA, dns.TypeTXT} {
			conn := guest.dial(t, network, gatewayDNS)
			if got := exchange(t, conn, question("sub.one.example.", kind)); got.Rcode != dns.RcodeRefused {
				t.Errorf("got %v", got)
			}
			if got := exchange(t, conn, question("one.example.", kind)); got.Rcode != dns.RcodeSuccess {
				t.Errorf("got %v", got)
			}
		}
		guest.log.take()
		if err, dialled := guest.ping(t, network, routed+":80"), w.dialled.take(); err != nil || dialled != network+" 127.0.0.1:3142\n" {
			t.Errorf("dialled %q, %v", dialled, err)
		}
	}
}

func TestOnlyTheGatewayAnswersPing(t *testing.T) {
	guest := newGuest(t, new(world).gateway(Options{}))
	var socket net.PacketConn
	guest.inside(func() { socket = must(net.ListenPacket("ip4:icmp", "")) })
	defer socket.Close()
	check(socket.SetDeadline(time.Now().Add(patience)))
	echoRequest := []byte{8, 0, 0xf7, 0xff, 0, 0, 0, 0}
	for _, address := range []string{"192.0.2.1", jail.GatewayIP} {
		must(socket.WriteTo(echoRequest, &net.IPAddr{IP: net.ParseIP(address)}))
	}
	if _, from, err := socket.ReadFrom(make([]byte, 100)); err != nil || from.String() != jail.GatewayIP {
		t.Errorf("the first answer came from %v, %v", from, err)
	}
}

func TestNewRefusesBadOptions(t *testing.T) {
	route := func(name, host string) policy.Route {
		return policy.Route{Name: name, Port: 80, Host: host, HostPort: 80}
	}
	var twins []policy.Route
	for i, seen := 0, map[netip.Addr]policy.Route{}; twins == nil; i++ {
		r := route("n"+strconv.Itoa(i), "a")
		if other, ok := seen[r.Address()]; ok {
			twins = []policy.Route{other, r}
		}
		seen[r.Address()] = r
	}
	for want, o := range map[string]Options{
		"keep one":     {Routes: []policy.Route{route("db", "a"), route("DB.", "b")}},
		"rename one":   {Routes: twins},
		"missing":      {Routes: []policy.Route{{}}},
		"limit of 256": {Routes: make([]policy.Route, maxRoutes+1)},
		"no scheme":    {Resolver: "https://dns.example"},
	} {
		if _, err := New(o); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

func TestIsHostSeesAddressesComeAndGo(t *testing.T) {
	newNamespace(t)(func() {
		defer addGuestNIC().Close()
		nic, loopback := must(netlink.LinkByName("eth0")), must(netlink.LinkByName("lo"))
		want := func(address string, own bool) {
			if got, err := isHost(netip.MustParseAddr(address)); got != own || err != nil {
				t.Errorf("%s: got %t, %v", address, got, err)
			}
		}
		want("203.0.113.7", false)
		want("2001:db8::7", false) // which has no route at all

		address := must(netlink.ParseAddr("203.0.113.7/24"))
		_, wholeRange, _ := net.ParseCIDR("198.51.100.0/24")
		check(errors.Join(netlink.AddrAdd(nic, address), netlink.LinkSetUp(loopback), netlink.RouteAdd(&netlink.Route{
			Type: unix.RTN_LOCAL, Scope: unix.RT_SCOPE_HOST, Table: unix.RT_TABLE_LOCAL, LinkIndex: loopback.Attrs().Index, Dst: wholeRange,
		})))
		want("203.0.113.7", true)
		want("203.0.113.255", true)
		want("203.0.113.8", false)
		want("198.51.100.99", true)

		check(netlink.AddrDel(nic, address))
		want("203.0.113.7", false)
	})
}

func TestAnotherNodesAddressIsClosedInEverySpelling(t *testing.T) {
	peer := netip.MustParseAddr("203.0.113.7")
	g := must(New(Options{IsHost: func(netip.Addr) (bool, error) { return false, nil }, IsPeer: func(addr netip.Addr) bool { return addr == peer }}))
	for given, want := range map[string]bool{"203.0.113.7": false, "::ffff:203.0.113.7": false, "64:ff9b::203.0.113.7": false, "203.0.113.8": true} {
		if got := g.guard.Judge(netip.MustParseAddr(given)); got.Allow != want {
			t.Errorf("%s: %+v", given, got)
		}
	}
}
