package server

import (
	"cmp"
	"context"

	"github.com/hob/hob/internal/cluster/route"
	"github.com/hob/hob/internal/door/sprites"
	"github.com/hob/hob/internal/ingress"
	"github.com/hob/hob/internal/sprite"
)

func (s *server) site() ingress.Site {
	urls := s.config.URLs
	site := ingress.Site{Domain: s.config.Domain, Scheme: "http", Port: cmp.Or(urls.Port, s.front.address.Port), APIHosts: urls.APIHosts}
	site.OrgID = func(org string) string { return s.catalog.OrgID(org) }
	site.OnDemand = s.config.TLS.Mode == "auto"
	if s.config.TLS.Mode == "proxy" {
		site.Port = cmp.Or(urls.Port, 443)
	}
	if s.config.TLS.Mode != "off" {
		site.Scheme = "https"
	}
	return site
}

func (s *server) spriteURL(ref sprite.Ref) string { return s.site().URL(ref, 0) }

// openDoors begins to serve the API, and sprites' URLs in front of it.
func (s *server) openDoors(ctx context.Context, api sprites.Options) (err error) {
	if s.config.TLS.Mode == "proxy" && len(s.config.URLs.TrustedProxies) == 0 {
		s.log.Warn("every visitor will have the reverse proxy's address, and they will share one address's limits; set --trusted-proxy")
	}
	api.Refusing, api.Fleet = dismiss, s.router
	api.Ingress, err = ingress.New(ctx, ingress.Options{
		Site: s.site(), Sprites: api.Sprites, Fleet: s.router, Tokens: s.tokens, Catalog: s.catalog, TrustedProxies: s.config.URLs.TrustedProxies, Log: s.log,
	})
	if err != nil {
		return err
	}
	for _, open := range []func(context.Context, *sprites.Options) error{s.openRegistries, s.openRecipes, s.openBuilds, s.openVolumes, s.openSSH, s.openTeams, s.openSSO, s.openVitals} {
		if err := open(ctx, &api); err != nil {
			return err
		}
	}
	native := sprites.New(api)
	handler, err := s.withMCP(ctx, api, native)
	if err != nil {
		return err
	}
	e2b, err := s.openE2B(ctx, api)
	if err != nil {
		return err
	}
	handler = e2b.BeforeSprites(api.Ingress.Before(e2b.BeforeAPI(withHealth(withIssuer(api.Grants.Issuer, s.withDashboard(api, handler))))))
	handler = withClientAddress(api.Ingress, handler)
	s.router.Open(route.Doors{Public: s.access.FollowForwarded(handler), InProcess: s.access.FollowForwarded(s.forTools(native))})
	if handler, err = s.startTLS(api.Ingress, e2b.MayCertify, handler); err == nil {
		s.front.open(handler)
	}
	return err
}
