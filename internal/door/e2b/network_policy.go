package e2b

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"go4.org/netipx"

	"github.com/hob/hob/internal/catalog"
	"github.com/hob/hob/internal/policy"
)

const (
	allTraffic      = "0.0.0.0/0"
	maxDestinations = 1000 // in each list
	maxDNSServers   = 10
)

var (
	everyAddress = netip.MustParsePrefix(allTraffic)
	// usualResolver is the one that E2B's sandboxes ask, so programs allow it in order to look names up.
	usualResolver = netip.MustParseAddr("8.8.8.8")
	// namedPorts are those on which E2B judges by name.
	namedPorts = []int{80, 443}
	// anyLookup lets every name resolve and opens nothing, since under a policy hob itself answers this port.
	anyLookup = policy.Rule{Domain: "*", Action: policy.Allow, Ports: []int{53}}
)

// destinations are a list of E2B's, without the IPv6 ranges that no sandbox can reach anyway.
type destinations struct {
	ranges  netipx.IPSetBuilder
	domains []string
}

func parseDestinations(field string, entries []string) (*destinations, error) {
	if len(entries) > maxDestinations {
		return nil, fmt.Errorf("%s has more than %d entries; a wildcard or a wider range can replace many", field, maxDestinations)
	}
	list := new(destinations)
	for _, entry := range entries {
		if p, ok := parseRange(entry); ok {
			if p.Addr().Is4() {
				list.ranges.AddPrefix(p)
			}
			continue
		}
		domain, err := parseDomain(entry)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", field, err)
		}
		list.domains = append(list.domains, domain)
	}
	return list, nil
}

func parseRange(entry string) (netip.Prefix, bool) {
	p, err := netip.ParsePrefix(entry)
	if addr, notAddress := netip.ParseAddr(entry); notAddress == nil {
		p, err = addr.Prefix(addr.BitLen())
	}
	if err == nil && p.Addr().Is4In6() && p.Bits() >= 96 {
		p = netip.PrefixFrom(p.Addr().Unmap(), p.Bits()-96)
	}
	return p.Masked(), err == nil
}

// parseDomain takes no URL, of which a native rule would keep only the host, and so allow more than was meant.
func parseDomain(entry string) (string, error) {
	rule, err := policy.Rule{Domain: entry, Action: policy.Allow}.Normal()
	if strings.TrimSpace(entry) == "" || strings.ContainsAny(entry, ":/@?#") || err == nil && rule.Domain == "" {
		return "", fmt.Errorf("%.300q is not valid; give a domain such as example.com or *.example.com with no scheme, port or path, or a range such as 192.0.2.0/24", entry)
	}
	return rule.Domain, err
}

func (l *destinations) set() *netipx.IPSet {
	set, _ := l.ranges.IPSet() // it was given only valid ranges
	return set
}

// policyOf translates E2B's rules, in which an allowance beats a denial and the rest is open, into hob's, in which a
// denied range beats everything and the rest is closed.
func policyOf(asked catalog.SandboxRules) (network policy.Network, err error) {
	allow, err := parseDestinations("allowOut", asked.Allow)
	if err != nil {
		return network, err
	}
	deny, err := parseDestinations("denyOut", asked.Deny)
	if err != nil {
		return network, err
	} else if len(deny.domains) > 0 {
		return network, fmt.Errorf("denyOut takes addresses and ranges, not the domain %q; deny %s and list what is needed in allowOut", deny.domains[0], allTraffic)
	}
	if asked.Internet != nil && !*asked.Internet {
		deny.ranges.AddPrefix(everyAddress)
	}
	deniesAll := deny.set().ContainsPrefix(everyAddress)
	if len(allow.domains) > 0 && !deniesAll {
		return network, fmt.Errorf("allowOut has a domain, which means nothing unless the rest is closed; add ALL_TRAFFIC (%s) to denyOut", allTraffic)
	}
	looksUp, err := allow.addResolvers(asked.DNSServers)
	if err != nil {
		return network, err
	}

	deny.ranges.RemoveSet(allow.set())
	switch closed := deny.set().Prefixes(); {
	case len(closed) == 0:
	case deniesAll:
		network.Rules = allow.allowlist(looksUp)
	default:
		network.Rules = append([]policy.Rule{{Domain: "*", Action: policy.Allow}, {CIDR: allTraffic, Action: policy.Allow}}, rangeRules(policy.Deny, closed)...)
	}
	if network, err = network.Normal(); err != nil {
		return network, fmt.Errorf("allowOut cuts denyOut into too many ranges: %w", err)
	}
	return network, nil
}

// addResolvers also reports whether names that are not allowed must resolve, since they may lead into an allowed range.
// Other servers may have been chosen because they filter, and hob answers in their place, so those open no lookup.
func (l *destinations) addResolvers(servers []string) (looksUp bool, _ error) {
	hasDomains, hasRanges := len(l.domains) > 0, len(l.set().Ranges()) > 0
	for i, server := range servers {
		addr, err := netip.ParseAddr(server)
		if err != nil || !addr.Is4() || i >= maxDNSServers {
			return false, fmt.Errorf("dnsServers takes up to %d IPv4 addresses", maxDNSServers)
		} else if hasDomains {
			l.ranges.Add(addr)
		}
	}
	return l.set().Contains(usualResolver) || hasDomains && hasRanges && servers == nil, nil
}

func (l *destinations) allowlist(looksUp bool) (rules []policy.Rule) {
	for _, domain := range slices.Compact(slices.Sorted(slices.Values(l.domains))) {
		rules = append(rules, policy.Rule{Domain: domain, Action: policy.Allow, Ports: namedPorts})
	}
	if rules = append(rules, rangeRules(policy.Allow, l.set().Prefixes())...); looksUp {
		rules = append(rules, anyLookup)
	}
	if len(rules) == 0 {
		return []policy.Rule{{Domain: "*", Action: policy.Deny}} // a policy with no rule is open
	}
	return rules
}

func rangeRules(action string, ranges []netip.Prefix) (rules []policy.Rule) {
	for _, p := range ranges {
		rules = append(rules, policy.Rule{CIDR: p.String(), Action: action})
	}
	return rules
}

func isSameRule(a, b policy.Rule) bool { return a.String() == b.String() }

// describes reports whether a policy is still the one that some rules gave.
func describes(asked catalog.SandboxRules, now policy.Network) bool {
	then, err := policyOf(asked)
	return err == nil && !now.BlockAll && (!now.ReportOnly || now.IsOpen()) && slices.EqualFunc(then.Rules, now.Rules, isSameRule)
}

// outlineOf puts any policy in E2B's terms. Where those fall short, it shows as open some of what is closed, and never the reverse.
func outlineOf(network policy.Network) (outline catalog.SandboxRules) {
	if network.BlockAll {
		return catalog.SandboxRules{Deny: []string{allTraffic}, Internet: new(false)}
	} else if network.IsOpen() || network.ReportOnly {
		return outline
	}
	for _, rule := range network.Rules {
		switch {
		case rule.Include != "":
			outline.Allow = append(outline.Allow, policy.Defaults()...)
		case rule.Action == policy.Allow && !isSameRule(rule, anyLookup):
			outline.Allow = append(outline.Allow, rule.Domain+rule.CIDR)
		case rule.Action == policy.Deny && rule.CIDR != "" && len(rule.Ports) == 0:
			outline.Deny = append(outline.Deny, rule.CIDR)
		}
	}
	if slices.Contains(outline.Allow, allTraffic) {
		return catalog.SandboxRules{Deny: outline.Deny}
	}
	return catalog.SandboxRules{Allow: outline.Allow, Deny: []string{allTraffic}}
}
