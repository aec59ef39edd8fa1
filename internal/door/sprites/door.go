// Package sprites serves the Sprites API, which is hob's native one. Its clients' quirks stop here.
package sprites

import (
	"cmp"
	"context"
	"log/slog"
	"net/http"
	"path"
	"strings"
	"sync"
	"time"

	"github.com/hob/hob/client"
	"github.com/hob/hob/internal/audit"
	"github.com/hob/hob/internal/auth"
	"github.com/hob/hob/internal/cluster/moves"
	"github.com/hob/hob/internal/cluster/route"
	"github.com/hob/hob/internal/door/mux"
	"github.com/hob/hob/internal/ingress"
	"github.com/hob/hob/internal/policy"
	"github.com/hob/hob/internal/quota"
	"github.com/hob/hob/internal/reqlog"
	"github.com/hob/hob/internal/schedule"
	"github.com/hob/hob/internal/sprite"
	"github.com/hob/hob/internal/team"
	"github.com/hob/hob/internal/usage"
	"github.com/hob/hob/internal/vitals"
	"github.com/hob/hob/internal/webhook"
)

const (
	oneSprite          = "/v1/sprites/{name}"
	oneDeletedSprite   = "/v1/deleted/{name}"
	tokenCheckInterval = 5 * time.Second
)

// Options are a door's parts.
type Options struct {
	Sprites *sprite.Manager
	Fleet   *route.Router // nil on a lone host
	Tokens  *auth.Tokens
	Teams   *team.Teams
	Quotas  *quota.Service
	Ingress *ingress.Ingress
	Care    Care
	Mover   *moves.Mover
	Usage   *usage.Meter
	Vitals  *vitals.Recorder
	Metrics http.Handler

	Schedules *schedule.Scheduler
	Outbound

	Images     Images
	Registries Registries
	Builds     Builds
	Volumes    Volumes
	SSH        SSH

	Server client.ServerInfo
	// URL gives the address of a sprite.
	URL func(sprite.Ref) string
	// Refusing, if set, is told of a request that has no working token, until its answer has been written.
	Refusing func(http.ResponseWriter, *http.Request) (done func())
	Audit    *audit.Log
	Log      *slog.Logger
}

// Outbound is what governs sprites' traffic to the world.
type Outbound struct {
	Network    Network
	Grants     Grants
	Connectors Connectors
	Approvals  Approvals
	Webhooks   *webhook.Service
}

type door struct {
	Options
	mux     *mux.Mux
	methods map[string][]string // by path pattern

	transfers transferShares
}

// New returns the handler of every route under /v1, and of /metrics.
func New(opts Options) http.Handler { return newDoor(opts).handler() }

// Routes are the patterns of those routes.
func Routes() []string { return newDoor(Options{}).mux.Patterns() }

func newDoor(opts Options) *door {
	d := &door{Options: opts, mux: &mux.Mux{Door: reqlog.API}, methods: map[string][]string{}}

	d.route(policy.ToRead, "GET", "/v1/info", d.serverInfo)
	d.route(policy.ToManageTokens, "POST", "/v1/tokens", d.createToken)
	d.route(policy.ToManageTokens, "GET", "/v1/tokens", d.listTokens)
	d.route(policy.ToManageTokens, "DELETE", "/v1/tokens/{id}", d.revokeToken)

	d.route(policy.ToMake, "POST", "/v1/sprites", d.create)
	d.route(policy.ToRead, "GET", "/v1/sprites", d.list)
	d.route(policy.ToRead, "GET", oneSprite, d.get)
	d.route(policy.ToUse, "PUT", oneSprite, d.update)
	d.route(policy.ToUse, "DELETE", oneSprite, d.delete)
	d.route(policy.ToUse, "POST", oneSprite+"/restart", d.restart)
	d.route(policy.ToUse, "POST", oneSprite+"/sleep", d.sleep)
	d.route(policy.ToUse, "POST", oneSprite+"/keep", d.keep)
	d.route(policy.ToRead, "GET", oneSprite+"/check", d.check)
	d.route(policy.ToRead, "GET", oneSprite+"/stats", d.stats)

	d.route(policy.ToRead, "GET", oneSprite+"/exec", d.execOrList)
	d.route(policy.ToUse, "POST", oneSprite+"/exec", d.execOverHTTP)
	d.route(policy.ToUse, "GET", oneSprite+"/exec/{id}", d.attach)
	d.route(policy.ToUse, "POST", oneSprite+"/exec/{id}/kill", d.kill)
	d.route(policy.ToRead, "GET", oneSprite+"/exec/{id}/logs", d.logs)

	d.route(policy.ToRead, "GET", oneSprite+"/fs/read", d.readFile)
	d.route(policy.ToUse, "PUT", oneSprite+"/fs/write", d.writeFile)
	d.route(policy.ToRead, "GET", oneSprite+"/fs/list", d.listFiles)
	d.route(policy.ToRead, "GET", oneSprite+"/fs/stat", d.statFile)
	d.route(policy.ToUse, "POST", oneSprite+"/fs/mkdir", d.mkdir)
	d.route(policy.ToUse, "POST", oneSprite+"/fs/symlink", d.symlink)
	d.route(policy.ToUse, "DELETE", oneSprite+"/fs/delete", d.deleteFile)
	d.route(policy.ToUse, "POST", oneSprite+"/fs/rename", d.renameFile)
	d.route(policy.ToUse, "POST", oneSprite+"/fs/copy", d.copyFile)
	d.route(policy.ToUse, "POST", oneSprite+"/fs/chmod", d.chmod)
	d.route(policy.ToUse, "POST", oneSprite+"/fs/chown", d.chown)
	d.route(policy.ToRead, "GET", oneSprite+"/fs/watch", d.watchFiles)

	d.route(policy.ToUse, "GET", oneSprite+"/proxy", d.proxy)
	d.route(policy.ToRead, "GET", oneSprite+"/ports/watch", d.watchPorts)
	d.serviceRoutes(oneSprite)
	d.hookRoutes(oneSprite)
	d.orgRoutes()
	d.memberRoutes()
	d.auditRoutes()
	d.ownerRoutes()
	d.trustRoutes()
	d.privilegesRoutes()
	d.checkpointRoutes()
	d.copyRoutes()
	d.urlRoutes()
	d.browseRoutes()
	d.careRoutes()
	d.drainRoutes()
	d.scheduleRoutes()
	d.resourceRoutes()
	d.networkRoutes()
	d.grantRoutes()
	d.connectorRoutes()
	d.approvalRoutes()
	d.offerApprovals()
	d.webhookRoutes()
	d.keyRoutes()
	d.imageRoutes()
	d.registryRoutes()
	d.buildRoutes()
	d.volumeRoutes()
	d.sshRoutes()
	d.bucketRoutes()
	d.usageRoutes()
	d.dashboardRoutes()
	d.monitoringRoutes()
	return d
}

func (d *door) handler() http.Handler {
	// S/control is among the routes that must not exist: its dialects disagree, and every SDK falls back on a 404.
	noRoute := d.serve(policy.ToRead, func(r *request) error {
		return refuse(http.StatusNotFound, "not_found", "hob %s has no route %.20s %.200q", client.Version, r.Method, r.URL.Path)
	})
	d.mux.Otherwise("/", noRoute)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch given := r.URL.EscapedPath(); {
		case path.Clean(given) != given || !path.IsAbs(given):
			// The mux would redirect to the cleaned path, where an empty name or a ".." makes it a request for something else.
			noRoute.ServeHTTP(w, r)
		default:
			d.mux.ServeHTTP(w, r)
		}
	})
}

// route adds one, for the callers that meet its need. If its pattern has {name}, that sprite must be within their reach.
func (d *door) route(need policy.Need, method, pattern string, handle func(*request) error) {
	if d.methods[pattern] == nil {
		d.mux.Otherwise(pattern, d.serve(policy.ToRead, func(r *request) error {
			allowed := strings.Join(d.methods[pattern], ", ")
			r.w.Header().Set("Allow", allowed)
			return refuse(http.StatusMethodNotAllowed, "method_not_allowed", "this route takes %s, not %.20q", allowed, r.Method)
		}))
	}
	d.methods[pattern] = append(d.methods[pattern], method)
	d.mux.Handle(method+" "+pattern, d.serve(need, handle))
}

func (d *door) serve(need policy.Need, handle func(*request) error) http.Handler {
	return d.audited(func(w http.ResponseWriter, hr *http.Request) {
		w.Header().Set("Sprite-Version", client.Version)
		w.Header().Set("X-Content-Type-Options", "nosniff")
		r := &request{Request: hr, w: w, sprites: d.Sprites}
		err := d.admit(r, need)
		if r.noteCaller(); err == nil {
			reqlog.About(r.Context(), cmp.Or(r.sprite.Org, r.caller.Org), r.sprite.Name)
			err = d.routed(r, handle)
		} else if d.Refusing != nil && r.caller == (auth.Principal{}) {
			defer d.Refusing(w, hr)()
		}
		if err != nil {
			d.answerError(r, err)
		}
	})
}

// admit settles who is asking, and about which sprite.
func (d *door) admit(r *request, need policy.Need) (err error) {
	if inside, err := r.admitSelf(); inside {
		return err
	}
	token := r.bearer()
	if token == "" {
		return refuse(http.StatusUnauthorized, codeUnauthenticated, "the request has no token; send the header Authorization: Bearer TOKEN")
	} else if auth.IsSession(token) {
		if err := refuseOtherOrigins(r.Request); err != nil {
			return err
		}
	}
	if r.caller, err = d.Tokens.Authenticate(r.Context(), token); err != nil {
		return err
	}
	r.Request = r.WithContext(sprite.LimitedTo(r.Context(), r.caller))
	if err := r.caller.May(need); err != nil {
		return err
	} else if r.query, err = parseQuery(r.URL.RawQuery); err != nil {
		return err
	}
	if name := r.PathValue("name"); name != "" {
		r.sprite, r.isAboutLiveSprite = sprite.Ref{Org: r.caller.Org, Name: name}, !strings.Contains(r.Pattern, oneDeletedSprite)
		if err := r.mayUse(name); err != nil {
			return err
		}
		if err := sprite.CheckName(name); err != nil {
			return refuse(http.StatusNotFound, "not_found", "there is no such sprite: %v", err)
		}
	}
	return r.checkReach(r.Context())
}

// endWithToken cancels a request that outlasts its token, or its token's reach, as a console or a stream could for ever.
func (d *door) endWithToken(r *request) (stop func()) {
	if r.self != nil {
		return func() {}
	}
	ctx, cancel := context.WithCancelCause(r.Context())
	r.Request = r.WithContext(ctx)
	token, tokenID := r.bearer(), r.caller.TokenID // a handler may replace the caller
	watch := sync.OnceFunc(func() {
		for ctx.Err() == nil {
			changed := d.Tokens.Changed()
			if who, err := d.Tokens.Authenticate(ctx, token); err != nil {
				cancel(err)
			} else if who.TokenID != tokenID {
				cancel(errOtherRule)
			} else if r.leftReach(ctx) {
				cancel(errLeftReach)
			}
			select {
			case <-time.After(tokenCheckInterval):
			case <-changed.Done():
			case <-ctx.Done():
			}
		}
	})
	timer, unheed := time.AfterFunc(tokenCheckInterval, watch), func() bool { return false }
	if r.Method != http.MethodDelete { // which is no stream, and may be ending its own token
		unheed = context.AfterFunc(d.Tokens.Changed(), watch)
	}
	return func() {
		timer.Stop()
		unheed()
		cancel(nil)
	}
}

func (d *door) serverInfo(r *request) error {
	info := d.Server
	info.Organization = r.caller.Org
	return r.reply(http.StatusOK, info)
}
