//go:build full

package e2e

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/hob/hob/client"
	"github.com/hob/hob/internal/oci/ocitest"
	"github.com/hob/hob/internal/rig"
)

func TestFullE2BABuildThatIsKilledEndsAndLeavesNoSprite(t *testing.T) {
	t.Parallel()
	h := newHost(t)
	u, cli := templateUser{t, h, rig.Token}, h.cliUser(t, "")
	done := u.build("done", `{}`)
	path := u.begin("cut", `{"startCmd": "sleep 9999", "readyCmd": "false"}`)
	eventually(t, "the sprite that starts it", func() bool { return strings.Contains(cli.ok("list"), "priming-") })
	name := regexp.MustCompile(`priming-\w+`).FindString(cli.ok("list"))
	limited := newCLIUser(t, "HOB_URL="+h.URL, "HOB_TOKEN="+h.apiToken(t, `{"name": "near", "prefix": "p"}`).Token)
	equal(t, "a token with a prefix sees it", strings.Contains(limited.ok("list"), name), false)
	limited.fails(1, "limited to", "exec", "-s", name, "true")
	h.Kill()
	check(t, h.Start(t.Context()))
	cli = h.cliUser(t, "")
	contains(t, "the build", u.await(path).Reason.Message, "the server stopped")
	equal(t, "the earlier build", u.await("/templates/"+done.TemplateID+"/builds/"+done.BuildID).Status, "ready")
	u.want(404, "GET", "/templates/aliases/cut", "")
	u.want(201, "POST", "/v2/sandboxes", `{"templateID": "`+done.TemplateID+`"}`)
	eventually(t, "that sprite's end", func() bool { return !strings.Contains(cli.ok("list"), "priming-") })
	equal(t, "it is in the trash", strings.Contains(cli.ok("list", "--deleted"), "priming-"), false)
	cli.ok("admin", "fsck")
}

func TestFullE2BBuildsFromAPrivateImageAndFromATemplate(t *testing.T) {
	t.Parallel()
	registry := ocitest.StartPrivateRegistry(t)
	registry.Push(t, "app:1", ocitest.Alpine(t))
	h := newHost(t, "--route", "registry.test:80="+registry.Host, "--log-level", "debug")
	u := templateUser{t, h, rig.Token}
	const from = `"fromImage": "registry.test/app:1"`
	contains(t, "with no login", u.await(u.begin("small", "{"+from+"}")).Reason.Message, "wants a login")
	u.build("small", fmt.Sprintf(`{%s, "fromImageRegistry": {"type": "registry", "username": %q, "password": %q}, "steps": [
		{"type": "USER", "args": ["worker", "true"]}, {"type": "WORKDIR", "args": ["/srv"]}, {"type": "ENV", "args": ["WORD", "first"]}],
		"startCmd": "echo $WORD $(id -un) $PWD > /dev/shm/start; exec sleep 9999", "readyCmd": "test -s /dev/shm/start"}`, from, ocitest.User, ocitest.Password))
	if found := filesWith(t, h.Data, ocitest.Password); len(found) > 0 || strings.Contains(h.Log(), ocitest.Password) {
		t.Errorf("the password is in the log, or in %q", found)
	}

	b := u.want(202, "POST", "/v3/templates", `{"name": "derived", "minFreeDiskMb": 204800}`)
	path := "/templates/" + b.TemplateID + "/builds/" + b.BuildID
	u.want(202, "POST", "/v2"+path, `{"fromTemplate": "small", "steps": [{"type": "ENV", "args": ["WORD", "$WORD,second"]}]}`)
	if answer := u.await(path); answer.Status != "ready" {
		t.Fatalf("the build failed: %+v", answer.Reason)
	}
	cli := h.cliUser(t, "")
	h.ociCreate(cli, "derived")
	equal(t, "what has started", cli.ociShell("cat /dev/shm/start; id -un"), "first,second worker /srv\nuser")

	failed := u.await(u.begin("derived", `{"fromTemplate": "small", "startCmd": "exit 4", "readyCmd": "false"}`))
	equal(t, "a start that fails", failed.Reason.Step+": "+failed.Reason.Message, "finalize: start command failed: exit status 4")

	cli.ok("image", "save", "registry.test/app:1")
	saved := cliJSON[client.Image](cli, "image", "show", "registry.test/app:1")
	u.build("own", fmt.Sprintf(`{%s, "fromImageRegistry": {"type": "registry", "username": %q, "password": %q}}`, from, ocitest.User, ocitest.Password))
	equal(t, "a saved image, after a build with a login", cliJSON[client.Image](cli, "image", "show", "registry.test/app:1").Source, saved.Source)

	cli.ok("image", "save", "mine")
	contains(t, "a build over another image", u.want(409, "POST", "/v3/templates", `{"name": "mine"}`).Message, "no template")
	kept := cliJSON[client.Image](cli, "image", "show", "derived")
	equal(t, "it has its processes and a larger disk", kept.Processes && kept.DiskBytes > 200<<30, true)
}
