package e2e

import (
	"net/http"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/hob/hob/client"
	"github.com/hob/hob/internal/auth"
	"github.com/hob/hob/internal/door/e2b"
)

var controlWildcard = regexp.MustCompile(`\{[^}]+\}`)

// controlRoutes are those that take an API key, and the upload.
func controlRoutes() []string {
	return slices.DeleteFunc(e2b.Routes(), func(route string) bool { return strings.Contains(route, " /volumecontent/") })
}

func TestE2BRefusesBadKeysOnEveryRoute(t *testing.T) {
	h := shared(t)
	revoked := h.apiToken(t, `{"name":"revoked"}`)
	h.api(t, apiRequest{route: "DELETE /v1/tokens/" + revoked.ID}).wantStatus(t, http.StatusNoContent)
	for _, route := range append(controlRoutes(), "GET /sandboxes/absent/absent", "PATCH /sandboxes") {
		for key, cause := range map[string]string{"": "no key", "e2b_00": "unknown token", "e2b_zz": "unknown token", auth.E2BKey(revoked.Token): "revoked"} {
			r := apiRequest{route: controlWildcard.ReplaceAllString(route, "absent"), header: map[string]string{"X-API-Key": key}}
			if strings.HasPrefix(route, "PUT /templates/") { // an upload, whose URL is its credential
				equal(t, route+" is refused", h.control(t, r).status/100, 4)
				continue
			}
			h.control(t, r).wantControlRefusal(t, http.StatusUnauthorized, cause)
		}
	}
}

func TestE2BKeyWithPrefixHasOnlyItsOwn(t *testing.T) {
	t.Parallel()
	h := shared(t)
	token := h.apiToken(t, `{"name":"limited","prefix":"control-"}`).Token
	other, own := h.controlCreate(t, "", `{"templateID":"base","timeout":900}`).SandboxID, h.controlCreate(t, token, `{"templateID":"base","timeout":900}`).SandboxID
	equal(t, "the prefix that counts for grants", must(h.Client.Get(within(t), "control-"+own))(t).NamedWithin, "control-")

	made := func(route, body, field string) string {
		return apiJSON[map[string]any](t, h.control(t, apiRequest{route: route, body: body}), http.StatusCreated)[field].(string)
	}
	name := newName()
	theirs := map[string]string{
		"/sandboxes/": other,
		"/volumes/":   made("POST /volumes", `{"name":"`+name+`"}`, "volumeID"),
		"/secrets/":   made("POST /secrets", `{"name":"`+name+`","value":"secret"}`, "secretID"),
		"/templates/": strings.TrimSuffix(path.Base(made("POST /sandboxes/"+other+"/snapshots", `{"memory":false}`, "snapshotID")), ":default"),
	}
	for _, route := range append(controlRoutes(), "GET /sandboxes/metrics?sandbox_ids="+other) {
		if strings.HasPrefix(route, "GET ") && !strings.Contains(route, "{") {
			listed := h.control(t, apiRequest{route: route, token: token}).body
			for _, id := range theirs {
				equal(t, route+" shows another's", strings.Contains(listed, id), false)
			}
		}
		for folder, id := range theirs {
			if strings.Contains(route, folder+"{id}") {
				r := apiRequest{route: controlWildcard.ReplaceAllString(route, id), token: token, body: `{"value":"changed"}`}
				if reply := h.control(t, r); folder != "/templates/" {
					reply.wantControlRefusal(t, http.StatusNotFound, "")
				} else if reply.status < http.StatusBadRequest { // some of these are refused before the template is looked for
					t.Errorf("%s: got %d %.300s", route, reply.status, reply.body)
				}
			}
		}
	}
	h.control(t, apiRequest{route: "POST /sandboxes", token: token, body: `{"templateID":"` + theirs["/templates/"] + `"}`}).wantStatus(t, http.StatusNotFound)
	contains(t, "its list", h.control(t, apiRequest{route: "GET /v2/sandboxes", token: token}).body, own)
	h.control(t, apiRequest{route: "DELETE /sandboxes/" + own, token: token}).wantStatus(t, http.StatusNoContent)
	equal(t, "in the trash", len(must(h.Client.Deleted(within(t), client.ListOptions{Prefix: "control-"}))(t).Sprites), 0)
	for folder, id := range theirs {
		h.control(t, apiRequest{route: "DELETE " + folder + id}).wantStatus(t, http.StatusNoContent)
	}
}

func TestE2BNamesTheCauseOfBadInput(t *testing.T) {
	h := shared(t)
	create := func(fields string) apiRequest {
		return apiRequest{route: "POST /v2/sandboxes", body: `{"templateID":"base",` + fields + `}`}
	}
	long := h.apiToken(t, `{"name":"long","prefix":"`+strings.Repeat("p", 40)+`"}`).Token
	for _, bad := range []struct {
		request apiRequest
		status  int
		cause   string
	}{
		{apiRequest{route: "POST /v2/sandboxes"}, 400, "templateID is missing"},
		{apiRequest{route: "POST /v2/sandboxes", body: "[]"}, 400, "must be a JSON object"},
		{apiRequest{route: "POST /v2/sandboxes", body: `{"templateID":"base"} x`}, 400, "not valid JSON"},
		{apiRequest{route: "POST /v2/sandboxes", body: `{"templateID":"base"}`, token: long}, 400, "prefix"},
		{create(`"timeout":"5"`), 400, `"timeout" cannot be a JSON string`},
		{create(`"timeout":-1`), 400, "timeout is -1"},
		{create(`"timeout":9223372036854775807`), 400, "ten years"},
		{create(`"pausedRetentionSeconds":1`), 400, "pausedRetentionSeconds is 1"},
		{create(`"cpuCount":1000`), 400, "cpuCount is 1000"},
		{create(`"autoPauseMemory":false`), 400, "needs autoPause"},
		{create(`"autoPause":true,"autoPauseMemory":false,"autoResume":{"enabled":true}`), 400, "autoResume"},
		{create(`"envVars":{"A=B":""}`), 400, "variable name"},
		{create(`"metadata":{"a":"` + strings.Repeat("x", 40_000) + `"}`), 400, "metadata is larger"},
		{create(`"metadata":{"a":"` + strings.Repeat("x", 1<<20) + `"}`), 413, "1024 KiB"},
		{create(`"iam":{"tokens":{"a":{}}}`), 501, "iam is not supported"},
		{apiRequest{route: "POST /v2/sandboxes", body: `{"templateID":"mcp-gateway","mcp":{}}`}, 501, "mcp is not supported"},
		{apiRequest{route: "GET /v2/sandboxes?limit=0"}, 400, "limit"},
		{apiRequest{route: "GET /v2/sandboxes?state=asleep"}, 400, "state"},
		{apiRequest{route: "GET /v2/sandboxes?nextToken=1"}, 400, "nextToken"},
		{apiRequest{route: "GET /v2/sandboxes?metadata=%zz"}, 400, "query"},
		{apiRequest{route: "GET /sandboxes/absent"}, 404, "was not found"},
		{apiRequest{route: "GET /sandboxes/absent/absent"}, 404, "no route"},
		{apiRequest{route: "POST /sandboxes//pause"}, 404, "no route"},
		{apiRequest{route: "PATCH /sandboxes"}, 405, "GET, POST"},
	} {
		h.control(t, bad.request).wantControlRefusal(t, bad.status, bad.cause)
	}
}
