package e2b

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/hob/hob/internal/guest"
	"github.com/hob/hob/internal/sandbox"
	"github.com/hob/hob/internal/sprite"
)

const (
	maxCertifiedPorts = 8
	probeLimit        = 5 * time.Second
)

// MayCertify is Ingress.MayCertify, with sandboxes' hosts too. Clients make those up without asking, so a port earns its
// certificate by listening. Only a few can, or a sandbox could use up the authority's quota.
func (d *Door) MayCertify(ctx context.Context, host string) error {
	id, port, ok := d.Ingress.SandboxAt(host)
	if !ok {
		return d.Ingress.MayCertify(ctx, host)
	}
	box, err := d.findForStranger(ctx, id)
	if err != nil || isOwnPort(port) || slices.Contains(box.Settings.NamedPorts, port) {
		return err
	}
	tooMany := fmt.Errorf("%d of the sandbox's ports have certificates; run `hob url -s %s --port %d`, or use --tls wildcard", maxCertifiedPorts, box.Settings.Name, port)
	if len(box.Settings.NamedPorts) >= maxCertifiedPorts {
		return tooMany
	} else if err := d.probe(ctx, box, port); err != nil {
		return fmt.Errorf("nothing is known to listen on that port: %w", err)
	}
	info, err := d.Network.Sprites.Update(ctx, box.Ref(), func(s *sprite.Settings) {
		if s.ID == box.Settings.ID && len(s.NamedPorts) < maxCertifiedPorts && !slices.Contains(s.NamedPorts, port) {
			s.NamedPorts = append(slices.Clip(s.NamedPorts), port)
		}
	})
	if err == nil && !slices.Contains(info.NamedPorts, port) {
		return tooMany
	}
	return err
}

// probe wakes nothing, since a handshake has no credentials.
func (d *Door) probe(ctx context.Context, box sandbox.Sandbox, port int) error {
	ctx, cancel := context.WithTimeout(ctx, probeLimit)
	defer cancel() // which ends the connection
	if info, err := d.Network.Sprites.Get(ctx, box.Ref()); err != nil || !info.Running || !box.IsRunning() {
		return errors.Join(sandbox.ErrNotRunning, err)
	}
	box.Lifecycle.AutoResume = false
	return d.Sandboxes.Use(ctx, box, "url", func(ctx context.Context, c sprite.Computer) error {
		_, err := c.Agent.Dial(ctx, guest.Dial{Host: "localhost", Port: uint16(port)})
		return err
	})
}
