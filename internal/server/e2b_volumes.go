package server

import (
	"context"

	"github.com/hob/hob/internal/door/e2b"
	"github.com/hob/hob/internal/door/sprites"
)

func (s *server) openE2BVolumes(_ context.Context, api sprites.Options, opts *e2b.Options) error {
	opts.Volumes = e2b.Volumes{Volumes: api.Volumes.Volumes, Sprites: api.Sprites, Keys: s.catalog.Keys()}
	return nil
}
