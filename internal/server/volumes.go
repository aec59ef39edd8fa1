package server

import (
	"context"

	"github.com/hob/hob/internal/door/sprites"
	"github.com/hob/hob/internal/image"
	"github.com/hob/hob/internal/sprite"
)

func (s *server) openVolumes(_ context.Context, opts *sprites.Options) error {
	opts.Volumes.Volumes = sprite.NewVolumes(opts.Sprites, image.EmptyDisk)
	s.router.OfferVolumes(opts.Volumes.Volumes)
	return nil
}
