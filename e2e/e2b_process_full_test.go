//go:build full

package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/hob/hob/client"
	"github.com/hob/hob/internal/oci/ocitest"
)

// envdInstalls has pip and npm each install a command from local files, and runs both.
const envdInstalls = `set -e; mkdir -p js py/a-1.dist-info py/a-1.data/scripts
echo '{"name":"from-npm","version":"1.0.0","bin":"run"}' >js/package.json
printf '#!/bin/sh\necho $0\n' | tee js/run >py/a-1.data/scripts/from-pip; chmod +x py/a-1.data/scripts/from-pip
printf 'Metadata-Version: 2.1\nName: a\nVersion: 1\n' >py/a-1.dist-info/METADATA
printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n' >py/a-1.dist-info/WHEEL
touch py/a-1.dist-info/RECORD; (cd py; zip -qrD ../a-1-py3-none-any.whl .)
pip install --no-index ./a-1-py3-none-any.whl >/dev/null; npm install -g --offline ./js >/dev/null
from-pip; from-npm; env | grep /home/sprite || true`

const envdInstalled = "/home/user/.local/bin/from-pip\n/home/user/.local/bin/from-npm"

func TestFullASandboxUserInstallsCommands(t *testing.T) {
	t.Parallel()
	box := shared(t).newEnvdBox(t, `"templateID":"base"`)
	equal(t, "the commands", box.sh(t, envdInstalls), envdInstalled)
	equal(t, "what the system's own checks say", box.sh(t, "sudo grpck -r && sudo pwck -rq && sudo visudo -cq && sudo -i pwd"), "/root")
}

func (w devWorld) testSandboxUser(t *testing.T) {
	box := w.newEnvdBox(t, `"templateID":"dev"`)
	equal(t, "the commands", box.sh(t, envdInstalls), envdInstalled)
	equal(t, "the rest", box.sh(t, "sudo id -u; go env GOPATH; test -w /run/docker.sock"), "0\n/home/user/go")
}

func TestFullASandboxNeedsNoBashOrUseradd(t *testing.T) {
	t.Parallel()
	h := shared(t)
	image := ocitest.Image(t, v1.Config{Env: []string{"PATH=/usr/bin:/bin", "HOME=/root"}}, ocitest.AlpineLayer(t))
	h.cliUser(t, "").ok("image", "import", ocitest.Layout(t, "", image), "no-bash")
	box := h.newEnvdBox(t, `"templateID":"no-bash"`)
	equal(t, "the user", box.sh(t, "touch mine; echo $0 $HOME $PWD $(stat -c %U:%G mine)"), "/bin/sh /home/user /home/user user:user")
}

func TestFullNoNewPrivilegesRulesOutRootInASandbox(t *testing.T) {
	t.Parallel()
	h := shared(t)
	box := h.newEnvdBox(t, `"templateID":"base"`)
	check(t, h.Client.SetPrivileges(within(t), box.ID, client.PrivilegesPolicy{NoNewPrivileges: true}))
	equal(t, "the user", box.sh(t, "! sudo -n true 2>/dev/null && whoami"), "user")
	const asRoot = "Basic cm9vdDo="
	_, ending := box.stream(t, "Start", envdFramed(`{"process":{"cmd":"true"}}`), "Authorization", asRoot).rest(t)
	contains(t, "a command as root", ending, "permission_denied: the sprite's policy has noNewPrivileges")
	status, _ := box.get(t, "/files?path=/etc/shadow&username=user:shadow")
	equal(t, "a read in another's group", status, http.StatusForbidden)
}

func TestFullACommandsDeadlineWaitsOutAPause(t *testing.T) {
	t.Parallel()
	const deadline = 20 * time.Second
	box := shared(t).newEnvdBox(t, `"templateID":"base"`)
	box.start(t, "cat", "cat", "Connect-Timeout-Ms", fmt.Sprint(deadline.Milliseconds()))
	box.control(t, http.MethodPost, "/sandboxes/ID/pause", "{}")
	time.Sleep(deadline)
	box.control(t, http.MethodPost, "/sandboxes/ID/connect", `{"timeout":900}`)

	joined := box.join(t, "cat")
	box.tell(t, "SendInput", `{"process":{"tag":"cat"},"input":{"stdin":"aGkK"}}`)
	equal(t, "the rest of its life", fmt.Sprint(joined.rest(t)), "hi\nsignal: killed")
}

func TestFullAReaderThatStallsIsLeftBehind(t *testing.T) {
	t.Parallel()
	const size = 24 << 20 // more than the sockets on the way can hold
	box := shared(t).newEnvdBox(t, `"templateID":"base"`)
	stalled := box.start(t, "flood", fmt.Sprintf("read; head -c %d /dev/zero", size))
	healthy := box.join(t, "flood")
	box.tell(t, "SendInput", `{"process":{"tag":"flood"},"input":{"stdin":"Cg=="}}`)

	output, ending := healthy.rest(t)
	equal(t, "what the healthy reader got", fmt.Sprint(len(output), " bytes, ", ending), fmt.Sprint(size, " bytes, exit status 0"))
	_, ending = stalled.rest(t)
	contains(t, "what the other is told", ending, "data_loss: the process went on without this reader")
}

func TestFullProcessesOutlastAForkAndARestartOfTheServer(t *testing.T) {
	t.Parallel()
	h := newHost(t)
	box := h.newEnvdBox(t, `"templateID":"base"`)
	box.start(t, "cat", "cat")

	var forks []struct{ Sandbox envdBox }
	check(t, json.Unmarshal(box.control(t, http.MethodPost, "/sandboxes/ID/fork", `{"count":1}`), &forks))
	fork := forks[0].Sandbox
	fork.host = h
	fork.finishCat(t)
	equal(t, "the fork's id in a new command", fork.sh(t, "echo $E2B_SANDBOX_ID"), fork.ID)
	fork.control(t, http.MethodDelete, "/sandboxes/ID", "")

	check(t, h.Stop())
	check(t, h.Start(t.Context()))
	box.finishCat(t)
	_, list := box.ask(t, "List", "{}")
	equal(t, "the list", strings.TrimSpace(list), "{}")
}
