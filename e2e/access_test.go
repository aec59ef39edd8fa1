package e2e

import (
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/hob/hob/internal/catalog"
	"github.com/hob/hob/internal/door/e2b"
	"github.com/hob/hob/internal/door/e2b/envd"
	"github.com/hob/hob/internal/door/mcp/remote"
	"github.com/hob/hob/internal/door/sprites"
	"github.com/hob/hob/internal/door/web"
	"github.com/hob/hob/internal/ingress"
	"github.com/hob/hob/internal/rig"
)

type accessDoor struct {
	name string
	send func(*accessWorld, *accessCaller, accessRow) accessReply
	rows []accessRow
}

func portOf(port string) func(*accessWorld, *accessCaller, accessRow) accessReply {
	return func(w *accessWorld, c *accessCaller, row accessRow) accessReply { return w.overPort(port)(c, row) }
}

// accessDoors are in the order in which their requests are let in.
var accessDoors = []accessDoor{
	{"health and the issuer", (*accessWorld).overAPI, publicAccess},
	{"the dashboard", (*accessWorld).overAPI, dashboardAccess},
	{"the sprite's URL", (*accessWorld).overURL, urlAccess},
	{"a browser", (*accessWorld).overBrowser, browserAccess},
	{"SSH", (*accessWorld).overSSH, sshAccess},
	{"envd", portOf("49983"), envdAccess},
	{"a private port", portOf("3000"), portAccess},
	{"the code interpreter", portOf("49999"), portAccess},
	{"volume content", (*accessWorld).overVolume, volumeContentAccess},
	{"MCP's sign-in", (*accessWorld).overAPI, signInAccess},
	{"MCP, signed in", (*accessWorld).overSignIn, toolAccess},
	{"a template's upload", (*accessWorld).overE2B, uploadAccess},
	{"E2B", (*accessWorld).overE2B, e2bAccess},
	{"the API", (*accessWorld).overAPI, slices.Concat(apiAccess, lastAPIAccess)},
	{"E2B", (*accessWorld).overE2B, lastE2BAccess},
	{"the API", (*accessWorld).overAPI, finalAccess},
}

func wantSameRoutes(t *testing.T, registered []string, rows ...[]accessRow) {
	t.Helper()
	var tried []string
	for _, row := range slices.Concat(rows...) {
		if tried = append(tried, row.pattern()); !slices.Contains(registered, row.pattern()) {
			t.Errorf("%s has a row, and no door has that route", row.pattern())
		}
	}
	for _, pattern := range registered {
		if !slices.Contains(tried, pattern) {
			t.Errorf("%s has no row in e2e/access_routes*_test.go; add one that says who may use it", pattern)
		}
	}
}

func TestEveryRouteHasARowOfWhoMayUseIt(t *testing.T) {
	wantSameRoutes(t, slices.Concat(sprites.Routes(), e2b.Routes()), apiAccess, lastAPIAccess, e2bAccess, lastE2BAccess, uploadAccess, volumeContentAccess, finalAccess)
	wantSameRoutes(t, append(envd.Routes(), "GET /health"), envdAccess)
	wantSameRoutes(t, sprites.SelfRoutes(), insideAccess)
	wantSameRoutes(t, web.Routes(), dashboardAccess)
	wantSameRoutes(t, remote.Routes(), signInAccess)
	wantSameRoutes(t, append(ingress.Routes(), "GET /"), urlAccess)
}

func TestEveryRouteWithEveryKindOfCaller(t *testing.T) {
	w := newAccessWorld(t)
	var tools []string
	for _, found := range regexp.MustCompile(`"name":"(\w+)"`).FindAllStringSubmatch(w.callMCP(w.operator, rig.Token, "tools/list", `{}`).body, -1) {
		tools = append(tools, found[1])
	}
	wantSameRoutes(t, tools, toolAccess)

	before := w.state()
	for _, door := range append(slices.Clone(accessDoors), accessDoor{"MCP", (*accessWorld).overMCP, toolAccess}) {
		for _, row := range door.rows {
			w.tryRefused(door, row)
		}
	}
	for path, now := range w.state() {
		equal(t, "after the refusals, "+path, now, before[path])
	}
	w.tryInside()
	for _, door := range accessDoors {
		for _, row := range door.rows {
			w.tryAdmitted(door, row)
		}
	}
}

func isRefusal(status int) bool {
	return status == http.StatusUnauthorized || status == http.StatusForbidden || status == http.StatusNotFound
}

func (w *accessWorld) complain(door accessDoor, row accessRow, c *accessCaller, reply accessReply, why string) {
	w.t.Errorf("%s, %s, with %s: %s: %d %.300s", door.name, row.route, c.name, why, reply.status, strings.TrimSpace(reply.body))
}

// tryRefused also has each outsider ask about a sprite that there is not, which must get it the same answer.
func (w *accessWorld) tryRefused(door accessDoor, row accessRow) {
	absent := w.withAbsent(catalog.NewSandboxID())
	namesSprite := strings.Contains(accessAcronyms.Replace(row.route)+row.body, "$SPRITE") || strings.Contains(accessAcronyms.Replace(row.route), "$BOX")
	for _, c := range w.callers {
		if strings.Contains(row.who, c.letter) {
			continue
		}
		reply := door.send(w, c, row)
		if w.wantNoLeak(door, row, c, reply); !isRefusal(reply.status) {
			w.complain(door, row, c, reply, "it is not refused")
		} else if namesSprite && strings.Contains(outsiders, c.letter) {
			other := door.send(absent, c, row)
			if other.status != reply.status || strings.ReplaceAll(other.body, absent.values["BOX"], w.values["BOX"]) != reply.body {
				w.complain(door, row, c, reply, "it tells that the sprite exists, since another gets "+other.body)
			}
		}
	}
}

// tryAdmitted lets the others be refused only as the operator then is, as for what the first request has deleted.
func (w *accessWorld) tryAdmitted(door accessDoor, row accessRow) {
	control := w.operator
	if row.who == registrar {
		control = w.maker
	}
	if reply := door.send(w, control, row); reply.status != row.status {
		w.complain(door, row, control, reply, fmt.Sprint("it is not ", row.status))
	}
	for _, c := range w.callers {
		if !strings.Contains(row.who, c.letter) || strings.Contains(row.who, once) {
			continue
		}
		reply := door.send(w, c, row)
		if w.wantNoLeak(door, row, c, reply); (isRefusal(reply.status) || reply.status >= 500) && reply.status != door.send(w, w.operator, row).status {
			w.complain(door, row, c, reply, "it is refused")
		}
	}
}

var acmeName = regexp.MustCompile(`acme[\w-]*`)

func (w *accessWorld) wantNoLeak(door accessDoor, row accessRow, c *accessCaller, reply accessReply) {
	told := fmt.Sprint(reply.body, reply.header)
	var hidden []string
	if strings.ContainsAny(c.letter, outsiders+"RA") {
		hidden = []string{"hush", w.operator.accessToken, w.operator.trafficToken}
	}
	if strings.Contains(outsiders, c.letter) {
		hidden = slices.Concat(hidden, acmeName.FindAllString(told, -1), []string{w.values["ID"], w.values["BOX"], w.values["VOLUME"], "YWNtZS"}) // a page's end
	}
	for _, text := range hidden {
		if strings.Contains(told, text) && !strings.Contains(reply.asked, text) {
			w.complain(door, row, c, reply, "it shows "+text)
		}
	}
}

// tryInside finds that a guest has its own routes and no other, even with the operator's token, and that nobody else has them.
func (w *accessWorld) tryInside() {
	rows := slices.Concat(insideAccess, []accessRow{{route: "GET S", status: 404}, {route: "POST /v1/tokens", status: 404}, {route: "GET /sandboxes", status: 404}})
	var requests []string
	for _, row := range rows {
		method, path := w.target(w.operator, row)
		requests = append(requests, fmt.Sprintf(`-s -o /dev/null -w '%%{http_code} ' --unix-socket /.sprite/api.sock -H 'Authorization: Bearer %s' -X %s -d '%s' 'http://sprite%s'`,
			rig.Token, method, row.body, path))
	}
	statuses := strings.Fields(w.sh(w.t, w.values["SPRITE"], "curl "+strings.Join(requests, " --next ")))
	for i, row := range rows {
		equal(w.t, "from inside, "+row.route, statuses[i], fmt.Sprint(row.status))
	}
	for _, row := range insideAccess {
		for _, c := range append(slices.Clone(w.callers), w.operator) {
			if reply := w.overAPI(c, row); !isRefusal(reply.status) {
				w.complain(accessDoor{name: "the inside API"}, row, c, reply, "it is not refused outside")
			}
		}
	}
}
