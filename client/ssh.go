package client

import (
	"context"
	"net"
	"net/http"
	"time"

	"github.com/coder/websocket"
)

// SSHServer is what an SSH client needs to know of a server.
type SSHServer struct {
	HostKey     string `json:"host_key"` // as in known_hosts, without the host's name
	Fingerprint string `json:"fingerprint"`
	Port        int    `json:"port,omitempty"` // of --ssh-listen
	// UserSuffix follows a sprite's name in the user name. It is empty in the default organization.
	UserSuffix string `json:"user_suffix,omitempty"`
}

// SSHKeyRequest registers a public key. The key is never wider than the token that sends it, and ends with that token.
type SSHKeyRequest struct {
	PublicKey string `json:"public_key"`        // the content of a .pub file
	Name      string `json:"name,omitempty"`    // the key's comment by default
	Sprite    string `json:"sprite,omitempty"`  // limits the key to this sprite
	Prefix    string `json:"prefix,omitempty"`  // or to sprites whose names start so
	Expires   string `json:"expires,omitempty"` // a duration such as "720h", or an RFC 3339 time
}

// SSHKey is one registration of a public key. A key that has several reaches what any of them does.
type SSHKey struct {
	ID          string    `json:"id"`
	Name        string    `json:"name"`
	PublicKey   string    `json:"public_key"`
	Fingerprint string    `json:"fingerprint"`
	Sprite      string    `json:"sprite,omitempty"`
	Prefix      string    `json:"prefix,omitempty"`
	TokenID     string    `json:"token_id"`
	CreatedAt   time.Time `json:"created_at"`
	ExpiresAt   time.Time `json:"expires_at,omitzero"`
	Problem     string    `json:"problem,omitempty"` // why it no longer works
}

// SSHKeyList is the reply to a request for the SSH keys.
type SSHKeyList struct {
	Keys []SSHKey `json:"keys"`
}

// SSHServer returns the server's host key.
func (c *Client) SSHServer(ctx context.Context) (SSHServer, error) {
	return call[SSHServer](ctx, c, http.MethodGet, route{path: "/v1/ssh"}, nil)
}

// AddSSHKey registers a public key. Repeating a request adds nothing.
func (c *Client) AddSSHKey(ctx context.Context, req SSHKeyRequest) (SSHKey, error) {
	return call[SSHKey](ctx, c, http.MethodPost, route{path: "/v1/ssh/keys"}, req)
}

// SSHKeys lists the keys. A token with a prefix or an expiry sees only its own.
func (c *Client) SSHKeys(ctx context.Context) ([]SSHKey, error) {
	list, err := call[SSHKeyList](ctx, c, http.MethodGet, route{path: "/v1/ssh/keys"}, nil)
	return list.Keys, err
}

// RemoveSSHKey ends the registration with the given ID, and the connections that relied on it.
func (c *Client) RemoveSSHKey(ctx context.Context, id string) error {
	return c.send(ctx, http.MethodDelete, route{path: "/v1/ssh/keys"}.item("key id", id), nil, nil)
}

// DialSSH returns a connection to the server's SSH door, carried by a WebSocket so that it passes HTTP proxies.
// It needs no token. As with [net.Dialer], ctx covers only the dialling.
func (c *Client) DialSSH(ctx context.Context) (net.Conn, error) {
	lifetime, abandon := context.WithCancelCause(context.WithoutCancel(ctx))
	defer context.AfterFunc(ctx, func() { abandon(context.Cause(ctx)) })()
	s, err := c.openSocket(lifetime, route{path: "/v1/ssh/tunnel"})
	if err != nil {
		return nil, err
	}
	return &tunnel{Conn: websocket.NetConn(s.ctx, s.conn, websocket.MessageBinary), socket: s}, nil
}
