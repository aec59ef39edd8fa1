package e2e

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/hob/hob/client"
	"github.com/hob/hob/internal/rig"
)

// newRegions starts a node in the region "near", and one in "far".
func newRegions(t *testing.T, args ...string) (near, far *host) {
	t.Helper()
	f := newFleet(t, 0, args...)
	near, far = f.add(t, "--region", "near", "--node-name", "near"), f.add(t, "--region", "far", "--node-name", "far")
	awaitEachOther(t, near, far)
	return near, far
}

// awaitEachOther returns once each node would place a sprite on the other.
func awaitEachOther(t *testing.T, nodes ...*host) {
	t.Helper()
	for _, h := range nodes {
		eventually(t, "the nodes know each other", func() bool {
			all := must(h.Client.Nodes(within(t)))(t).Nodes
			return len(all) == len(nodes) && !slices.ContainsFunc(all, func(n client.Node) bool { return n.State != client.NodeReady })
		})
	}
}

// newFarSprite has the node in "far" make a sprite.
func (h *host) newFarSprite(t *testing.T) string {
	t.Helper()
	name := h.newSpriteWith(t, client.Config{Region: "far"})
	equal(t, "its node", must(h.Client.Get(within(t), name))(t).Host, "far")
	return name
}

func TestAnyNodeServesASprite(t *testing.T) {
	near, far := newRegions(t, "--log-format", "json", "--log-level", "debug")
	watch := must(near.Client.WatchSprites(within(t), client.ListOptions{}))(t)
	defer watch.Close()
	name := near.newFarSprite(t)
	for event := (client.SpriteEvent{}); event.Name != name || event.Status != client.StatusRunning; {
		event = must(watch.Next())(t)
	}
	list := apiJSON[client.SpriteList](t, near.api(t, apiRequest{route: "GET /v1/sprites"}), http.StatusOK)
	equal(t, "in the list", list.Sprites[0].Status, client.StatusRunning)
	equal(t, "running and cold", [2]int{list.Running, list.Cold}, [2]int{1, 0})

	input := strings.Repeat("0123456789", 10_000)
	frames := near.apiFrames(t, apiRequest{route: "POST S/exec?stdin=true&" + apiScript("cat; echo aside >&2"), sprite: name, body: input, chunked: true})
	equal(t, "the output came back", frames[client.FrameStdout] == input, true)
	equal(t, "stderr", frames[client.FrameStderr], "aside\n")

	id := near.api(t, apiRequest{route: "GET S/check", sprite: name}).header.Get(client.RequestIDHeader)
	equal(t, "which node's line says forwarded", [2]any{near.logged(t, id)[0]["forwarded"], far.logged(t, id)[0]["forwarded"]}, [2]any{nil, true})
	const checks = `hob_http_requests_total{door="api",route="GET /v1/sprites/{name}/check",status="200"}`
	nears, fars := near.scrape(t), far.scrape(t)
	equal(t, "each node's count of that request", [2]float64{nears[checks], fars[checks]}, [2]float64{1, 0})
	equal(t, "ready nodes, and etcd", [2]float64{nears[`hob_fleet_nodes{state="ready"}`], nears["hob_fleet_etcd_up"]}, [2]float64{2, 1})

	near.serveCounts(t, name)
	url, visitor := must(near.Client.Get(within(t), name))(t).URL, near.visitor(t)
	first := visitURL(t, visitor, url, rig.Token, http.StatusOK)
	contains(t, "the visitor", first, "X-Forwarded-For: 127.0.0.1\r\n")
	pid, _, _ := strings.Cut(first, " count 1 ")

	check(t, near.Client.Sleep(within(t), name, client.SleepRequest{Cold: true}))
	visitURL(t, visitor, url, "", http.StatusUnauthorized)
	equal(t, "after a refusal", must(near.Client.Get(within(t), name))(t).Status, client.StatusCold)
	far.api(t, apiRequest{route: "PUT S", sprite: name, body: `{"url_settings":{"auth":"public"}}`}).wantStatus(t, http.StatusOK)
	contains(t, "once it is public", visitURL(t, visitor, url, "", http.StatusOK), pid+" count 2 ")
}
