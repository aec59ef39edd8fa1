// Package inside answers what a guest's programs ask on /.sprite/api.sock. It knows a sprite only by the channel that
// a request came on, and bounds all that comes. The routes are those of the Sprites API, which package sprites translates.
package inside

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"time"

	"golang.org/x/time/rate"

	"github.com/hob/hob/internal/audit"
	"github.com/hob/hob/internal/connector"
	"github.com/hob/hob/internal/door/sprites"
	"github.com/hob/hob/internal/reqlog"
	"github.com/hob/hob/internal/sprite"
)

const (
	maxHeader   = 16 << 10
	headerLimit = 30 * time.Second
	// idleLimit frees the places of connections that are kept alive.
	idleLimit = 30 * time.Second
	// closedGrace is how long a request goes on once its client has stopped sending.
	closedGrace = 30 * time.Second
)

// Door serves every sprite of a host.
type Door struct {
	routes  func(sprite.Self, http.ResponseWriter, *http.Request)
	budgets *budgets
	audit   *audit.Log
	access  *reqlog.Access
}

// New returns a Door. url gives the address of the sprite with that name.
func New(url func(sprite.Ref) string, connectors connector.Source, trail *audit.Log, access *reqlog.Access, log *slog.Logger) *Door {
	return &Door{routes: sprites.ForSelf(url, connectors, trail, log), budgets: newBudgets(), audit: trail, access: access}
}

// Serve answers one machine until its agent has gone.
func (d *Door) Serve(ctx context.Context, self sprite.Self) {
	b := d.budgets.of(self.Settings().ID)
	routes := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { d.routes(self, w, r) })
	guarded := b.guard(routes, func(action string) {
		s := self.Settings()
		d.audit.Record(audit.Event{
			Org: s.Org, Action: action, Actor: audit.SpriteOf(s), Sprite: s.Name, Door: audit.DoorInside,
			Outcome: audit.Failed, Status: http.StatusTooManyRequests, Detail: map[string]string{"error": "rate_limited"},
		})
	})
	serve(ctx, self.Computer().Agent.Inside(), b, d.access.Follow(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		reqlog.Name(r.Context(), reqlog.Inside, "") // until it is past its budget
		guarded.ServeHTTP(w, r)
	})))
}

func serve(ctx context.Context, listener net.Listener, b *budget, routes http.Handler) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	server := &http.Server{
		Handler:           outlastingInput(ctx, routes),
		ReadHeaderTimeout: headerLimit, IdleTimeout: idleLimit, MaxHeaderBytes: maxHeader, DisableGeneralOptionsHandler: true,
	}
	_ = server.Serve(pacedListener{listener, ctx, b.connections})
}

// outlastingInput serves socat and nc, which close their side as soon as they have sent a request. Package http takes
// that for a client that has left.
func outlastingInput(life context.Context, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithCancel(life)
		defer cancel()
		defer context.AfterFunc(r.Context(), func() {
			select {
			case <-time.After(closedGrace):
				cancel()
			case <-ctx.Done():
			}
		})()
		next.ServeHTTP(w, r.WithContext(ctx))
	})
}

// pacedListener bounds the work of connections that never make a request.
type pacedListener struct {
	net.Listener
	ctx  context.Context
	pace *rate.Limiter
}

func (l pacedListener) Accept() (net.Conn, error) {
	if err := l.pace.Wait(l.ctx); err != nil {
		return nil, err
	}
	return l.Listener.Accept()
}
