// Package e2b serves the E2B API: its control plane, and the traffic for its sandboxes. Its clients' quirks stop here.
package e2b

import (
	"log/slog"
	"net/http"
	"path"
	"slices"
	"strings"

	"github.com/hob/hob/internal/audit"
	"github.com/hob/hob/internal/auth"
	"github.com/hob/hob/internal/cluster/route"
	"github.com/hob/hob/internal/door/e2b/envd"
	"github.com/hob/hob/internal/door/mux"
	"github.com/hob/hob/internal/ingress"
	"github.com/hob/hob/internal/policy"
	"github.com/hob/hob/internal/reqlog"
	"github.com/hob/hob/internal/sandbox"
)

// Options are a door's parts.
type Options struct {
	Sandboxes *sandbox.Service
	Tokens    *auth.Tokens
	Ingress   *ingress.Ingress
	Fleet     *route.Router // nil on a lone host

	Templates   Templates
	Volumes     Volumes
	Network     Network
	Interpreter Interpreter

	// Refusing is told of a request that has no working token, until its answer has been written.
	Refusing func(http.ResponseWriter, *http.Request) (done func())
	Audit    *audit.Log
	Log      *slog.Logger
}

// Door is safe for concurrent use.
type Door struct {
	Options
	mux  *mux.Mux
	envd *envd.Server
}

// New returns a Door.
func New(opts Options) *Door {
	d := &Door{Options: opts, mux: &mux.Mux{Door: reqlog.E2B}}
	d.envd = envd.New(envd.Options{Sandboxes: opts.Sandboxes, Fleet: opts.Fleet, Refusing: opts.Refusing, Audit: opts.Audit, Log: opts.Log})
	d.sandboxRoutes()
	d.templateRoutes()
	d.volumeRoutes()
	d.networkRoutes()
	d.offerMetrics()
	return d
}

// Routes are the patterns of the control plane.
func Routes() []string { return New(Options{}).mux.Patterns() }

// route adds one that needs an API key which meets need. A route that has another credential is added to d.mux.
func (d *Door) route(need policy.Need, pattern string, handle func(*request) error) {
	d.mux.Handle(pattern, d.withKey(need, handle))
}

// controlRoots are the paths under which every answer is in E2B's form, even that there is no such route.
var controlRoots = []string{
	"/sandboxes", "/v2/sandboxes", "/unstable/sandboxes", "/snapshots", "/templates", "/v2/templates", "/v3/templates",
	"/volumes", "/volumecontent", "/secrets",
}

// serveControl answers a request of the control plane, if it is one.
func (d *Door) serveControl(w http.ResponseWriter, r *http.Request) (served bool) {
	given := r.URL.EscapedPath()
	// The mux would redirect to the cleaned path, where an empty id or a ".." makes it a request for something else.
	if _, pattern := d.mux.Handler(r); pattern != "" && path.Clean(given) == given {
		d.mux.ServeHTTP(w, r)
		return true
	}
	if served = slices.ContainsFunc(controlRoots, func(root string) bool { return strings.HasPrefix(given+"/", root+"/") }); served {
		reqlog.Name(r.Context(), reqlog.E2B, "")
		d.withKey(policy.ToRead, d.noRoute)(w, r)
	}
	return served
}

func (d *Door) noRoute(r *request) error {
	var allowed []string
	for _, method := range []string{http.MethodGet, http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete} {
		other := *r.Request
		other.Method = method
		if _, pattern := d.mux.Handler(&other); pattern != "" {
			allowed = append(allowed, method)
		}
	}
	if given := r.URL.EscapedPath(); len(allowed) == 0 || path.Clean(given) != given {
		return refuse(http.StatusNotFound, "hob has no route %.20s %.200q", r.Method, r.URL.Path)
	}
	r.w.Header().Set("Allow", strings.Join(allowed, ", "))
	return refuse(http.StatusMethodNotAllowed, "this route takes %s, not %.20q", strings.Join(allowed, ", "), r.Method)
}
