package server

import (
	"context"

	"github.com/hob/hob/internal/door/e2b"
	"github.com/hob/hob/internal/door/sprites"
)

func (s *server) openInterpreter(_ context.Context, api sprites.Options, opts *e2b.Options) error {
	return nil
}
