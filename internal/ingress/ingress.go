// Package ingress serves sprites' URLs. It finds the sprite that a host name means, decides who gets in, and only
// then wakes the sprite and carries the request to it.
package ingress

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"net/netip"
	"strings"
	"time"

	"golang.org/x/time/rate"

	"github.com/hob/hob/internal/auth"
	"github.com/hob/hob/internal/catalog"
	"github.com/hob/hob/internal/cluster/route"
	"github.com/hob/hob/internal/reqlog"
	"github.com/hob/hob/internal/sprite"
	"github.com/hob/hob/internal/sso"
)

// ownPath is the folder that hob answers itself, on every sprite's host.
const ownPath = "/.hob/"

// Sprites is what an Ingress needs of a sprite.Manager.
type Sprites interface {
	Peek(ref sprite.Ref) (settings sprite.Settings, active, known bool)
	Get(ctx context.Context, ref sprite.Ref) (sprite.Info, error)
	Use(ctx context.Context, ref sprite.Ref, purpose string, use func(sprite.Computer) error) error
}

// Options are an Ingress's parts.
type Options struct {
	Site
	Sprites Sprites
	Fleet   *route.Router // nil on a lone host
	Tokens  *auth.Tokens
	Catalog *catalog.Catalog
	SSO     *sso.Service // nil for none
	// TrustedProxies are the peers whose X-Forwarded-For is believed.
	TrustedProxies []netip.Prefix
	Log            *slog.Logger
}

// limits are stated in docs/urls.md.
type limits struct {
	visits, strangers, networkStrangers       int // to all sprites
	spriteVisits, publicVisits, addressVisits int // to one

	hold        time.Duration // for a port that nothing listens on
	serviceHold time.Duration // in its place, while a service is starting
	stall       time.Duration // of a visitor in the middle of sending or receiving
	silence     time.Duration // in both directions
	review      time.Duration // between looks at a visit under way
}

// The visits to one sprite and its idle connections together leave a quarter of guest.MaxCalls to the API.
var defaultLimits = limits{
	visits: 4096, strangers: 3072, networkStrangers: 1024, spriteVisits: 320, publicVisits: 256, addressVisits: 128,
	hold: 10 * time.Second, serviceHold: time.Minute, stall: time.Minute, silence: 30 * time.Minute, review: 10 * time.Second,
}

// Ingress is safe for concurrent use.
type Ingress struct {
	Options
	limits    limits
	directory *directory
	domains   *domains
	rechecks  *rate.Limiter
	crowd     crowd
	upstreams upstreams
}

// New reads the list of custom domains, and no sprite.
func New(ctx context.Context, opts Options) (*Ingress, error) {
	opts.OrgID = opts.Catalog.OrgID
	in := &Ingress{Options: opts, limits: defaultLimits, directory: newDirectory(opts.Sprites, opts.Catalog), domains: newDomains(opts.Catalog)}
	in.rechecks = rate.NewLimiter(recheckRate, 10*recheckRate)
	return in, in.domains.list(ctx)
}

// Before returns a handler that serves sprites' hosts and the sign-in page, and leaves the rest to api.
func (in *Ingress) Before(api http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !in.serve(w, r) {
			api.ServeHTTP(w, r)
		}
	})
}

func (in *Ingress) serve(w http.ResponseWriter, r *http.Request) (served bool) {
	host := hostOf(r.Host)
	isSignIn := host == in.signInHost() && (r.URL.Path == "/" || strings.HasPrefix(r.URL.Path, ownPath))
	if !isSignIn && !in.mayBeSprite(host) {
		return false
	}
	reqlog.Name(r.Context(), reqlog.URL, "")
	v := &visit{in: in, w: w, r: r, asked: r, host: host, from: in.visitorAddress(r)}
	defer func() { in.crowd.leave(v.seats...) }()
	if !v.arrive() {
		v.end(errServerBusy)
		return true
	}
	if isSignIn {
		v.end(v.signIn())
		return true
	}
	var err error
	v.place, err = in.locate(r.Context(), host)
	if errors.Is(err, sprite.ErrNotFound) && v.custom == "" && (strings.HasPrefix(r.URL.Path, "/v1/") || r.URL.Path == "/healthz" || r.URL.Path == "/metrics") {
		return false // the API may go by a name under the domain that no sprite has
	}
	if err == nil {
		err = v.serve()
	}
	if v.mayBeOutdated(err) {
		v.r, v.link = r, nil
		if v.place, err = in.locate(r.Context(), host); err == nil {
			err = v.serve()
		}
	}
	v.end(err)
	return true
}

// place is where a host name leads.
type place struct {
	address
	settings sprite.Settings
	custom   string // the host name, if it is a custom domain
}

func (in *Ingress) mayBeSprite(host string) bool {
	_, ok := in.parse(host)
	return ok || !in.IsAPIHost(host) && !in.isUnder(host) && in.domains.has(host)
}

func (in *Ingress) locate(ctx context.Context, host string) (p place, err error) {
	var ok bool
	if p.address, ok = in.parse(host); ok {
		p.Ref, p.settings, err = in.directory.findLabelled(ctx, p.Name)
		return p, err
	}
	domain, err := in.domains.find(ctx, host)
	if p.custom = host; err != nil {
		return p, err
	}
	p.address = address{sprite.Ref{Org: domain.Org, Name: domain.Sprite}, domain.Port}
	if p.settings, err = in.directory.find(ctx, p.Ref); err == nil && domain.SpriteID != p.settings.ID {
		err = sprite.ErrNotFound
	}
	return p, err
}
