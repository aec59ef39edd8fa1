package ingress

import (
	"net/url"
	"strings"
	"testing"

	"golang.org/x/net/idna"

	"github.com/hob/hob/internal/sprite"
)

var aSite = Site{Domain: "hob.test", Scheme: "https", Port: 443, APIHosts: []string{"api.hob.test"}}

func TestEachAddressHasOneHost(t *testing.T) {
	longest := strings.Repeat("n", sprite.MaxNameLength)
	for host, want := range map[string]address{
		"web": {refOf("web"), 0}, "3000--web": {refOf("web"), 3000}, "my--app": {refOf("my--app"), 0}, "123": {refOf("123"), 0},
		"0--3000--web": {refOf("3000--web"), 0}, "80--3000--web": {refOf("3000--web"), 80}, "65535--" + longest: {refOf(longest), 65535},
	} {
		got, _ := aSite.parse(hostOf(strings.ToUpper(host) + ".hob.test.:443"))
		equal(t, host, got, want)
		equal(t, host, aSite.URL(want.Ref, want.port), "https://"+host+".hob.test")
		label, _, _ := strings.Cut(host, ".")
		equal(t, host+" fits in DNS", len(label) <= 63, true)
	}
	for _, host := range []string{"id", "api", "0--web", "0080--web", "008--web", "000--web", "65536--web", "80--", "web.default", "web.acme", "a.b.web", "we_b", ""} {
		if got, ok := aSite.parse(host + ".hob.test"); ok {
			t.Errorf("%s is taken for %v", host, got)
		}
	}
}

func TestEveryAddressHasAHostThatCanBeCertified(t *testing.T) {
	onDemand := aSite
	onDemand.OnDemand = true
	for label, want := range map[string]address{
		"web": {refOf("web"), 0}, "8--web": {refOf("web"), 8}, "080--web": {refOf("web"), 80}, "800--web": {refOf("web"), 800},
		"000--my--app": {refOf("my--app"), 0}, "000--xn--a": {refOf("xn--a"), 0}, "0--80--web": {refOf("80--web"), 0},
	} {
		host := onDemand.hostFor(want)
		equal(t, "the host", host, label+".hob.test")
		equal(t, "as certmagic reads it", must(idna.Lookup.ToASCII(host)), host)
		for _, host := range []string{host, aSite.hostFor(want)} {
			got, ok := onDemand.parse(host)
			equal(t, host, ok && got == want, true)
		}
	}
}

func FuzzHostsAndLandings(f *testing.F) {
	f.Add("80--web.hob.test:1")
	f.Add(`/\elsewhere.test`)
	f.Add("/\t/elsewhere.test")
	f.Fuzz(func(t *testing.T, text string) {
		if a, ok := aSite.parse(hostOf(text)); ok && (sprite.CheckName(a.Name) != nil || a.port < 0 || a.port > 65535) {
			t.Errorf("%q is taken for %v", text, a)
		}
		// Browsers read a backslash as a slash, and skip tabs and line breaks.
		to, err := url.Parse(strings.NewReplacer(`\`, "/", "\t", "", "\n", "", "\r", "").Replace(landing(text)))
		if err == nil && (to.Host != "" || to.Scheme != "") {
			t.Errorf("%q leads to %v", text, to)
		}
	})
}
