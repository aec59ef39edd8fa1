// Package policy makes hob's decisions about what a guest may reach. It does no I/O.
package policy

import "net/netip"

// Verdict is a decision and its reason. The zero value denies.
type Verdict struct {
	Allow bool
	Why   string
}

// Guard keeps guests to the public internet. The zero value denies every address.
type Guard struct {
	// IsHost reports whether an address is the host's own. It is asked each time, because those change.
	IsHost func(netip.Addr) (bool, error)
}

type closedRange struct {
	prefix netip.Prefix
	why    string
}

func closed(prefix, why string) closedRange { return closedRange{netip.MustParsePrefix(prefix), why} }

const (
	whyPrivate    = "private address"
	whyCarrierNAT = "carrier NAT address"
)

func closedRangeOf(addr netip.Addr) (closedRange, bool) {
	for _, r := range closedRanges {
		if r.prefix.Contains(addr) {
			return r, true
		}
	}
	return closedRange{}, false
}

// The first match gives the reason. The IPv4 documentation ranges lead nowhere, and are left open for tests.
var closedRanges = []closedRange{
	closed("169.254.169.254/32", "cloud metadata address"),
	closed("168.63.129.16/32", "cloud metadata address"),   // Azure
	closed("100.100.100.200/32", "cloud metadata address"), // Alibaba
	closed("192.0.0.192/32", "cloud metadata address"),     // Oracle
	closed("fd00:ec2::254/128", "cloud metadata address"),  // AWS

	closed("0.0.0.0/32", "unspecified address"),
	closed("255.255.255.255/32", "broadcast address"),
	closed("127.0.0.0/8", "loopback address"),
	closed("10.0.0.0/8", whyPrivate),
	closed("172.16.0.0/12", whyPrivate),
	closed("192.168.0.0/16", whyPrivate),
	closed("169.254.0.0/16", "link-local address"),
	closed("100.64.0.0/10", whyCarrierNAT),
	closed("224.0.0.0/4", "multicast address"),
	closed("0.0.0.0/8", "reserved address"),
	closed("192.0.0.0/24", "reserved address"),
	closed("192.88.99.0/24", "reserved address"),
	closed("198.18.0.0/15", "reserved address"),
	closed("240.0.0.0/4", "reserved address"),

	closed("::/128", "unspecified address"),
	closed("::1/128", "loopback address"),
	closed("fc00::/7", whyPrivate),
	closed("fec0::/10", whyPrivate),
	closed("fe80::/10", "link-local address"),
	closed("ff00::/8", "multicast address"),
	closed("::/96", "IPv4-compatible address"),
	closed("::ffff:0:0:0/96", "IPv4-translated address"),
	closed("64:ff9b:1::/48", "local NAT64 address"),
	closed("2001::/32", "Teredo tunnel address"),
	closed("2002::/16", "6to4 tunnel address"),
	closed("2001::/23", "reserved address"),
	closed("2001:db8::/32", "reserved address"),
	closed("3fff::/20", "reserved address"),
}

var (
	globalIPv6 = netip.MustParsePrefix("2000::/3")
	nat64      = netip.MustParsePrefix("64:ff9b::/96")
)

// Judge decides whether a guest may reach addr. The caller must dial that very address, not a name for it.
func (g Guard) Judge(addr netip.Addr) Verdict {
	switch {
	case !addr.IsValid():
		return Verdict{Why: "not an address"}
	case addr.Zone() != "":
		return Verdict{Why: "address scoped to one of the host's interfaces"}
	}
	addr = addr.Unmap()
	if r, ok := closedRangeOf(addr); ok {
		return Verdict{Why: r.why}
	}
	if addr.Is6() && !globalIPv6.Contains(addr) && !nat64.Contains(addr) {
		return Verdict{Why: "reserved address"}
	}
	if inner, ok := carriedIPv4(addr); ok {
		if verdict := g.Judge(inner); !verdict.Allow {
			return Verdict{Why: verdict.Why + " inside an IPv6 address"}
		}
	}
	return g.judgePublic(addr)
}

// JudgeRange is Guard.Judge by an address's range alone, for a caller that judges the host's own addresses apart.
func JudgeRange(addr netip.Addr) Verdict {
	return Guard{IsHost: func(netip.Addr) (bool, error) { return false, nil }}.Judge(addr)
}

func (g Guard) judgePublic(addr netip.Addr) Verdict {
	if g.IsHost == nil {
		return Verdict{Why: "the host's own addresses are unknown"}
	}
	switch own, err := g.IsHost(addr); {
	case err != nil:
		return Verdict{Why: "the host's own addresses are unknown: " + err.Error()}
	case own:
		return Verdict{Why: "the host's own address"}
	}
	return Verdict{Allow: true, Why: "public address"}
}

// carriedIPv4 finds where a NAT64 or ISATAP address really leads.
func carriedIPv4(addr netip.Addr) (netip.Addr, bool) {
	b := addr.As16()
	isatap := b[8]&^0x03 == 0 && b[9] == 0 && b[10] == 0x5e && b[11] == 0xfe
	return netip.AddrFrom4([4]byte(b[12:])), addr.Is6() && (isatap || nat64.Contains(addr))
}
