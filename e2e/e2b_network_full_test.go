//go:build full

package e2e

import (
	"crypto/tls"
	"fmt"
	"net/http"
	"net/netip"
	"strings"
	"testing"

	"github.com/hob/hob/internal/certs/certstest"
)

func TestFullE2BNetworkFromPython(t *testing.T) {
	s := startServices(t)
	s.newHost(t).runE2BPytest(t, "test_network.py", "SERVICE_SECRET="+s.secret)
}

func TestFullE2BRulesForAddresses(t *testing.T) {
	if !inOwnNetwork(t) {
		return
	}
	w := newFarWorld(t)
	box := w.trafficCreate(t, "", `"allow_internet_access":false`)
	// It tries the address, two names for it, and one of those on a port that is not the web's.
	reached := func() string {
		return w.sh(t, box.ID, `for to in `+farAddress+` a.example b.example; do curl -s -o /dev/null $to && printf 1 || printf 0; done`) +
			map[bool]string{true: "1", false: "0"}[w.echoes(t, box.ID, "STREAM", "a.example", 7)]
	}
	equal(t, "with no internet", reached(), "0000")
	const closed = `"denyOut":["0.0.0.0/0"]`
	for _, c := range [][2]string{
		{`"allowOut":["FAR"],` + closed, "1000"},
		{`"allowOut":["a.example"],` + closed, "0100"},
		{`"allowOut":["FAR/24","other.example"],` + closed, "1111"},
		{`"denyOut":["FAR"]`, "0000"},
		{`"denyOut":["FAR/24"],"allowOut":["FAR"]`, "1111"},
		{`"denyOut":["FAR"],"allowOut":["FAR/24"]`, "1111"},
		{`"denyOut":["203.0.113.0/24"]`, "1111"},
		{`"allow_internet_access":false`, "0000"},
		{``, "1111"},
	} {
		w.trafficControl(t, "", "PUT /sandboxes/"+box.ID+"/network", "{"+strings.ReplaceAll(c[0], "FAR", farAddress)+"}").want(t, c[0], 204)
		equal(t, c[0], reached(), c[1])
	}
}

func TestFullE2BPortsEarnCertificatesByListening(t *testing.T) {
	authority := certstest.Start(t, "hob.test", 30*24*3600)
	h := newHost(t, "--domain", "hob.test", "--tls", "auto", "--acme-url", authority.Directory, "--acme-ca-cert", authority.RootsFile)
	port := int(netip.MustParseAddrPort(strings.TrimPrefix(h.URL, "http://")).Port())
	authority.Open(port, port)
	box, visitor := h.trafficCreate(t, "", `"autoPause":true,"autoResume":{"enabled":true}`), h.visitor(t)
	visitor.Transport.(*http.Transport).TLSClientConfig = &tls.Config{RootCAs: authority.Roots}
	url := func(port int) string { return fmt.Sprintf("https://%d-%s.%s", port, box.ID, box.Domain) }
	wantNoCertificate := func(port int) {
		t.Helper()
		if resp, err := visitor.Get(url(port)); err == nil {
			resp.Body.Close()
			t.Errorf("port %d got a certificate", port)
		}
	}
	wantNoCertificate(3000)
	h.trafficServe(t, box.ID)
	h.sh(t, box.ID, "until curl -s localhost:3000; do sleep 0.1; done")
	visitURL(t, visitor, url(3000), "", 200)
	h.trafficControl(t, "", "POST /sandboxes/"+box.ID+"/pause", "").want(t, "pause", 204)
	wantNoCertificate(3443)
	h.trafficControl(t, "", "GET /sandboxes/"+box.ID, "").want(t, "after a handshake", 200, `"state":"paused"`)

	check(t, h.Stop())
	check(t, h.Start(within(t)))
	visitor.CloseIdleConnections()
	visitURL(t, visitor, url(3000), "", 200)
	equal(t, "orders", authority.Orders.Load(), 1)
}
