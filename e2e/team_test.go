package e2e

import (
	"encoding/json"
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
	ada.fails(1, "403", "api", "-X", "DELETE", "/v1/approval-settings/webhook")
	ada.fails(1, "403", "api", "-X", "DELETE", "/v1/oauth/github/app")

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
