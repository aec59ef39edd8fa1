//go:build full

package e2e

import (
	"net/http"
	"strings"
	"testing"

	"github.com/hob/hob/client"
)

func TestFullEveryWayOfMakingASpriteRecordsItsOwner(t *testing.T) {
	h := shared(t)
	org := cliJSON[client.Organization](h.cliUser(t, ""), "org", "create", newName())
	_, admin := h.withToken(t, org.Token.Token)
	admin.ok("member", "add", "ada@example.com")
	admin.ok("member", "add", "bob@example.com")
	adasToken := admin.ok("member", "token", "ada@example.com")
	_, ada := h.withToken(t, adasToken)
	_, bob := h.withToken(t, admin.ok("member", "token", "bob@example.com"))

	box := h.controlCreate(t, adasToken, `{"templateID":"base","timeout":900}`).SandboxID
	made := cliJSON[[]client.Sprite](ada, "list")[0]
	equal(t, "the sandbox is "+made.Name, strings.HasSuffix(made.Name, box), true)
	equal(t, "the owner of a sandbox", made.Owner.Email, "ada@example.com")
	h.control(t, apiRequest{route: "GET /sandboxes/" + box}).wantStatus(t, http.StatusNotFound)

	bob.ok("fork", "-s", made.Name, "forked", "--disk-only")
	equal(t, "the owner of a fork", cliJSON[client.Sprite](ada, "info", "forked").Owner.Email, "bob@example.com")
	bob.ok("export", "-s", "forked", bob.path("sprite.hob"))
	ada.ok("import", bob.path("sprite.hob"), "imported")
	equal(t, "the owner of an import", cliJSON[client.Sprite](ada, "info", "imported").Owner.Email, "ada@example.com")
	admin.ok("config", "owner", "-s", "forked", "none")
	admin.ok("destroy", "forked", "--force")
	ada.ok("undelete", "forked")
	equal(t, "the owner after an undelete of nobody's", cliJSON[client.Sprite](ada, "info", "forked").Owner.Email, "ada@example.com")
	admin.ok("destroy", made.Name, "--force", "--purge")
}
