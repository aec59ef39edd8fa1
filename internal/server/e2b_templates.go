package server

import (
	"context"

	"github.com/hob/hob/internal/door/e2b"
	"github.com/hob/hob/internal/door/sprites"
	"github.com/hob/hob/internal/template"
)

func (s *server) openTemplates(ctx context.Context, api sprites.Options, opts *e2b.Options) (err error) {
	opts.Templates, err = template.Open(ctx, template.Options{
		Catalog: s.catalog, Images: api.Images, Registries: api.Registries, Builder: api.Builds, Sprites: api.Sprites, TempDir: s.config.Data, Log: s.log,
	})
	if err == nil {
		s.onClose(opts.Templates.Close)
	}
	return err
}
