package e2e

import (
	"encoding/json"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hob/hob/client"
	"github.com/hob/hob/internal/rig"
)

// withToken is the same server, as another token has it.
func (h *host) withToken(t *testing.T, token string) (*host, cliUser) {
	c := must(client.New(client.Options{URL: h.URL, Token: token}))(t)
	return &host{&rig.Server{URL: h.URL, Client: c}}, newCLIUser(t, "HOB_URL="+h.URL, "HOB_TOKEN="+token)
}

func (h *host) serveText(t *testing.T, sprite, text string) {
	t.Helper()
	h.sh(t, sprite, "echo "+text+" > whose; cat >count.pl <<'END'\n"+strings.Replace(countingServer, `"pid $$`, `"`+text+` $$`, 1)+"\nEND\n"+
		"setsid perl count.pl 8080 >/dev/null 2>&1 </dev/null &")
}

func TestTwoOrganizationsHaveSpritesOfOneName(t *testing.T) {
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

func TestWhatAdminsAndMembersMayNotDo(t *testing.T) {
	h := shared(t)
	operator, name := h.cliUser(t, ""), newName()
	_, admin := h.withToken(t, operator.ok("org", "create", name))
	people := map[string]cliUser{}
	for _, who := range []string{"ada", "bob"} {
		admin.ok("member", "add", who+"@example.com")
		_, u := h.withToken(t, operator.ok("org", "token", name, "--member", who+"@example.com"))
		u.env = append(u.env, "KEY=a-secret-of-"+who)
		u.ok("connector", "add", "custom_api", "--name", who, "--url", "https://api.example.com", "--from-env", "KEY")
		people[who] = u
	}
	ada := people["ada"]
	ada.fails(1, "not yours", "connector", "rm", "bob")
	ada.fails(1, "not yours", "connector", "grant", "bob", "--grant-all")
	ada.ok("connector", "grant", "ada", "--grant-all")
	ada.fails(1, "admin", "member", "update", "ada@example.com", "--role", "admin")
	ada.fails(1, "admin", "net", "grants")
	ada.fails(1, "only an admin", "api", "-X", "DELETE", "/v1/approval-settings/webhook")
	ada.fails(1, "only an admin", "api", "-X", "DELETE", "/v1/oauth/github/app")

	admin.fails(1, "only the operator", "net", "grant", "10.1.0.0/16", "--all")
	admin.fails(1, "only the operator", "net", "forward", "example.com", "--proxy", "http://proxy.example.com:3128", "--all")
	admin.fails(1, "only the operator", "net", "grants", "-o", "default")
	admin.fails(1, "only the operator", "org", "show", "default")
	equal(t, "organizations that an admin sees", len(cliJSON[[]json.RawMessage](admin, "org", "list")), 1)
	grant := cliJSON[client.PrivateGrant](operator, "net", "grant", "10.1.0.0/16", "--all", "-o", name)
	equal(t, "the grant is the default organization's", strings.Contains(operator.ok("net", "grants"), grant.ID), false)

	admin.ok("connector", "owner", "bob", "ada@example.com")
	contains(t, "the new owner", ada.ok("connector", "show", "bob"), "ada@example.com")
	removed := cliJSON[client.MemberRemoval](admin, "member", "rm", "ada@example.com", "--force")
	equal(t, "connectors removed", strings.Join(removed.Revoked.Connectors, " "), "ada bob")
	operator.fails(1, "still has grants", "org", "delete", name)
	admin.ok("net", "revoke", grant.ID)
	operator.ok("org", "delete", name)
	people["bob"].fails(1, "token", "list")
	_, heir := h.withToken(t, operator.ok("org", "create", name))
	equal(t, "members of a new one of that name", heir.ok("member", "list", "--json"), "[]")
}
