// Package sso signs members in through their organization's OpenID Connect provider. What is under way travels sealed
// with the browser, so any host can take any step.
package sso

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/netip"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/time/rate"

	"github.com/hob/hob/internal/audit"
	"github.com/hob/hob/internal/auth"
	"github.com/hob/hob/internal/oidc"
	"github.com/hob/hob/internal/team"
)

// These bound the calls to providers that one network's visitors can cause.
const (
	returnRate  = 1 // a second
	returnBurst = 60
	maxNetworks = 4096
)

// Options are a Service's parts.
type Options struct {
	Teams   *team.Teams
	Issuers *oidc.Issuers
	// RedirectURI is where an organization's provider sends the browser back. Each has its own, so that one's provider
	// cannot pass a browser on to another's, and then be sent that one's code.
	RedirectURI func(org string) string
	Audit       *audit.Log
	Log         *slog.Logger
}

// Service is safe for concurrent use.
type Service struct {
	Options
	returns *lru.Cache[netip.Prefix, *rate.Limiter]
}

// New reads nothing, and keeps no goroutine.
func New(opts Options) *Service {
	returns, _ := lru.New[netip.Prefix, *rate.Limiter](maxNetworks) // only a size below 1 fails
	return &Service{Options: opts, returns: returns}
}

func (s *Service) mayReturn(from netip.Prefix) bool {
	s.returns.ContainsOrAdd(from, rate.NewLimiter(returnRate, returnBurst))
	limiter, ok := s.returns.Get(from)
	return !ok || limiter.Allow()
}

// Refusal is every error of a sign-in's steps. It can be shown to a stranger.
type Refusal struct {
	Status int
	Text   string // a clause, with no capital or full stop
}

func (r *Refusal) Error() string { return r.Text }

func refuse(status int, format string, args ...any) *Refusal {
	return &Refusal{status, fmt.Sprintf(format, args...)}
}

// refusalOf keeps the store's errors for the log.
func (s *Service) refusalOf(ctx context.Context, org string, err error) *Refusal {
	if known, ok := errors.AsType[*Refusal](err); ok {
		return known
	} else if errors.Is(err, auth.ErrForbidden) {
		return refuse(http.StatusForbidden, "%v", err)
	} else if ctx.Err() == nil {
		s.Log.WarnContext(ctx, "a single sign-on failed", "org", org, "error", err)
	}
	if errors.Is(err, oidc.ErrUnavailable) {
		return refuse(http.StatusBadGateway, "the identity provider cannot be reached; try again, or ask the operator to read the server's log")
	}
	return refuse(http.StatusServiceUnavailable, "the server's store is not answering or is damaged; try again")
}
