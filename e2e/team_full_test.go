//go:build full

package e2e

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hob/hob/client"
	"github.com/hob/hob/internal/rig"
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

func (h *host) serveText(t *testing.T, sprite, text string) {
	t.Helper()
	h.sh(t, sprite, "echo "+text+" > whose; cat >count.pl <<'END'\n"+strings.Replace(countingServer, `"pid $$`, `"`+text+` $$`, 1)+"\nEND\n"+
		"setsid perl count.pl 8080 >/dev/null 2>&1 </dev/null &")
}

func TestFullTwoOrganizationsHaveSpritesOfOneName(t *testing.T) {
	h := newHost(t, "--gc-interval", "0")
	operator := h.cliUser(t, "")
	org := cliJSON[client.Organization](operator, "org", "create", "acme")
	_, admin := h.withToken(t, org.Token.Token)
	admin.ok("member", "add", "Ada@Example.com")
	adasToken := admin.ok("member", "token", "ada@example.com")
	acme, ada := h.withToken(t, adasToken)
	contains(t, "whoami", ada.ok("whoami"), "ada@example.com (member)")

	ours := must(h.Client.Create(within(t), client.CreateRequest{Name: "web"}))(t)
	theirs := must(acme.Client.Create(within(t), client.CreateRequest{Name: "web"}))(t)
	h.serveText(t, "web", "default")
	acme.serveText(t, "web", "acme")
	equal(t, "the URL", theirs.URL, strings.Replace(ours.URL, "web.", "web-"+org.ID+".", 1))
	contains(t, "its own idea of it", acme.sh(t, "web", "sprite-env info"), theirs.URL)
	contains(t, "our page", visitURL(t, h.visitor(t), ours.URL, rig.Token, http.StatusOK), "default")
	contains(t, "their page", visitURL(t, h.visitor(t), theirs.URL, adasToken, http.StatusOK), "acme")
	visitURL(t, h.visitor(t), ours.URL, adasToken, http.StatusForbidden)
	visitURL(t, h.visitor(t), theirs.URL, rig.Token, http.StatusForbidden)
	operator.fails(1, "id of an organization", "fork", "-s", "web", "web-"+org.ID)
	ada.fails(1, "at most 46", "fork", "-s", "web", strings.Repeat("n", 47))

	overSSH := newSSHUser(ada)
	equal(t, "hob ssh", overSSH.ok("ssh", "web", "--", "cat whose"), "acme")
	equal(t, "her key, in the default organization", overSSH.tries(nil, "ssh", "web@hob", "true").code, 255)

	admin.fails(1, "only the operator", "domain", "add", "app.example.com", "-s", "web")
	operator.ok("domain", "add", "app.example.com", "-s", "web", "-o", "acme")
	contains(t, "their domain", visitURL(t, h.visitor(t), "http://app.example.com", adasToken, http.StatusOK), "acme")
	admin.ok("net", "grant", "--to-sprite", "web", "--all")
	contains(t, "a granted sprite", acme.sh(t, "web", "curl -s web.sprite.internal:8080"), "acme")

	equal(t, "the owner of a sprite", theirs.Owner.Email, "ada@example.com")
	admin.ok("fork", "-s", "web", "copy", "--disk-only")
	equal(t, "the owner of a fork by a token with no member", cliJSON[client.Sprite](ada, "info", "copy").Owner, nil)
	ada.fails(1, "admin", "config", "owner", "-s", "copy", "ada@example.com")
	admin.ok("config", "owner", "-s", "copy", "ada@example.com")
	admin.ok("destroy", "copy", "--force")
	admin.ok("undelete", "copy")
	contains(t, "the owner after an undelete", admin.ok("info", "copy"), "ada@example.com")

	backup := filepath.Join(t.TempDir(), "backup")
	operator.ok("admin", "gc")
	contains(t, "usage", operator.ok("usage"), "acme/web")
	equal(t, "sprites in the backup", cliJSON[client.BackupResult](operator, "admin", "backup", "file://"+backup).Sprites, 3)

	stream := ada.start("exec", "-s", "web", "--", "sh", "-c", "echo begun; sleep 1000")
	stream.expect("begun")
	removed := cliJSON[client.MemberRemoval](admin, "member", "rm", "ada@example.com", "--force")
	equal(t, "tokens and keys revoked", [2]int{len(removed.Revoked.Tokens), len(removed.Revoked.SSHKeys)}, [2]int{1, 1})
	equal(t, "sprites left", strings.Join(removed.Left.Sprites, " "), "copy web")
	ada.fails(1, "token", "list")
	equal(t, "her key", overSSH.tries(nil, "ssh", "web.acme@hob", "true").code, 255)
	contains(t, "her sprite", admin.ok("info", "web"), "(removed)")
	operator.fails(1, "still has sprites", "org", "delete", "acme")

	key := strings.TrimSpace(string(must(os.ReadFile(filepath.Join(h.Data, "master.key")))(t)))
	restored := &host{&rig.Server{Data: newData(t), Args: []string{"--pool", "0", "--store", "file://" + backup}, Env: []string{"HOB_MASTER_KEY=" + key}}}
	restored.startForTest(t)
	acme, _ = restored.withToken(t, adasToken)
	equal(t, "their file, from the backup", acme.sh(t, "web", "cat whose"), "acme")
	contains(t, "their URL there", must(acme.Client.Get(within(t), "web"))(t).URL, "web-"+org.ID+".")
	stream.exits(255)
}
