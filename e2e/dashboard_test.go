package e2e

import (
	"os"
	"os/exec"
	"slices"
	"testing"

	"github.com/hob/hob/client"
	"github.com/hob/hob/internal/rig"
	"github.com/hob/hob/internal/sso/ssotest"
)

func (h *host) runInBrowser(t *testing.T, suite string, env ...string) {
	t.Helper()
	h.runNode(t, "js", "dashboard/"+suite, slices.Concat(env, []string{
		"CHROMIUM=" + must(exec.LookPath("chromium"))(t), "HOB=" + rig.Binary("hob"), "PATH=" + os.Getenv("PATH"), "HOB_SCREENSHOTS=" + os.Getenv("HOB_SCREENSHOTS"),
	}))
}

func TestDashboardInABrowser(t *testing.T) {
	world := startServices(t)
	world.newHost(t, "--node-name", "workstation").runInBrowser(t, "work.suite.ts", "GH_TOKEN="+world.secret)
	equal(t, "deletions, of which one was allowed", world.count("DELETE api.github.com/repos/team/app with the secret"), 1)
}

func TestDashboardSignInsAndTenThousandSprites(t *testing.T) {
	idp := ssotest.Start(t)
	listening := idp.Server.Addr
	idp.Server.Addr = "idp.test" // which its issuer follows
	h := &host{&rig.Server{Data: newData(t), Args: []string{"--pool", "0", "--route", "idp.test:80=" + listening}}}
	check(t, h.AddColdSprites(within(t), 10_000))
	h.startForTest(t)
	must(h.Client.SetSSO(within(t), client.SSORequest{Issuer: idp.Issuer(), ClientID: idp.ClientID, ClientSecret: &idp.ClientSecret, Domains: []string{"example.com"}}))(t)
	h.runInBrowser(t, "crowd.suite.ts", "IDP="+listening)
}
