//go:build full

package e2e

import (
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/hob/hob/client"
	"github.com/hob/hob/internal/rig"
)

// newFrontAndBack starts two nodes, of which the front is full, so that all it is asked to run is run by the other.
func newFrontAndBack(t *testing.T) (front, back *host) {
	t.Helper()
	f := newFleet(t, 0)
	front, back = f.add(t, "--region", "near", "--max-running", "1", "--idle", "1h"), f.add(t)
	awaitEachOther(t, front, back)
	front.newSpriteWith(t, client.Config{Region: "near"})
	return front, back
}

func TestFullSDKsThroughAnotherNode(t *testing.T) {
	front, _ := newFrontAndBack(t)
	t.Run("JavaScript", func(t *testing.T) { front.runNode(t, "js", "exec.test.ts", nil) })
	t.Run("Python", func(t *testing.T) { front.runPytest(t, "python", "test_files.py", nil) })
	t.Run("E2B", func(t *testing.T) { front.runE2BPytest(t, "test_files.py") })
}

func TestFullTemplateBuildsThroughADrainedNode(t *testing.T) {
	front, _ := newRegions(t)
	must(front.Client.Drain(within(t), "", nil))(t)
	front.runE2BPytest(t, "test_templates.py")
}

func TestFullSSHThroughAnotherNode(t *testing.T) {
	near, _ := newRegions(t)
	name := near.newFarSprite(t)
	for what, test := range map[string]func(*testing.T, sshUser, *host, string){"commands": sshCommands, "forwards": sshForwards, "agent": sshAgent} {
		t.Run(what, func(t *testing.T) { test(t, newSSHUser(near.cliUser(t, "")), near, name) })
	}
}

func TestFullSandboxThroughAnotherNode(t *testing.T) {
	front, back := newFrontAndBack(t)
	made := front.newE2BVolume(t, rig.Token, "shared")
	file := made.file("/note")
	send := func(method, path, body string, headers ...string) trafficReply {
		return trafficSend(t, front.visitor(t), method, front.URL+path, body, headers...)
	}
	send(http.MethodPut, file, "from outside", "Authorization: Bearer "+made.Token).want(t, "an upload", http.StatusCreated)

	box := front.newEnvdBox(t, `"templateID":"base","autoPause":true,"autoResume":{"enabled":true},"volumeMounts":[{"name":"shared","path":"/mnt/shared"}]`)
	equal(t, "the volume inside", strings.TrimSpace(box.sh(t, "cat /mnt/shared/note; echo from inside >/mnt/shared/note")), "from outside")
	send(http.MethodGet, file, "", "Authorization: Bearer "+made.Token).want(t, "the volume outside", http.StatusOK, "from inside")
	contains(t, "its metrics", string(box.control(t, http.MethodGet, "/sandboxes/ID/metrics", "")), "memTotal")
	contains(t, "the latest metrics", string(box.control(t, http.MethodGet, "/sandboxes/metrics?sandbox_ids="+box.ID, "")), "memTotal")

	send(http.MethodGet, "/files?path=x&signature=v1_"+strings.Repeat("A", 43), "").want(t, "a wrong signature", http.StatusUnauthorized)
	unseen := back.newEnvdBox(t, `"templateID":"base"`) // since the front looked for sandboxes
	sum := sha256.Sum256([]byte("/etc/hostname:read::" + unseen.Token))
	signed := url.Values{"path": {"/etc/hostname"}, "signature": {"v1_" + base64.RawStdEncoding.EncodeToString(sum[:])}}
	send(http.MethodGet, "/files?"+signed.Encode(), "").want(t, "a signed URL", http.StatusOK, unseen.ID)

	front.serveCounts(t, box.ID)
	port, visitor := "http://3000-"+box.ID+".localhost", front.visitor(t)
	pid, _, _ := strings.Cut(visitURL(t, visitor, port, "", http.StatusOK), " count 1 ")
	box.control(t, http.MethodPost, "/sandboxes/ID/pause", "")
	contains(t, "traffic resumes it", visitURL(t, visitor, port, "", http.StatusOK), pid+" count 2 ")
}

// A volume's id decides which node has its clerk, so among several some are on the node that is asked, and some on the sprite's.
func TestFullAVolumeJustWrittenAttachesThroughAnotherNode(t *testing.T) {
	near, _ := newRegions(t)
	name := near.newFarSprite(t)
	for i := range 6 {
		volume := fmt.Sprint("data-", i)
		made := near.newE2BVolume(t, rig.Token, volume)
		near.e2bVolumeWants(t, http.StatusCreated, made.Token, http.MethodPut, made.file("/note"), volume)
		must(near.Client.AttachVolume(within(t), name, volume, client.AttachRequest{}))(t)
		equal(t, "the file", near.sh(t, name, "cat /mnt/"+volume+"/note"), volume)
	}
}

func TestFullWhatLivesOnOneNode(t *testing.T) {
	world := startServices(t)
	f := newFleet(t, 0, world.args...)
	var nodes []*host
	for _, region := range []string{"near", "far"} {
		h := f.prepare(t, "--region", region, "--node-name", region)
		h.Env = world.env
		h.startForTest(t)
		nodes = append(nodes, h)
	}
	awaitEachOther(t, nodes...)
	near, far := nodes[0], nodes[1]
	u, name := world.owner(t, near), near.newFarSprite(t)

	t.Run("approvals", func(t *testing.T) {
		must(near.Client.Update(within(t), name, client.UpdateRequest{Labels: []string{"dev"}}))(t)
		u.ok("connector", "add", "github", "--from-env", "GH_TOKEN", "--grant-label", "dev", "--ask", "DELETE")
		eventually(t, "the sprite has the connector", func() bool { return near.sh(t, name, "echo $GH_TOKEN") != "" })
		watch := must(near.Client.WatchApprovals(within(t)))(t)
		defer watch.Close()
		deleting := u.start("exec", "-s", name, "--", "curl", "-s", "-X", "DELETE", "https://api.github.com/repos/team/app")
		asked := must(watch.Next())(t)
		equal(t, "those that wait", len(must(near.Client.Approvals(within(t), false))(t)), 1)
		must(near.Client.AllowApproval(within(t), asked.ID))(t)
		deleting.expect("done")
	})
	t.Run("network policy and its log", func(t *testing.T) {
		u.ok("net", "allow", "-s", name, "github.com")
		near.sh(t, name, "! curl -s https://elsewhere.example.com/")
		contains(t, "the log", u.ok("net", "log", "-s", name), "elsewhere.example.com")
	})
	t.Run("MCP", func(t *testing.T) {
		reply := near.api(t, apiRequest{
			route: "POST /mcp", token: near.mcpSignIn(t), header: map[string]string{"Content-Type": "application/json", "Accept": "application/json, text/event-stream"},
			body: fmt.Sprintf(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"exec","arguments":{"sprite":%q,"cmd":"echo $((6*7))x"}}}`, name),
		})
		contains(t, "a tool's answer", reply.body, "42x")
	})
	t.Run("a grant", func(t *testing.T) {
		near.serveCounts(t, name)
		u.ok("net", "reset", "-s", name)
		caller := far.newSpriteWith(t, client.Config{Region: "near"})
		u.ok("net", "grant", "--to-sprite", name, "--port", "3000", "--label", "callers")
		must(far.Client.Update(within(t), caller, client.UpdateRequest{Labels: []string{"callers"}}))(t)
		check(t, near.Client.Sleep(within(t), name, client.SleepRequest{Cold: true}))
		contains(t, "the answer", far.sh(t, caller, "curl -sS "+name+".sprite.internal:3000"), " on "+name)
	})
	t.Run("an image of a running sprite", func(t *testing.T) {
		must(near.Client.WriteFile(within(t), name, "/home/sprite/note", strings.NewReader("unsynced"), client.WriteOptions{}))(t)
		u.ok("image", "save", "-s", name, "saved")
		copied := must(far.Client.Create(within(t), client.CreateRequest{Name: newName(), Image: "saved", Config: client.Config{Region: "nowhere"}}))(t)
		file := must(near.Client.ReadFile(within(t), copied.Name, "/home/sprite/note"))(t)
		defer file.Close()
		equal(t, "the file", string(must(io.ReadAll(file))(t)), "unsynced")
		check(t, near.Client.Delete(within(t), copied.Name))
	})
	t.Run("a schedule", func(t *testing.T) {
		must(near.Client.AddSchedule(within(t), name, client.ScheduleRequest{Name: "job", Cron: "* * * * *", Command: []string{"true"}}))(t)
		check(t, near.Client.Sleep(within(t), name, client.SleepRequest{Cold: true}))
		eventually(t, "it has run", func() bool {
			return slices.ContainsFunc(must(near.Client.Schedule(within(t), name, "job"))(t).Runs, func(r client.ScheduleRun) bool { return r.ExitCode != nil })
		})
		equal(t, "its node", must(near.Client.Get(within(t), name))(t).Host, "far")
	})
}

// mcpSignIn returns the access token of a client that has signed in.
func (h *host) mcpSignIn(t *testing.T) string {
	t.Helper()
	registered := h.api(t, apiRequest{route: "POST /mcp/register", body: `{"client_name":"An agent","redirect_uris":["http://127.0.0.1:9/"]}`})
	id, verifier := apiJSON[map[string]any](t, registered, http.StatusCreated)["client_id"].(string), strings.Repeat("v", 43)
	sum := sha256.Sum256([]byte(verifier))
	query := url.Values{"client_id": {id}, "response_type": {"code"}, "code_challenge_method": {"S256"}, "code_challenge": {base64.RawURLEncoding.EncodeToString(sum[:])}}
	approved := h.mcpForm(t, "/mcp/authorize?"+query.Encode(), url.Values{"answer": {"allow"}, "access": {"write"}, "prefix": {"test-"}, "max_sprites": {"5"}, "token": {rig.Token}})
	code := must(url.Parse(approved.wantStatus(t, http.StatusSeeOther).header.Get("Location")))(t).Query().Get("code")
	issued := h.mcpForm(t, "/mcp/token", url.Values{"grant_type": {"authorization_code"}, "client_id": {id}, "code": {code}, "code_verifier": {verifier}})
	return apiJSON[map[string]any](t, issued, http.StatusOK)["access_token"].(string)
}
