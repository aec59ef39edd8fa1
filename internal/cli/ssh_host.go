package cli

import (
	"bytes"
	"cmp"
	"context"
	"crypto/ed25519"
	"crypto/sha256"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"golang.org/x/crypto/ssh"

	"github.com/hob/hob/client"
)

const sshProbeLimit = 3 * time.Second

// sshHost is one stanza for ssh, with the files that it names. They are in hob's own folder.
type sshHost struct {
	alias        string
	sprite       string // the default user, and all that the key is registered for
	identity     string // hob's own key, unless set
	publicKey    string // of identity
	forwardAgent bool
	viaProxy     bool

	// prepare sets these.
	folder     string
	userSuffix string
	hostKey    ssh.PublicKey
	key        client.SSHKey
	stanza     string
}

// sessionAlias names the stanza that `hob ssh` uses for a server. Nothing includes it.
func sessionAlias(serverURL string) string {
	sum := sha256.Sum256([]byte(serverURL))
	return fmt.Sprintf("hob-%x", sum[:4])
}

func (h *sshHost) configPath() string     { return filepath.Join(h.folder, h.alias+".conf") }
func (h *sshHost) knownHostsPath() string { return filepath.Join(h.folder, h.alias+".known_hosts") }

// prepare registers the key and composes the stanza.
func (h *sshHost) prepare(ctx context.Context, c *client.Client) error {
	configDir, err := os.UserConfigDir()
	if err != nil {
		return err
	}
	h.folder = filepath.Join(configDir, "hob", "ssh")
	server, err := c.SSHServer(ctx)
	if err != nil {
		return err
	}
	if h.hostKey, _, _, _, err = ssh.ParseAuthorizedKey([]byte(server.HostKey)); err != nil {
		return fmt.Errorf("the server's host key: %w", err)
	}
	if h.userSuffix = server.UserSuffix; h.userSuffix != "" && !sshAlias.MatchString("name"+h.userSuffix) { // it goes into ssh's configuration
		return fmt.Errorf("the server gave %.80q as the end of a user name, which it cannot be", h.userSuffix)
	}
	isOwnKey := h.identity == ""
	if isOwnKey {
		h.identity = filepath.Join(h.folder, "id_ed25519")
		if h.publicKey, err = ownPublicKey(h.identity); err != nil {
			return err
		}
	}
	var q sshQuoter
	lines := append(h.route(ctx, c, server.Port, &q),
		"HostKeyAlias "+h.alias, "UserKnownHostsFile "+q.quote(h.knownHostsPath()), "StrictHostKeyChecking yes", "CheckHostIP no",
		"UpdateHostKeys no", "IdentityFile "+q.quote(h.identity), "IdentitiesOnly yes", "PreferredAuthentications publickey",
		"ForwardAgent "+map[bool]string{true: "yes", false: "no"}[h.forwardAgent], "ForwardX11 no",
		"Ciphers aes128-gcm@openssh.com,aes128-ctr", "ServerAliveInterval 30")
	if h.sprite != "" {
		lines = append(lines, "User "+h.sprite+h.userSuffix)
	}
	if h.stanza = "Host " + h.alias + "\n  " + strings.Join(lines, "\n  ") + "\n"; q.err != nil {
		return q.err
	}
	if !isOwnKey {
		if h.key, err = registrationOf(ctx, c, h.publicKey, h.sprite); err != nil || h.key.ID != "" {
			return err
		}
	}
	h.key, err = c.AddSSHKey(ctx, client.SSHKeyRequest{PublicKey: h.publicKey, Sprite: h.sprite})
	return err
}

// registrationOf finds a working one, so that writing a stanza never lifts the limits that someone gave a key.
func registrationOf(ctx context.Context, c *client.Client, publicKey, sprite string) (client.SSHKey, error) {
	keys, err := c.SSHKeys(ctx)
	for _, key := range keys {
		reaches := sprite == "" || key.Sprite == sprite || key.Sprite == "" && strings.HasPrefix(sprite, key.Prefix)
		if _, blob, _ := strings.Cut(key.PublicKey, " "); slices.Contains(strings.Fields(publicKey), blob) && key.Problem == "" && reaches {
			return key, nil
		}
	}
	return client.SSHKey{}, err
}

func (h *sshHost) save() error {
	known := h.alias + " " + string(ssh.MarshalAuthorizedKey(h.hostKey))
	return errors.Join(
		replaceFile(h.knownHostsPath(), 0o600, 0o700, strings.NewReader(known)),
		replaceFile(h.configPath(), 0o600, 0o700, strings.NewReader("# hob writes this file anew. Put your own settings in your own file.\n"+h.stanza)),
	)
}

// route chooses a plain connection if this server's SSH answers at one. The local server gets a ProxyCommand, which
// starts it and finds its port.
func (h *sshHost) route(ctx context.Context, c *client.Client, ownPort int, q *sshQuoter) []string {
	command := "ProxyCommand " + q.quote(ownProgram()) + " ssh proxy"
	if chosen, _ := chosenServer(); chosen == nil {
		return []string{command}
	}
	server, _ := url.Parse(c.URL())
	if proxy, _ := http.ProxyFromEnvironment(&http.Request{URL: server}); proxy == nil && !h.viaProxy {
		ports := []string{cmp.Or(server.Port(), map[string]string{"http": "80", "https": "443"}[server.Scheme])}
		if ownPort != 0 {
			ports = []string{strconv.Itoa(ownPort), ports[0]}
		}
		for _, port := range ports {
			if answersSSH(ctx, net.JoinHostPort(server.Hostname(), port), h.hostKey) {
				return []string{"HostName " + q.quote(server.Hostname()), "Port " + port, "ProxyCommand none"}
			}
		}
	}
	return []string{command + " " + q.quote(c.URL())}
}

// ownProgram prefers the name on PATH, which outlasts an upgrade by a package manager.
func ownProgram() string {
	self, _ := os.Executable()
	if found, err := exec.LookPath("hob"); err == nil {
		a, _ := os.Stat(found)
		if b, _ := os.Stat(self); os.SameFile(a, b) {
			return found
		}
	}
	return cmp.Or(self, "hob")
}

func answersSSH(ctx context.Context, address string, hostKey ssh.PublicKey) (answers bool) {
	conn, err := (&net.Dialer{Timeout: sshProbeLimit}).DialContext(ctx, "tcp", address)
	if err != nil {
		return false
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(sshProbeLimit))
	_, _, _, _ = ssh.NewClientConn(conn, address, &ssh.ClientConfig{HostKeyCallback: func(_ string, _ net.Addr, key ssh.PublicKey) error {
		answers = bytes.Equal(key.Marshal(), hostKey.Marshal())
		return errors.New("seen enough")
	}})
	return answers
}

// sshQuoter writes words for ssh's configuration, and keeps the first that no quoting carries through both ssh and a shell.
type sshQuoter struct{ err error }

func (q *sshQuoter) quote(word string) string {
	word = filepath.ToSlash(word)
	if q.err == nil && (strings.ContainsAny(word, "\"$`\\") || strings.ContainsFunc(word, unicode.IsControl)) {
		q.err = fmt.Errorf("ssh's configuration cannot hold %q; use a path with no quote, $, ` or backslash", word)
	}
	return `"` + strings.ReplaceAll(word, "%", "%%") + `"`
}

// ownPublicKey makes hob's key at its first use.
func ownPublicKey(path string) (string, error) {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		if err = makeKey(path); err == nil {
			data, err = os.ReadFile(path)
		}
	}
	if err != nil {
		return "", err
	}
	var public ssh.PublicKey
	signer, err := ssh.ParsePrivateKey(data)
	if locked, ok := errors.AsType[*ssh.PassphraseMissingError](err); ok && locked.PublicKey != nil {
		public = locked.PublicKey
	} else if err != nil {
		return "", fmt.Errorf("%s is damaged; delete it to get a new key: %w", path, err)
	} else {
		public = signer.PublicKey()
	}
	machine, _ := os.Hostname()
	return fmt.Sprintf("%s hob on %.100s", bytes.TrimSpace(ssh.MarshalAuthorizedKey(public)), machine), nil
}

// makeKey links the key into place, so that of two commands that race, both use the winner's.
func makeKey(path string) error {
	_, private, _ := ed25519.GenerateKey(nil) // never fails
	block, err := ssh.MarshalPrivateKey(private, "hob")
	if err != nil {
		return err
	}
	temporary := temporaryBeside(path)
	if err := replaceFile(temporary, 0o600, 0o700, bytes.NewReader(pem.EncodeToMemory(block))); err != nil {
		return err
	}
	defer os.Remove(temporary)
	if err := os.Link(temporary, path); err == nil || errors.Is(err, fs.ErrExist) {
		return nil
	}
	return os.Rename(temporary, path) // on a file system with no links
}
