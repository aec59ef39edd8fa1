package e2b

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/hob/hob/internal/auth"
	"github.com/hob/hob/internal/catalog"
	"github.com/hob/hob/internal/policy"
	"github.com/hob/hob/internal/sandbox"
	"github.com/hob/hob/internal/sprite"
)

// modelFlow is to an address, under the name that the guest gave it, if any.
type modelFlow struct {
	name string
	addr netip.Addr
	port uint16
}

func modelCovers(entries []string, addr netip.Addr) bool {
	return slices.ContainsFunc(entries, func(entry string) bool {
		p, err := netip.ParsePrefix(entry)
		return entry == addr.String() || err == nil && p.Contains(addr)
	})
}

func modelNames(entries []string, name string) bool {
	return name != "" && slices.ContainsFunc(entries, func(entry string) bool {
		return entry == name || entry[0] == '*' && strings.HasSuffix(name, entry[1:])
	})
}

// modelAllows is E2B's firewall, read straight from its description.
func modelAllows(rules catalog.SandboxRules, f modelFlow) bool {
	hasDomain := slices.ContainsFunc(rules.Allow, func(entry string) bool { return strings.HasSuffix(entry, "test") || entry == "*" })
	switch {
	case modelCovers(rules.Allow, f.addr), modelNames(rules.Allow, f.name) && (f.port == 80 || f.port == 443), hasDomain && modelCovers(rules.DNSServers, f.addr):
		return true
	case modelCovers(rules.Deny, f.addr), rules.Internet != nil && !*rules.Internet:
		return false
	}
	return true
}

type modelDice struct{ *rand.Rand }

func (d modelDice) of(choices ...string) string { return choices[d.IntN(len(choices))] }

// addr draws from few values, so that ranges overlap.
func (d modelDice) addr() netip.Addr {
	return netip.MustParseAddr(d.of("8", "9", "203") + "." + d.of("0", "8") + "." + d.of("8", "113") + "." + d.of("0", "8", "9", "255"))
}

func (d modelDice) ranges() (list []string) {
	for range d.IntN(4) {
		list = append(list, d.of(d.addr().String(), fmt.Sprintf("%s/%d", d.addr(), d.IntN(33)), fmt.Sprintf("%s/%d", d.addr(), 24+d.IntN(9)), "2001:db8::/32"))
	}
	return list
}

func (d modelDice) rules() catalog.SandboxRules {
	rules := catalog.SandboxRules{Allow: d.ranges(), Deny: d.ranges(), DNSServers: [][]string{nil, {}, {d.addr().String()}}[d.IntN(3)]}
	switch d.IntN(5) {
	case 0:
		rules.Deny = append(rules.Deny, allTraffic)
	case 1:
		rules.Internet = new(false)
	case 2:
		rules.Deny, rules.Internet = append(rules.Deny, "0.0.0.0/1", "128.0.0.0/1"), new(true)
	default:
		return rules
	}
	for range d.IntN(3) {
		rules.Allow = append(rules.Allow, d.of("a.test", "*.a.test", "b.a.test", "*.test", "b.test", "*"))
	}
	return rules
}

func (d modelDice) flow() modelFlow {
	return modelFlow{d.of("", "a.test", "b.a.test", "c.b.a.test", "xa.test", "b.test", "other.example"), d.addr(), []uint16{22, 80, 443}[d.IntN(3)]}
}

func TestTranslatedRulesDecideAsE2BDoes(t *testing.T) {
	verdicts := map[bool]int{}
	for seed := range uint64(2000) {
		dice := modelDice{rand.New(rand.NewPCG(seed, 0))}
		asked := dice.rules()
		network, err := policyOf(asked)
		if err != nil || !describes(asked, network) {
			t.Fatalf("seed %d: %+v gave %+v, %v", seed, asked, network, err)
		}
		rules := network.Compile()
		for range 30 {
			f := dice.flow()
			want := modelAllows(asked, f)
			if got := rules.Decide(f.name, f.addr, f.port); got.Allow != want {
				t.Fatalf("seed %d: %+v became %v, which says %+v of %+v", seed, asked, network.Rules, got, f)
			}
			resolves := modelNames(asked.Allow, f.name) || modelAllows(asked, modelFlow{"", usualResolver, 53})
			if f.name != "" && resolves && !rules.DecideLookup(f.name).Allow {
				t.Fatalf("seed %d: %+v became %v, under which %s does not resolve", seed, asked, network.Rules, f.name)
			}
			verdicts[want]++
		}
	}
	if min(verdicts[true], verdicts[false]) < 10_000 {
		t.Errorf("the cases are lopsided: %v", verdicts)
	}
}

func TestOnlyTheUsualResolverOpensOtherNamesLookups(t *testing.T) {
	for fields, want := range map[string]bool{
		`["a.test"]`: false, `["a.test","192.0.2.1"]`: true, `["8.8.8.8"]`: true, `["192.0.2.1"]`: false,
		`["a.test"],"dnsServers":["8.8.8.8"]`:                true,
		`["a.test"],"dnsServers":["192.0.2.53"]`:             false,
		`["a.test","192.0.2.1"],"dnsServers":["192.0.2.53"]`: false,
		`["a.test","192.0.2.1"],"dnsServers":[]`:             false,
	} {
		box, err := sandboxWithNetwork(`{"denyOut":["0.0.0.0/0"],"allowOut":` + fields + `}`)
		if got := box.Settings.Network.Compile().DecideLookup("other.example").Allow; err != nil || got != want {
			t.Errorf("%s: another name resolves: %v, %v", fields, got, err)
		}
	}
}

func TestAnOutlineNeverShowsAsClosedWhatIsOpen(t *testing.T) {
	for seed := range uint64(2000) {
		dice := modelDice{rand.New(rand.NewPCG(seed, 1))}
		network := policy.Network{BlockAll: dice.IntN(10) == 0, ReportOnly: dice.IntN(10) == 0}
		for range dice.IntN(5) {
			target := dice.of("*", "a.test", "*.a.test", allTraffic, "8.0.0.0/8", dice.addr().String())
			network.Rules = append(network.Rules, policy.Rule{Domain: target, Action: dice.of(policy.Allow, policy.Deny), Ports: [][]int{nil, {443}}[dice.IntN(2)]})
		}
		network, err := network.Normal()
		if err != nil {
			t.Fatal(err)
		}
		outline, rules := outlineOf(network), network.Compile()
		for range 30 {
			f := dice.flow()
			f.port = max(f.port, 80) // E2B's lists cannot say that a name is open on another
			isOpen := rules.Decide(f.name, f.addr, f.port).Allow || network.ReportOnly && !network.BlockAll
			if isOpen && !modelAllows(outline, f) {
				t.Fatalf("seed %d: %+v is shown as %+v, which closes %+v", seed, network, outline, f)
			}
		}
	}
}

func sandboxWithNetwork(network string) (sandbox.Sandbox, error) {
	settings := sprite.Settings{Sandbox: new(catalog.Sandbox)}
	err := new(Door).applyNetwork(&request{caller: auth.Principal{Limits: policy.Limits{Prefix: "ci-"}}}, networkFields{Network: json.RawMessage(network)}, &settings)
	return sandbox.Sandbox{Sandbox: *settings.Sandbox, Settings: settings}, err
}

func withHeaderRule(domain, headers string) string {
	return fmt.Sprintf(`{"rules":{%q:[{"transform":{"headers":{%s}}}]}}`, domain, headers)
}

func TestNetworkSettingsAreRefusedByName(t *testing.T) {
	const closed = `"denyOut":["0.0.0.0/0"]`
	for network, name := range map[string]string{
		`{"denyIn":[]}`: "denyIn", `{"rules":{"a.test":[{"match":{}}]}}`: "match", `{"rules":{"a.test":[{"transform":{"body":1}}]}}`: "body", `[]`: "network",
		`{"egressProxy":{"address":"proxy.test:1080"}}`: "egressProxy", `{"exposeLocalhostPorts":false}`: "exposeLocalhostPorts",
		`{"allowOut":["a.test"]}`: "ALL_TRAFFIC", `{"denyOut":["a.test"]}`: "denyOut", `{"denyOut":["192.0.2.0/33"]}`: "denyOut", `{"denyOut":[""]}`: "denyOut",
		`{"allowOut":["https://a.test/only"],` + closed + `}`: "allowOut", `{"allowOut":["a.test:22"],` + closed + `}`: "allowOut",
		`{"dnsServers":["a.test"]}`: "dnsServers", `{"httpsPorts":[49983]}`: "httpsPorts", `{"httpsPorts":[0]}`: "httpsPorts",
		`{"maskRequestHost":"a.test/path"}`: "maskRequestHost", `{"maskRequestHost":"a\r\nb: c"}`: "maskRequestHost", `{"maskRequestHost":"a:${port}"}`: "maskRequestHost",
		`{"rules":{"a.test":[],"A.test":[]}}`: "twice", withHeaderRule("*", ""): "cannot have rules", withHeaderRule("192.0.2.1", ""): "cannot have rules",
		withHeaderRule("a.test", `"host":"b.test"`): "host", withHeaderRule("a.test", `"X_HTTP_Method_Override":"DELETE"`): "reroutes",
		withHeaderRule("a.test", `"A":"hush\r\nB: c"`): "line break", withHeaderRule("a.test", `"A":"hush","a":"hush"`): "twice",
		withHeaderRule("a.test", `"A":"hush ${e2b.identity.tokens.aws}"`): "iam", withHeaderRule("a.test", `"A":"hush ${e2b.secrets.@other/key}"`): "placeholder",
	} {
		if _, err := sandboxWithNetwork(network); err == nil || !strings.Contains(err.Error(), name) || strings.Contains(err.Error(), "hush") {
			t.Errorf("%s: %v, want a refusal with %q and no value", network, err, name)
		}
	}
}

const everyNetworkSetting = `{"allowOut":["*.A.test","192.0.2.7/24"],"denyOut":["0.0.0.0/0"],"dnsServers":[],"allowPublicTraffic":false,"maskRequestHost":"localhost:${PORT}",
	"httpsPorts":[8443],"rules":{"a.test":[{"transform":{"headers":{"A":"${x} ${e2b.secrets.one}:${e2b.secrets.two}"}}},{"transform":{"headers":{"B":""}}}]}}`

func TestTheDetailRepeatsWhatWasStored(t *testing.T) {
	box, err := sandboxWithNetwork(everyNetworkSetting)
	stored, _ := json.Marshal(box.Network)
	if box.Network = (catalog.SandboxNetwork{}); err != nil || json.Unmarshal(stored, &box.Network) != nil || box.Network.Injections.Owner != "ci-" {
		t.Fatalf("%s, %v", stored, err)
	}
	shown, _ := json.Marshal(networkDetailOf(box).Network)
	var got, want any
	if json.Unmarshal(shown, &got) != nil || json.Unmarshal([]byte(everyNetworkSetting), &want) != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("the detail has %s", shown)
	}
}

func FuzzNetworkSettings(f *testing.F) {
	f.Add(everyNetworkSetting)
	f.Add(`{"denyOut":["::ffff:8.0.0.0/104","fe80::1%eth0"],"allowOut":["8.8.8.8"],"rules":{"*.b.test":[{"transform":{"headers":{"A":"${e2b.secrets.v2.abc}"}}}]}}`)
	f.Fuzz(func(t *testing.T, network string) {
		box, err := sandboxWithNetwork(network)
		if err != nil {
			return
		}
		shown, _ := json.Marshal(networkDetailOf(box).Network)
		again, err := sandboxWithNetwork(string(shown))
		if err != nil || !reflect.DeepEqual(again.Settings.Network, box.Settings.Network) {
			t.Errorf("its detail %s gives %+v, %v", shown, again.Settings.Network, err)
		}
	})
}
