package server

import (
	"context"
	"fmt"
	"net/http"

	"github.com/hob/hob/internal/door/sprites"
	"github.com/hob/hob/internal/egress"
	"github.com/hob/hob/internal/grants"
	"github.com/hob/hob/internal/reqlog"
	"github.com/hob/hob/internal/sprite"
)

func (s *server) openGrants(ctx context.Context, opts *egress.Options) error {
	registry, err := grants.Open(ctx, s.catalog, laterSprites{s})
	if err != nil {
		return err
	}
	issuer := grants.NewIssuer(s.catalog, s.issuerURL(), s.log)
	opts.Grants, opts.DialSprite, opts.Attest = registry.Cached, grants.NewDialer(registry, s.log).Dial, issuer.Attest
	s.outbound.Grants = sprites.Grants{Registry: registry, Issuer: issuer}
	return nil
}

func (s *server) issuerURL() string {
	switch urls := s.config.URLs; {
	case urls.Issuer != "":
		return urls.Issuer
	case len(urls.APIHosts) > 0:
		return s.site().Origin(urls.APIHosts[0])
	case s.config.Domain == "localhost" && s.config.TLS.Mode == "off" && urls.Port == 0:
		return s.front.url
	}
	return s.site().Origin(s.config.Domain)
}

// withIssuer serves, with no token, what a proxy needs to verify statements.
func withIssuer(issuer, api http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == grants.DiscoveryPath || r.URL.Path == grants.KeysPath {
			reqlog.Name(r.Context(), reqlog.API, r.URL.Path)
			defer dismiss(w, r)()
			issuer.ServeHTTP(w, r)
		} else {
			api.ServeHTTP(w, r)
		}
	})
}

// laterSprites stands for the manager, which may resume sprites before it has been stored.
type laterSprites struct{ *server }

var errStarting = fmt.Errorf("%w: the server is starting", sprite.ErrUnavailable)

func (l laterSprites) Get(ctx context.Context, ref sprite.Ref) (sprite.Info, error) {
	if m := l.outbound.sprites.Load(); m != nil {
		return l.anywhere(m).Get(ctx, ref)
	}
	return sprite.Info{}, errStarting
}

func (l laterSprites) Use(ctx context.Context, ref sprite.Ref, purpose string, use func(sprite.Computer) error) error {
	if m := l.outbound.sprites.Load(); m != nil {
		return l.anywhere(m).Use(ctx, ref, purpose, use)
	}
	return errStarting
}
