package sprites

import (
	"context"
	"errors"
	"net"
	"net/http"
	"sync"

	"github.com/coder/websocket"
	"golang.org/x/crypto/ssh"

	"github.com/hob/hob/client"
	"github.com/hob/hob/internal/catalog"
	"github.com/hob/hob/internal/policy"
	"github.com/hob/hob/internal/sshkey"
)

// SSH is the keys that SSH clients are known by, and the way to the SSH door.
type SSH struct {
	Keys    *sshkey.Registry
	HostKey *sshkey.HostKey
	Port    int // of its own listener, if it has one
	Serve   func(ctx context.Context, conn net.Conn, admitted func())
}

func (d *door) sshRoutes() {
	d.route(policy.ToRead, "GET", "/v1/ssh", d.describeSSH)
	d.route(policy.ToUse, "POST", "/v1/ssh/keys", d.addSSHKey)
	d.route(policy.ToRead, "GET", "/v1/ssh/keys", d.listSSHKeys)
	d.route(policy.ToUse, "DELETE", "/v1/ssh/keys/{id}", d.removeSSHKey)
	d.mux.HandleFunc("GET /v1/ssh/tunnel", d.tunnelSSH)
}

func (d *door) describeSSH(r *request) error {
	signer, err := d.SSH.HostKey.Signer(r.Context())
	if err != nil {
		return err
	}
	key := signer.PublicKey()
	server := client.SSHServer{HostKey: sshkey.Line(key), Fingerprint: ssh.FingerprintSHA256(key), Port: d.SSH.Port}
	if r.caller.Org != catalog.DefaultOrg {
		server.UserSuffix = "." + r.caller.Org
	}
	return r.reply(http.StatusOK, server)
}

func sshKeyBody(entry sshkey.Entry) client.SSHKey {
	body := client.SSHKey{
		ID: entry.ID, Name: entry.Name, Sprite: entry.Sprite, Prefix: entry.Prefix, TokenID: entry.Token.TokenID,
		CreatedAt: wireTime(entry.CreatedAt), ExpiresAt: wireTime(entry.ExpiresAt), Problem: entry.Problem,
	}
	if key, err := ssh.ParsePublicKey(entry.Public); err == nil {
		body.PublicKey, body.Fingerprint = sshkey.Line(key), ssh.FingerprintSHA256(key)
	}
	return body
}

func (d *door) addSSHKey(r *request) error {
	var body struct {
		client.SSHKeyRequest
		Expires expiryText `json:"expires"`
	}
	if err := r.decode(&body); err != nil {
		return err
	}
	expiresAt, err := body.Expires.parse()
	if err != nil {
		return err
	}
	key, err := d.SSH.Keys.Add(r.Context(), r.caller, sshkey.Request{
		PublicKey: body.PublicKey, Name: body.Name, Prefix: body.Prefix, Sprite: body.Sprite, ExpiresAt: expiresAt,
	})
	if errors.Is(err, sshkey.ErrInvalid) {
		return badRequest("%v", err)
	} else if err != nil {
		return err
	}
	return r.reply(http.StatusCreated, sshKeyBody(sshkey.Entry{Key: key}))
}

func (d *door) listSSHKeys(r *request) error {
	entries, err := d.SSH.Keys.List(r.Context(), r.caller)
	if err != nil {
		return err
	}
	body := client.SSHKeyList{Keys: []client.SSHKey{}}
	for _, entry := range entries {
		body.Keys = append(body.Keys, sshKeyBody(entry))
	}
	return r.reply(http.StatusOK, body)
}

func (d *door) removeSSHKey(r *request) error {
	err := d.SSH.Keys.Remove(r.Context(), r.caller, r.PathValue("id"))
	if errors.Is(err, sshkey.ErrNotFound) {
		return refuse(http.StatusNotFound, "not_found", "%v", err)
	}
	return r.replyDone(err)
}

// tunnelSSH takes no token: SSH asks for a key, as it does on the port itself. Until then the caller is a stranger.
func (d *door) tunnelSSH(w http.ResponseWriter, r *http.Request) {
	admitted := func() {}
	if d.Refusing != nil {
		admitted = sync.OnceFunc(d.Refusing(w, r))
	}
	defer admitted()
	socket, err := websocket.Accept(w, r, nil) // it refuses the pages of other origins
	if err != nil {
		return
	}
	d.SSH.Serve(r.Context(), sshTunnel{websocket.NetConn(r.Context(), socket, websocket.MessageBinary), socket}, admitted)
}

// sshTunnel closes at once, as TCP does, where a WebSocket would wait for the other end.
type sshTunnel struct {
	net.Conn
	socket *websocket.Conn
}

func (t sshTunnel) Close() error {
	defer t.Conn.Close() // which now only stops its timers
	return t.socket.CloseNow()
}
