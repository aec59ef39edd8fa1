package server

import (
	"context"

	"github.com/hob/hob/internal/door/e2b"
	"github.com/hob/hob/internal/door/sprites"
)

func (s *server) openE2BNetwork(_ context.Context, api sprites.Options, opts *e2b.Options) error {
	opts.Network = e2b.Network{Sprites: api.Sprites, Vault: s.outbound.vault}
	return nil
}
