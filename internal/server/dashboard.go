package server

import (
	"context"
	"net/http"
	"sync"

	"github.com/hob/hob/internal/door/sprites"
	"github.com/hob/hob/internal/door/web"
	"github.com/hob/hob/internal/vitals"
)

func (s *server) withDashboard(api sprites.Options, next http.Handler) http.Handler {
	return web.Before(web.Options{Tokens: s.tokens, Site: s.site(), SSO: api.Ingress.SSO, Refusing: api.Refusing}, next)
}

func (s *server) openVitals(_ context.Context, api *sprites.Options) error {
	recorder := vitals.New(api.Sprites.Vitals, s.config.MaxRunning)
	api.Vitals = recorder
	ctx, stop := context.WithCancel(context.Background())
	var sampling sync.WaitGroup
	sampling.Go(func() { recorder.Run(ctx) })
	s.onClose(func() error {
		stop()
		sampling.Wait()
		return nil
	})
	return nil
}
