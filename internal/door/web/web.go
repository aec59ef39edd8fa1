// Package web serves the dashboard: files that are the same for everyone, and its single sign-on. All else that the
// dashboard shows or does is a request to the API.
package web

import (
	"net/http"
	"strings"

	"github.com/hob/hob/internal/auth"
	"github.com/hob/hob/internal/door/mux"
	"github.com/hob/hob/internal/ingress"
	"github.com/hob/hob/internal/reqlog"
	"github.com/hob/hob/internal/sso"
)

const (
	home = "/dashboard/"

	// The terminal writes its own styles. Trusted types leave a script no way to make markup of a string.
	contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self'; connect-src 'self'; " +
		"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
)

// Options are a door's parts.
type Options struct {
	Tokens *auth.Tokens
	Site   ingress.Site
	SSO    *sso.Service
	// Refusing is told of a request that has no token, until its answer has been written.
	Refusing func(http.ResponseWriter, *http.Request) (done func())
}

type door struct {
	Options
	mux mux.Mux
}

func newDoor(opts Options) *door {
	d := &door{Options: opts, mux: mux.Mux{Door: reqlog.Dashboard}}
	d.mux.HandleFunc("GET "+home+"{file...}", serveAsset)
	d.mux.HandleFunc("POST "+ssoPath, d.departForSSO)
	d.mux.HandleFunc("GET "+ssoPath, d.arriveBySSO)
	return d
}

// Routes are the door's patterns.
func Routes() []string { return newDoor(Options{}).mux.Patterns() }

// Before returns a handler that serves the dashboard, sends a browser there from the root, and leaves the rest to next.
func Before(opts Options, next http.Handler) http.Handler {
	own := new(http.CrossOriginProtection).Handler(&newDoor(opts).mux)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		isVisit := r.URL.Path == "/" && r.Method == http.MethodGet && strings.Contains(r.Header.Get("Accept"), "text/html")
		if !isVisit && !strings.HasPrefix(r.URL.Path+"/", home) {
			next.ServeHTTP(w, r)
			return
		}
		defer opts.Refusing(w, r)()
		h := w.Header()
		h.Set("Content-Security-Policy", contentPolicy)
		h.Set("Cross-Origin-Opener-Policy", "same-origin")
		h.Set("Cross-Origin-Resource-Policy", "same-origin")
		h.Set("Referrer-Policy", "same-origin")
		h.Set("X-Content-Type-Options", "nosniff")
		if h.Set("Cache-Control", "no-store"); isVisit {
			http.Redirect(w, r, home, http.StatusSeeOther)
		} else {
			own.ServeHTTP(w, r)
		}
	})
}
