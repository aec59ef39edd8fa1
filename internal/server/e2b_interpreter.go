package server

import (
	"context"

	"github.com/hob/hob/internal/door/e2b"
	"github.com/hob/hob/internal/door/sprites"
	"github.com/hob/hob/internal/interpreter"
)

func (s *server) openInterpreter(_ context.Context, api sprites.Options, opts *e2b.Options) error {
	opts.Interpreter.Templates = interpreter.New(interpreter.Options{Images: api.Images, Suits: api.Sprites.IsCurrent, Log: s.log})
	s.onClose(opts.Interpreter.Templates.Close)
	return nil
}
