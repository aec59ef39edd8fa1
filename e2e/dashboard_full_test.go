//go:build full

package e2e

import (
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"

	"github.com/hob/hob/internal/certs/certstest"
)

// The browser's node is drained, so every sprite runs on the other.
func TestFullDashboardOverTLSThroughAnotherNode(t *testing.T) {
	world, folder, front := startServices(t), t.TempDir(), spareAddress(t)
	cert, key := certstest.SelfSigned(t, "hob.test", "*.hob.test")
	check(t, os.WriteFile(filepath.Join(folder, "cert"), cert, 0o600))
	check(t, os.WriteFile(filepath.Join(folder, "key"), key, 0o600))
	port := strconv.Itoa(int(netip.MustParseAddrPort(front).Port()))
	f := newFleet(t, 0, slices.Concat(world.args, []string{
		"--domain", "hob.test", "--public-port", port, "--tls", "files", "--tls-cert", filepath.Join(folder, "cert"), "--tls-key", filepath.Join(folder, "key"),
	})...)
	near, far := f.prepare(t, "--node-name", "near", "--listen", front), f.prepare(t, "--node-name", "far")
	for _, h := range []*host{near, far} {
		h.Env = world.env
		h.startForTest(t)
	}
	awaitEachOther(t, near, far)
	must(near.Client.Drain(within(t), "", func(string) {}))(t)

	near.runInBrowser(t, "work.suite.ts", "GH_TOKEN="+world.secret, "DASHBOARD_URL=https://hob.test:"+port)
	equal(t, "the sprite's node", near.statusOf(t, "demo").Host, "far")
	equal(t, "deletions, of which one was allowed", world.count("DELETE api.github.com/repos/team/app with the secret"), 1)
}
