package server

import (
	"context"
	"fmt"
	"net"
	"time"

	"github.com/hob/hob/internal/door/sprites"
	"github.com/hob/hob/internal/door/ssh"
	"github.com/hob/hob/internal/sshkey"
)

// SSHConfig holds the settings in sshSettings.
type SSHConfig struct {
	Listen string
}

var sshSettings = []setting{{
	name: "ssh-listen", usage: "second `HOST:PORT` for SSH alone; the port of --listen serves it too",
	apply: func(c *Config, v string) error { c.SSH.Listen = v; return checkListen(v) },
}}

// sshFront hands connections to the SSH door, once there is one.
type sshFront struct {
	ctx      context.Context
	listener net.Listener // nil without --ssh-listen
	opened   chan struct{}
	door     *ssh.Door
}

func (f *sshFront) listen(address string, lobby *lobby) (err error) {
	if address == "" {
		return nil
	}
	if f.listener, err = net.Listen("tcp", address); err != nil {
		return fmt.Errorf("%w; stop what has the port, or choose another with --ssh-listen", err)
	}
	go acceptAll(f.listener, lobby, f.serve)
	return nil
}

// serve lets a client wait for a server that is starting, since SSH has no way to say "soon".
func (f *sshFront) serve(conn *lobbyConn) {
	defer conn.Close()
	select {
	case <-f.opened:
		f.door.Serve(f.ctx, acknowledgeGreetings(conn, conn.Conn), func() { conn.count(1) })
	case <-time.After(headerLimit):
	case <-f.ctx.Done():
	}
}

func (f *sshFront) close() {
	if f.listener != nil {
		_ = f.listener.Close()
	}
}

func (s *server) openSSH(ctx context.Context, api *sprites.Options) error {
	keys, err := sshkey.Open(ctx, s.catalog, s.tokens, api.Sprites)
	if err != nil {
		return err
	}
	front := s.front.ssh
	front.door = ssh.New(ssh.Options{Sprites: s.anywhere(api.Sprites), Keys: keys, HostKey: sshkey.NewHostKey(s.catalog), Audit: s.audit, Log: s.log})
	close(front.opened)
	api.SSH = sprites.SSH{Keys: keys, HostKey: front.door.HostKey, Serve: front.door.Serve}
	if front.listener != nil {
		api.SSH.Port = front.listener.Addr().(*net.TCPAddr).Port
	}
	return nil
}
