package e2e

import (
	"cmp"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"os/exec"
	"strings"
	"testing"

	"github.com/hob/hob/client"
	"github.com/hob/hob/internal/auth"
	"github.com/hob/hob/internal/rig"
)

func TestE2BLifecycleFromJS(t *testing.T) {
	t.Parallel()
	shared(t).runE2BNode(t, "lifecycle.test.ts")
}

func TestE2BLifecycleFromPython(t *testing.T) {
	t.Parallel()
	shared(t).runE2BPytest(t, "test_lifecycle.py")
}

type controlBox struct {
	SandboxID, EnvdAccessToken, TrafficAccessToken, State string
}

// control sends a request to E2B's control plane, with the token as its key.
func (h *host) control(t *testing.T, r apiRequest) apiReply {
	t.Helper()
	if r.header == nil {
		r.header = map[string]string{"X-API-Key": auth.E2BKey(cmp.Or(r.token, rig.Token))}
	}
	req := h.apiBuild(t, r)
	req.Header.Del("Authorization")
	resp, err := apiTransport.RoundTrip(req)
	check(t, err)
	defer resp.Body.Close()
	return apiReply{route: r.route, status: resp.StatusCode, header: resp.Header, body: string(must(io.ReadAll(resp.Body))(t))}
}

func (r apiReply) wantControlRefusal(t *testing.T, status int, cause string) {
	t.Helper()
	var body struct {
		Code    int
		Message string
	}
	if err := json.Unmarshal([]byte(r.wantStatus(t, status).body), &body); err != nil || body.Code != status {
		t.Errorf("%s: %.300q is not an error with the code %d", r.route, r.body, status)
	}
	contains(t, r.route, body.Message, cause)
}

func (h *host) controlCreate(t *testing.T, token, body string) controlBox {
	t.Helper()
	box := apiJSON[controlBox](t, h.control(t, apiRequest{route: "POST /sandboxes", token: token, body: body}), http.StatusCreated)
	if box.SandboxID == "" {
		t.FailNow()
	}
	t.Cleanup(func() {
		for sprite, err := range h.Client.List(context.Background(), client.ListOptions{}) {
			if err == nil && strings.HasSuffix(sprite.Name, box.SandboxID) {
				_ = h.Client.Purge(context.Background(), sprite.Name)
			}
		}
	})
	return box
}

func TestE2BSandboxIsASpriteThatCanBeKept(t *testing.T) {
	t.Parallel()
	h := shared(t)
	box, u := h.controlCreate(t, "", `{"templateID":"base","timeout":900}`), h.cliUser(t, "")
	id := box.SandboxID
	contains(t, "the list", u.ok("list", "--prefix", id), "minutes from now)")
	contains(t, "the description", u.ok("info", id), "`hob keep` prevents that")
	before := cliJSON[client.Sprite](u, "info", id)
	equal(t, "when it is deleted", before.DeletesAt.Equal(before.Sandbox.EndAt) && !before.DeletesAt.IsZero(), true)
	shown := u.ok("info", id, "--json") + u.ok("list", "--json") + h.sh(t, id, "env; sudo cat /proc/1/environ /proc/cmdline; sprite-env info") + h.Log()
	for _, token := range []string{box.EnvdAccessToken, box.TrafficAccessToken} {
		equal(t, "a token shows", strings.Contains(shown, token), false)
	}

	u.ok("config", "update", id, "--ttl", "1h")
	contains(t, "the answer", u.ok("keep", id), "stays until it is destroyed")
	h.control(t, apiRequest{route: "POST /sandboxes/" + id + "/timeout", body: `{"timeout":0}`}).wantStatus(t, http.StatusNoContent)
	kept := cliJSON[client.Sprite](u, "info", id)
	equal(t, "it has no end", kept.Sandbox.Kept && kept.DeletesAt.IsZero() && kept.ExpiresAt.IsZero(), true)
	equal(t, "its state", apiJSON[controlBox](t, h.control(t, apiRequest{route: "GET /sandboxes/" + id}), http.StatusOK).State, "running")

	// The routes that only older clients call.
	h.control(t, apiRequest{route: "POST /sandboxes/" + id + "/refreshes", body: `{"duration":60}`}).wantStatus(t, http.StatusNoContent)
	h.control(t, apiRequest{route: "POST /sandboxes/" + id + "/resume"}).wantControlRefusal(t, http.StatusConflict, "already running")
	contains(t, "the running ones", h.control(t, apiRequest{route: "GET /sandboxes"}).body, id)
	contains(t, "the latest metrics", h.control(t, apiRequest{route: "GET /sandboxes/metrics?sandbox_ids=absent," + id}).body, id)
	h.control(t, apiRequest{route: "POST /sandboxes/" + id + "/pause"}).wantStatus(t, http.StatusNoContent)
	equal(t, "it is among the running", strings.Contains(h.control(t, apiRequest{route: "GET /sandboxes"}).body, id), false)
	h.control(t, apiRequest{route: "POST /sandboxes/" + id + "/fork"}).wantControlRefusal(t, http.StatusConflict, "paused")
	equal(t, "a request to its sprite", h.sh(t, id, "echo awake"), "awake")
	contains(t, "the list", u.ok("list", "--prefix", id), "(sandbox, paused)")
	resumed := apiJSON[controlBox](t, h.control(t, apiRequest{route: "POST /sandboxes/" + id + "/resume"}), http.StatusCreated)
	equal(t, "what a resume answers", resumed, box)
	h.control(t, apiRequest{route: "POST /sandboxes/" + id + "/connect", body: `{"timeout":5}`}).wantStatus(t, http.StatusOK)
}

func TestEnvPrintsWhatEachSDKNeeds(t *testing.T) {
	h := shared(t)
	u := h.cliUser(t, "")
	for sdk, wanted := range map[string][]string{"e2b": h.e2bVariables(t), "sprites": {"SPRITES_API_URL=" + h.URL, "SPRITE_TOKEN=" + rig.Token}} {
		shell := exec.CommandContext(within(t), "sh", "-c", `eval "$0"; env`, u.ok("env", sdk))
		shell.Env = rig.Environ(u.home)
		set, asJSON := string(must(shell.Output())(t)), cliJSON[map[string]string](u, "env", sdk)
		equal(t, "how many there are", len(asJSON), len(wanted))
		for _, variable := range wanted {
			name, value, _ := strings.Cut(variable, "=")
			contains(t, "the shell's variables", set, variable+"\n")
			equal(t, name, asJSON[name], value)
		}
	}
}
