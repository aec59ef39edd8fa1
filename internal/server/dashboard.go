package server

import (
	"context"
	"net/http"

	"github.com/hob/hob/internal/door/sprites"
	"github.com/hob/hob/internal/door/web"
	"github.com/hob/hob/internal/vitals"
)

func (s *server) withDashboard(api sprites.Options, next http.Handler) http.Handler {
	return web.Before(web.Options{Tokens: s.tokens, Site: s.site(), SSO: api.Ingress.SSO, Refusing: api.Refusing}, next)
}

func (s *server) openVitals(_ context.Context, api *sprites.Options) error {
	api.Vitals = vitals.New(api.Sprites.Vitals, s.config.MaxRunning)
	s.inBackground(api.Vitals.Run)
	return nil
}
