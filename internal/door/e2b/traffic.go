package e2b

import (
	"net/http"
	"strconv"

	"github.com/hob/hob/internal/door/e2b/envd"
)

// BeforeSprites returns a handler that serves the hosts PORT-ID.DOMAIN, and leaves the rest to next.
func (d *Door) BeforeSprites(next http.Handler) http.Handler { return next }

// BeforeAPI returns a handler that serves E2B's requests to the server's own host, and leaves the rest to next.
func (d *Door) BeforeAPI(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		port, _ := strconv.Atoi(r.Header.Get("E2b-Sandbox-Port"))
		switch id := r.Header.Get("E2b-Sandbox-Id"); {
		case id != "":
			d.serveTraffic(w, r, id, port)
		case r.URL.Path == "/files" && r.URL.Query().Has("signature"):
			d.envd.ServeSigned(w, r)
		case !d.serveControl(w, r):
			next.ServeHTTP(w, r)
		}
	})
}

func (d *Door) serveTraffic(w http.ResponseWriter, r *http.Request, id string, port int) {
	box, err := d.Sandboxes.Find(r.Context(), id)
	switch {
	case err != nil:
		envd.NotRunning(w, id)
	case port == envd.Port:
		d.envd.Serve(w, r, box)
	case port == interpreterPort:
		d.serveInterpreter(w, r, box)
	default:
		http.NotFound(w, r)
	}
}
