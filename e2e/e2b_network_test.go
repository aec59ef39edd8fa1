package e2e

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/hob/hob/client"
)

// networkProbe prints the status of each host of startServices, which is 401 without the secret and 000 if it is closed.
const networkProbe = `for host in api.example.com elsewhere.example.com; do curl -sk -o /dev/null -w '%{http_code} ' https://$host/; done; true`

func TestE2BNetworkRules(t *testing.T) {
	t.Parallel()
	s := startServices(t)
	h := s.newHost(t)
	h.runE2BNode(t, "network.test.ts", "SERVICE_SECRET="+s.secret)

	rules := func(domain, value string) string {
		return fmt.Sprintf(`"rules":{%q:[{"transform":{"headers":{"Authorization":"Bearer %s"}}}]}`, domain, value)
	}
	h.trafficControl(t, "", "POST /sandboxes", `{"templateID":"base","allowInternetAccess":false}`).want(t, "a misspelt setting", 400, "allow_internet_access")
	team := h.apiToken(t, `{"name":"e2b","prefix":"ci-"}`).Token
	h.trafficControl(t, "", "POST /secrets", `{"name":"admins","value":"`+s.secret+`"}`).want(t, "the admin's secret", 201)
	box := h.trafficCreate(t, team, `"allow_internet_access":false,"network":{"allowOut":["api.example.com"],`+rules("*.example.com", "${e2b.secrets.admins}")+`}`)
	name, route := "ci-"+box.ID, "PUT /sandboxes/"+box.ID+"/network"
	reached := func() string { return strings.TrimSpace(h.sh(t, name, networkProbe)) }
	detail := func() trafficReply { return h.trafficControl(t, team, "GET /sandboxes/"+box.ID, "") }
	equal(t, "with another's secret", reached(), "502 000")
	h.trafficControl(t, team, "GET /secrets/admins", "").want(t, "another's secret", 404)
	h.trafficControl(t, h.apiToken(t, `{"name":"e2b","prefix":"other-"}`).Token, route, "{}").want(t, "another's sandbox", 404)

	h.trafficControl(t, "", route, "{"+rules("api.example.com", "${e2b.secrets.admins}")+"}").want(t, "the admin's rule", 204)
	equal(t, "by the admin's rule", reached(), "200 401")
	h.trafficControl(t, team, route, "{"+rules("elsewhere.example.com", "${e2b.secrets.admins}")+"}").want(t, "that rule, moved", 204)
	equal(t, "by the moved rule", reached(), "401 502")
	equal(t, "requests to the other host with the secret", s.count("GET elsewhere.example.com/ with the secret"), 0)

	h.trafficControl(t, team, route, `{"allowOut":["api.example.com"],"denyOut":["0.0.0.0/0"],`+rules("api.example.com", s.secret)+"}").want(t, "a plain value", 204)
	for body, cause := range map[string]string{"": "object", `{"allowPublicTraffic":false}`: "allowPublicTraffic", `{"allowOut":["a.test"]}`: "ALL_TRAFFIC"} {
		h.trafficControl(t, team, route, body).want(t, body, 400, cause)
	}
	equal(t, "after refused updates", reached(), "200 000")
	u := h.cliUser(t, name)
	contains(t, "hob net show", u.ok("net", "show"), "api.example.com")
	h.wantEvent(t, name, "the injection", func(e client.EgressEvent) bool {
		return e.Rule == "with the headers for api.example.com" && e.Status == 200
	})
	for _, command := range [][]string{{"net", "show", "--json"}, {"net", "log", "--json"}, {"info", "--json"}, {"list", "--json"}} {
		s.wantNoSecret(t, fmt.Sprint(command), u.ok(command...))
	}
	s.wantNoSecret(t, "the server's log", h.Log())
	equal(t, "the files that hold the secret, the guest's disk among them", fmt.Sprint(filesWith(t, h.Data, s.secret)), "[]")

	var forks []struct{ Sandbox trafficBox }
	check(t, json.Unmarshal([]byte(h.trafficControl(t, team, "POST /sandboxes/"+box.ID+"/fork", `{"timeout":900}`).want(t, "fork", 201, "sandboxID").body), &forks))
	u.ok("fork", "native-fork")
	for copied, wanted := range map[string]string{"ci-" + forks[0].Sandbox.ID: "200 000", "native-fork": "401 000"} {
		equal(t, "from "+copied, strings.TrimSpace(h.sh(t, copied, networkProbe)), wanted)
		check(t, h.Client.Delete(within(t), copied))
	}

	u.ok("net", "allow", "elsewhere.example.com")
	equal(t, "after hob net allow", reached(), "200 401")
	detail().want(t, "the detail then", 200, `"allowOut":["api.example.com","elsewhere.example.com"]`, "hobPolicy")
	u.ok("net", "block")
	h.trafficControl(t, team, route, "{}").want(t, "an update while blocked", 204)
	equal(t, "when blocked", reached(), "000 000")
	detail().want(t, "the detail then", 200, `"allowInternetAccess":false`, `"denyOut":["0.0.0.0/0"]`)
	u.ok("net", "block", "--off")
	equal(t, "the detail still has a native policy", strings.Contains(detail().body, "hobPolicy"), false)
}
