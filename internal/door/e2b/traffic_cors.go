package e2b

import (
	"net/http"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// allowBrowsers lets a page of any origin read the answer. That gives it nothing of its visitor's, since no cookie counts here.
func allowBrowsers(w http.ResponseWriter, r *http.Request) {
	if r.Header.Get("Origin") != "" {
		w.Header().Set("Access-Control-Allow-Origin", "*")
		w.Header().Set("Access-Control-Expose-Headers", "X-Next-Token, *")
	}
}

func isPreflight(r *http.Request) bool {
	return r.Method == http.MethodOptions && r.Header.Get("Origin") != "" && r.Header.Get("Access-Control-Request-Method") != ""
}

// isForDoor reports whether the request that a preflight announces would be this door's.
func (d *Door) isForDoor(preflight *http.Request) bool {
	announced := *preflight
	announced.Method = preflight.Header.Get("Access-Control-Request-Method")
	return httpguts.HeaderValuesContainsToken(preflight.Header["Access-Control-Request-Headers"], sandboxIDHeader) ||
		isSignedURL(preflight) || d.hasRoute(&announced)
}

func (d *Door) hasRoute(r *http.Request) bool {
	_, pattern := d.mux.Handler(r)
	return pattern != ""
}

// answerPreflight looks for no sandbox, and wakes none.
func (d *Door) answerPreflight(w http.ResponseWriter, r *http.Request) {
	defer d.Refusing(w, r)()
	allowBrowsers(w, r)
	h := w.Header()
	h.Set("Access-Control-Allow-Methods", "GET, HEAD, POST, PUT, PATCH, DELETE")
	h.Set("Access-Control-Allow-Headers", strings.Join(r.Header["Access-Control-Request-Headers"], ","))
	h.Set("Access-Control-Max-Age", "7200")
	w.WriteHeader(http.StatusNoContent)
}
