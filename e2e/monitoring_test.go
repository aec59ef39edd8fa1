package e2e

import (
	"encoding/json"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus/testutil/promlint"

	"github.com/hob/hob/client"
	"github.com/hob/hob/internal/door/sprites/openapi"
	"github.com/hob/hob/internal/rig"
)

// scrape returns each series' value.
func (h *host) scrape(t *testing.T) map[string]float64 {
	t.Helper()
	reply := h.api(t, apiRequest{route: "GET /metrics"})
	reply.wantStatus(t, http.StatusOK)
	if problems := must(promlint.New(strings.NewReader(reply.body)).Lint())(t); len(problems) > 0 {
		t.Errorf("the linter says %+v", problems)
	}
	series := map[string]float64{}
	for line := range strings.Lines(reply.body) {
		if cut := strings.LastIndex(line, " "); !strings.HasPrefix(line, "#") {
			series[line[:cut]] = must(strconv.ParseFloat(strings.TrimSpace(line[cut:]), 64))(t)
		}
	}
	return series
}

// logged returns the lines of a log in JSON that have a request's id, once its access line is among them.
func (h *host) logged(t *testing.T, id string) (lines []map[string]any) {
	t.Helper()
	eventually(t, "the access line of "+id, func() bool {
		lines = nil
		for text := range strings.Lines(h.Log()) {
			if !strings.HasSuffix(text, "\n") {
				break
			}
			var line map[string]any
			if check(t, json.Unmarshal([]byte(text), &line)); line["request_id"] == id {
				lines = append(lines, line)
			}
		}
		return slices.ContainsFunc(lines, func(line map[string]any) bool { return line["msg"] == "request" })
	})
	return lines
}

func TestAnOperatorCanWatchAServer(t *testing.T) {
	h := newHost(t, "--log-format", "json", "--log-level", "debug", "--max-running", "1")
	name := h.newSprite(t)
	h.api(t, apiRequest{route: "POST /v1/sprites", body: `{"name":"one-too-many"}`}).wantStatus(t, http.StatusTooManyRequests)
	h.api(t, apiRequest{route: "POST S/policy/network", sprite: name, body: `{"rules":[{"domain":"*","action":"deny"}]}`}).wantStatus(t, http.StatusNoContent)
	inside := h.sh(t, name, "getent hosts hush.example.com; curl -si --unix-socket /.sprite/api.sock http://sprite/info")
	contains(t, "a reply inside", inside, client.RequestIDHeader+": ")

	h.serveCounts(t, name)
	url := must(h.Client.Get(within(t), name))(t).URL
	contains(t, "/metrics on a sprite's host", visitURL(t, h.visitor(t), url+"/metrics?key=hush", rig.Token, http.StatusOK), " count 1 ")
	check(t, h.Client.Sleep(within(t), name, client.SleepRequest{}))
	asleep := h.scrape(t)
	equal(t, "warm sprites", asleep[`hob_sprites{state="warm"}`], 1)
	equal(t, "free places", asleep["hob_running_places_free"], 1)
	equal(t, "after a scrape", must(h.Client.Get(within(t), name))(t).Status, client.StatusWarm)
	h.sh(t, name, "true")
	h.api(t, apiRequest{route: "POST S/restart", sprite: name}).wantStatus(t, http.StatusOK)
	h.api(t, apiRequest{route: "POST /v1/admin/gc"}).wantStatus(t, http.StatusOK)

	series := h.scrape(t)
	for key, want := range map[string]float64{
		`hob_sprites{state="running"}`: 1, `hob_sprites{state="warm"}`: 0, "hob_sprites_with_problem": 0, "hob_running_places_free": 0,
		`hob_sprite_starts_total{from="new",outcome="ok"}`: 1, `hob_sprite_starts_total{from="new",outcome="refused"}`: 1,
		`hob_sprite_start_seconds_count{from="warm"}`: 1, `hob_sprite_start_seconds_count{from="cold"}`: 1, `hob_sprite_events_total{event="created"}`: 1,
		`hob_http_requests_total{door="api",route="POST /v1/sprites",status="429"}`: 1, `hob_http_requests_total{door="url",route="",status="2xx"}`: 1,
		`hob_http_requests_total{door="inside",route="GET /info",status="200"}`: 1, `hob_collections_total{outcome="ok"}`: 1, "hob_approvals_pending": 0,
		"hob_disks_stranded": 0, "go_gc_gogc_percent": 50,
	} {
		if got, exposed := series[key]; got != want || !exposed {
			t.Errorf("%s is %v, not %v (exposed: %v)", key, got, want, exposed)
		}
	}
	for _, key := range []string{
		`hob_http_requests_total{door="api",route="GET /v1/sprites/{name}/exec",status="101"}`, `hob_store_requests_total{operation="put",outcome="ok"}`,
		`hob_egress_decisions_total{kind="dns",verdict="denied"}`, `hob_cache_reads_total{result="hit"}`, "hob_cache_used_bytes", "hob_memory_used_bytes",
		"hob_data_free_bytes", "hob_collection_kept_bytes", "go_goroutines", "process_open_fds",
	} {
		equal(t, key+" is above zero", series[key] > 0, true)
	}
	for key := range series {
		equal(t, key+" names nothing", strings.Contains(key, name) || strings.Contains(key, "hush"), false)
	}

	gone := h.api(t, apiRequest{route: "DELETE S", sprite: name, header: map[string]string{"X-Request-Id": "from-a-proxy"}})
	equal(t, "the id", gone.header.Get(client.RequestIDHeader), "from-a-proxy")
	lines := h.logged(t, "from-a-proxy")
	last := lines[len(lines)-1]
	equal(t, "its first line", lines[0]["msg"], "deleted")
	equal(t, "its access line", [3]any{last["route"], last["sprite"], last["status"]}, [3]any{"DELETE /v1/sprites/{name}", name, 204.0})
	equal(t, "the log has a token or a query", strings.Contains(h.Log(), rig.Token) || strings.Contains(h.Log(), "key=hush"), false)
	equal(t, "the served document", h.api(t, apiRequest{route: "GET /v1/openapi.json"}).body == string(openapi.Document()), true)
}
