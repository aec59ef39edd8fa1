package e2e

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"testing"

	"golang.org/x/crypto/ssh"

	"github.com/hob/hob/client"
	"github.com/hob/hob/internal/sshkey"
)

func TestALimitThatIsNotUnderstoodGivesNoToken(t *testing.T) {
	h := shared(t)
	for body, cause := range map[string]string{
		`"readonly":true`: "readonly", `"labels":["a"]`: "labels", `"count":3`: "count", `"read_only":"yes"`: "true or false", `"label":["a"]`: "label",
		`"label":""`: "empty", `"sprite":""`: "empty", `"max_sprites":0`: "from 1", `"max_sprites":1001`: "from 1", `"sprite":"A B"`: "not valid",
	} {
		h.api(t, apiRequest{route: "POST /v1/tokens", body: `{"name":"misspelt",` + body + `}`}).wantRefusal(t, http.StatusBadRequest, cause)
	}
	h.api(t, apiRequest{route: "POST /v1/tokens?read_only=true", body: `{"name":"misspelt"}`}).wantRefusal(t, http.StatusBadRequest, "in the body")
	u := h.cliUser(t, "")
	u.fails(1, "no sprite named", "token", "create", "misspelt", "--sprite", "absent")
	u.fails(2, "only one", "token", "create", "misspelt", "--label", "a", "--label", "b")
	u.fails(2, "leave it out", "token", "create", "misspelt", "--label", "")
	u.fails(2, "leave it out", "token", "create", "misspelt", "--max-sprites", "0")
	equal(t, "a token was made", strings.Contains(u.ok("token", "list"), "misspelt"), false)
}

func TestATokenWithALabelAndACount(t *testing.T) {
	h, label, name := shared(t), newName(), newName()
	u := h.cliUser(t, "")
	token := cliJSON[client.Token](u, "token", "create", "team", "--label", label, "--max-sprites", "1")
	contains(t, "the list", u.ok("token", "list"), `label "`+label+`", up to 1 sprites`)
	holder := h.enter(t, name)
	holder.c = must(client.New(client.Options{URL: h.URL, Token: token.Token}))(t)
	t.Cleanup(func() { _ = h.Client.Delete(context.Background(), name) })
	equal(t, "its sprite's labels", strings.Join(must(holder.c.Create(within(t), client.CreateRequest{Name: name}))(t).Labels, " "), label)
	h.api(t, apiRequest{route: "POST S/fork", sprite: name, token: token.Token, body: `{"names":["one-too-many"]}`}).wantRefusal(t, http.StatusForbidden, "limit of 1")
	h.control(t, apiRequest{route: "POST /sandboxes", header: map[string]string{"X-API-Key": token.Token}, body: `{"templateID":"base"}`}).
		wantControlRefusal(t, http.StatusForbidden, "limit of 1")

	terminal, key := holder.start(withTTY(bash("cat"))), newAccessKey(t)
	must(holder.c.AddSSHKey(within(t), client.SSHKeyRequest{PublicKey: sshkey.Line(key.PublicKey())}))(t)
	login := must(ssh.Dial("tcp", strings.TrimPrefix(h.URL, "http://"),
		&ssh.ClientConfig{User: name, Auth: []ssh.AuthMethod{ssh.PublicKeys(key)}, HostKeyCallback: ssh.InsecureIgnoreHostKey()}))(t)
	defer login.Close()
	link := apiJSON[client.Link](t, h.api(t, apiRequest{route: "POST S/url/links", sprite: name, token: token.Token}), http.StatusCreated)

	h.api(t, apiRequest{route: "PUT S", sprite: name, body: `{"clear_labels":true}`}).wantStatus(t, http.StatusOK)
	h.api(t, apiRequest{route: "GET S", sprite: name, token: token.Token}).wantRefusal(t, http.StatusNotFound, "no sprite named")
	visitURL(t, h.visitor(t), link.URL, "", http.StatusForbidden)
	if _, err := terminal.Wait(); err == nil || errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("without the label, its terminal ended with %v", err)
	}
	eventually(t, "its SSH connection ends", func() bool {
		_, _, err := login.SendRequest("keepalive@openssh.com", true, nil)
		return err != nil
	})
}
