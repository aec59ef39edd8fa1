// Package e2b serves the E2B API: its control plane, and the traffic for its sandboxes. Its clients' quirks stop here.
package e2b

import (
	"log/slog"
	"net/http"

	"github.com/hob/hob/internal/auth"
	"github.com/hob/hob/internal/door/e2b/envd"
	"github.com/hob/hob/internal/ingress"
	"github.com/hob/hob/internal/sandbox"
)

// Options are a door's parts.
type Options struct {
	Sandboxes *sandbox.Service
	Tokens    *auth.Tokens
	Ingress   *ingress.Ingress

	Templates   Templates
	Volumes     Volumes
	Network     Network
	Interpreter Interpreter

	// Refusing is told of a request that has no working token, until its answer has been written.
	Refusing func(http.ResponseWriter, *http.Request) (done func())
	Log      *slog.Logger
}

// Door is safe for concurrent use.
type Door struct {
	Options
	mux  *http.ServeMux
	envd *envd.Server
}

// New returns a Door.
func New(opts Options) *Door {
	d := &Door{Options: opts, mux: http.NewServeMux()}
	d.envd = envd.New(envd.Options{Sandboxes: opts.Sandboxes, Refusing: opts.Refusing, Log: opts.Log})
	d.sandboxRoutes()
	d.templateRoutes()
	d.volumeRoutes()
	d.networkRoutes()
	return d
}

// route adds one that needs an API key. A route that has another credential is added to d.mux.
func (d *Door) route(pattern string, handle func(*request) error) {
	d.mux.Handle(pattern, d.withKey(handle))
}

// serveControl answers a request of the control plane, if it is one.
func (d *Door) serveControl(w http.ResponseWriter, r *http.Request) (served bool) {
	if _, pattern := d.mux.Handler(r); pattern == "" {
		return false
	}
	d.mux.ServeHTTP(w, r)
	return true
}
