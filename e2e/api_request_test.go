package e2e

import (
	"cmp"
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/hob/hob/internal/rig"
)

// apiRequest is a request as curl would make it, with no SDK in between.
type apiRequest struct {
	route  string // such as "GET /v1/sprites"; a path that starts with "S" is under the sprite
	sprite string
	body   string
	token  string            // the admin's if empty
	header map[string]string // over the rest
	// chunked sends the body without saying how long it is.
	chunked bool
}

type apiReply struct {
	route  string
	status int
	header http.Header
	body   string
}

// apiTransport uses no proxy. Unlike a client, it follows no redirect.
var apiTransport = &http.Transport{}

func (h *host) apiBuild(t *testing.T, r apiRequest) *http.Request {
	t.Helper()
	method, path, _ := strings.Cut(r.route, " ")
	if rest, ok := strings.CutPrefix(path, "S"); ok {
		path = "/v1/sprites/" + r.sprite + rest
	}
	upgrade := method == "WS"
	if upgrade {
		method = http.MethodGet
	}
	req := must(http.NewRequestWithContext(within(t), method, h.URL+path, strings.NewReader(r.body)))(t)
	if upgrade {
		req.Header = http.Header{
			"Connection": {"Upgrade"}, "Upgrade": {"websocket"}, "Sec-Websocket-Version": {"13"}, "Sec-Websocket-Key": {"AAAAAAAAAAAAAAAAAAAAAA=="},
		}
	}
	if r.chunked {
		req.ContentLength = -1
	}
	req.Header.Set("Authorization", "Bearer "+cmp.Or(r.token, rig.Token))
	for name, value := range r.header {
		if req.Header.Set(name, value); value == "" {
			req.Header.Del(name)
		}
	}
	req.Host = req.Header.Get("Host")
	return req
}

func (h *host) api(t *testing.T, r apiRequest) apiReply {
	t.Helper()
	resp, err := apiTransport.RoundTrip(h.apiBuild(t, r))
	check(t, err)
	defer resp.Body.Close()
	reply := apiReply{route: r.route[:min(len(r.route), 100)], status: resp.StatusCode, header: resp.Header}
	if reply.status != http.StatusSwitchingProtocols {
		reply.body = string(must(io.ReadAll(resp.Body))(t))
	}
	if resp.Header.Get("Sprite-Version") == "" {
		t.Errorf("%s: the reply has no Sprite-Version", reply.route)
	}
	return reply
}

func (r apiReply) wantStatus(t *testing.T, status int) apiReply {
	t.Helper()
	if r.status != status {
		t.Errorf("%s: got %d %.300s, want %d", r.route, r.status, r.body, status)
	}
	return r
}

// wantRefusal checks that the reply is an error which every SDK can read, and that it names its cause.
func (r apiReply) wantRefusal(t *testing.T, status int, cause string) {
	t.Helper()
	var body struct{ Error, Message string }
	if err := json.Unmarshal([]byte(r.body), &body); err != nil || body.Error == "" || len(r.body) >= 1024 || r.header.Get("Content-Type") != "application/json" {
		t.Errorf("%s: %d %.300q is not a JSON error of under 1 KiB", r.route, r.status, r.body)
	}
	contains(t, r.wantStatus(t, status).route, cmp.Or(body.Message, body.Error), cause)
}

func apiJSON[T any](t *testing.T, r apiReply, status int) (body T) {
	t.Helper()
	check(t, json.Unmarshal([]byte(r.wantStatus(t, status).body), &body))
	return body
}

// apiRoutes is every route but those of the two lists below, each with a body that it would accept if it reads JSON.
var apiRoutes = []apiRequest{
	{route: "GET /v1/info"},
	{route: "POST /v1/tokens", body: `{"name":"ci"}`},
	{route: "GET /v1/tokens"},
	{route: "DELETE /v1/tokens/0123456789abcdef"},
	{route: "POST /v1/sprites", body: `{"name":"never-made"}`},
	{route: "GET /v1/sprites"},
	{route: "POST S/keep"},
	{route: "GET S"},
	{route: "PUT S", body: `{"labels":["a"]}`},
	{route: "DELETE S"},
	{route: "POST S/restart"},
	{route: "GET S/check"},
	{route: "POST S/upgrade"},
	{route: "GET S/policy/resources"},
	{route: "POST S/policy/resources", body: `{"memory":{"limit_mb":512}}`},
	{route: "DELETE S/policy/resources"},
	{route: "POST S/checkpoint", body: `{"comment":"c"}`},
	{route: "GET S/checkpoints"},
	{route: "GET S/checkpoints/v9"},
	{route: "DELETE S/checkpoints/v9"},
	{route: "POST S/checkpoints/v9/restore"},
	{route: "POST S/checkpoints/v9/undelete"},
	{route: "POST S/fork", body: `{"names":["never-forked"]}`},
	{route: "POST S/url", body: `{"port":3000}`},
	{route: "POST S/url/links", body: `{"expires":"1h"}`},
	{route: "DELETE S/url/links"},
	{route: "PUT S/domains/never.example.com", body: `{"port":3000}`},
	{route: "GET /v1/domains"},
	{route: "DELETE /v1/domains/absent.example.com"},
	{route: "GET S/export"},
	{route: "GET S/usage"},
	{route: "POST S/reset-checkpoints"},
	{route: "GET S/checkpoints/v9/diff"},
	{route: "POST S/checkpoints/v9/restore-path?path=f"},
	{route: "POST S/schedules", body: `{"cron":"@yearly","command":["true"]}`},
	{route: "GET S/schedules"},
	{route: "DELETE S/schedules"},
	{route: "GET S/schedules/absent"},
	{route: "DELETE S/schedules/absent"},
	{route: "POST S/schedules/absent/run"},
	{route: "POST /v1/import"},
	{route: "GET /v1/deleted"},
	{route: "POST /v1/deleted/absent/undelete", body: `{"as":"never-back"}`},
	{route: "DELETE /v1/deleted/absent"},
	{route: "WS S/exec?cmd=true"},
	{route: "WS S/exec?id=1"},
	{route: "WS S/exec/1"},
	{route: "GET S/exec"},
	{route: "POST S/exec?cmd=true"},
	{route: "POST S/exec?cmd=true&detach=true"},
	{route: "POST S/exec/1/kill", body: `{"signal":"TERM"}`},
	{route: "GET S/exec/1/logs"},
	{route: "GET S/services"},
	{route: "GET S/services/web"},
	{route: "PUT S/services/web", body: `{"cmd":"true"}`},
	{route: "DELETE S/services/web"},
	{route: "POST S/services/web/start"},
	{route: "POST S/services/web/stop"},
	{route: "POST S/services/web/restart"},
	{route: "GET S/services/web/logs"},
	{route: "POST S/services/signal", body: `{"name":"web","signal":"HUP"}`},
	{route: "GET S/fs/read?path=f"},
	{route: "PUT S/fs/write?path=f"},
	{route: "GET S/fs/list"},
	{route: "GET S/fs/stat?path=f"},
	{route: "POST S/fs/mkdir", body: `{"path":"d"}`},
	{route: "POST S/fs/symlink", body: `{"path":"l","target":"f"}`},
	{route: "DELETE S/fs/delete", body: `{"path":"f"}`},
	{route: "POST S/fs/rename", body: `{"source":"f","dest":"g"}`},
	{route: "POST S/fs/copy", body: `{"source":"f","dest":"g"}`},
	{route: "POST S/fs/chmod", body: `{"path":"f","mode":"600"}`},
	{route: "POST S/fs/chown", body: `{"path":"f","uid":0}`},
	{route: "WS S/fs/watch"},
	{route: "GET S/hooks"},
	{route: "GET S/hooks/h"},
	{route: "PUT S/hooks/h", body: `{"cmd":"true"}`},
	{route: "DELETE S/hooks/h"},
	{route: "GET S/hooks/h/logs"},
	{route: "GET S/policy/privileges"},
	{route: "POST S/policy/privileges", body: `{"profile":"privileged"}`},
	{route: "DELETE S/policy/privileges"},
	{route: "GET S/policy/network"},
	{route: "POST S/policy/network", body: `{"rules":[]}`},
	{route: "PATCH S/policy/network", body: `{"add":[]}`},
	{route: "DELETE S/policy/network"},
	{route: "GET S/egress"},
	{route: "GET S/egress/suggest"},
	{route: "DELETE S/volumes/absent"},
	{route: "GET S/buckets"},
	{route: "POST S/buckets", body: `{"connector":"absent","path":"/mnt/absent"}`},
	{route: "DELETE S/buckets?path=/mnt/absent"},
	{route: "WS S/proxy"},
	{route: "WS S/ports/watch"},
}

// organizationRoutes are closed to a token with a prefix.
var organizationRoutes = []apiRequest{
	{route: "GET /v1/oauth/providers"},
	{route: "GET /v1/oauth/connections"},
	{route: "GET /v1/oauth/connections/absent"},
	{route: "PUT /v1/oauth/connections/absent"},
	{route: "PATCH /v1/oauth/connections/absent"},
	{route: "DELETE /v1/oauth/connections/absent"},
	{route: "POST /v1/oauth/connections/api_key"},
	{route: "POST /v1/oauth/connections/custom_api"},
	{route: "POST /v1/oauth/connections/provision"},
	{route: "GET /v1/oauth/github/authorize"},
	{route: "POST /v1/oauth/github/callback"},
	{route: "GET /v1/approvals"},
	{route: "GET /v1/approvals/absent"},
	{route: "POST /v1/approvals/absent/allow"},
	{route: "POST /v1/approvals/absent/deny"},
	{route: "GET /v1/approval-settings"},
	{route: "PUT /v1/approval-settings"},
	{route: "PUT /v1/approval-settings/webhook"},
	{route: "DELETE /v1/approval-settings/webhook"},
	{route: "GET /v1/grants"},
	{route: "POST /v1/grants"},
	{route: "POST /v1/forwards"},
	{route: "DELETE /v1/grants/absent"},
	{route: "POST /v1/admin/rotate-key"},
}

// narrowedRoutes show a token with a prefix only its own, which the tests of each subject check.
var narrowedRoutes = []apiRequest{
	{route: "GET /v1/images"},
	{route: "GET /v1/images/named/absent"},
	{route: "PUT /v1/images/named/absent"},
	{route: "DELETE /v1/images/named/absent"},
	{route: "GET /v1/images/default"},
	{route: "PUT /v1/images/default"},
	{route: "POST /v1/images/ensure"},
	{route: "POST /v1/images/save"},
	{route: "GET /v1/images/export?name=absent"},
	{route: "POST /v1/images/pull"},
	{route: "POST /v1/images/import"},
	{route: "POST /v1/images/build"},
	{route: "DELETE /v1/images/cache"},
	{route: "POST /v1/volumes"},
	{route: "GET /v1/volumes"},
	{route: "GET /v1/volumes/absent"},
	{route: "PUT /v1/volumes/absent"},
	{route: "DELETE /v1/volumes/absent"},
	{route: "GET /v1/deleted-volumes"},
	{route: "DELETE /v1/deleted-volumes/absent"},
	{route: "POST /v1/deleted-volumes/absent/undelete"},
	{route: "PUT S/volumes/absent"},
	{route: "GET /v1/ssh"},
	{route: "GET /v1/ssh/keys"},
	{route: "POST /v1/ssh/keys"},
	{route: "DELETE /v1/ssh/keys/absent"},
}

func (r apiRequest) namesSprite() bool { return strings.Contains(r.route, " S") }
