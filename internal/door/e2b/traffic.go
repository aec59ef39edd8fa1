package e2b

import (
	"errors"
	"net/http"
	"strconv"

	"github.com/hob/hob/internal/audit"
	"github.com/hob/hob/internal/door/e2b/envd"
	"github.com/hob/hob/internal/sprite"
)

const (
	sandboxIDHeader   = "E2b-Sandbox-Id"
	sandboxPortHeader = "E2b-Sandbox-Port"
)

// BeforeSprites returns a handler that serves the hosts PORT-ID.DOMAIN, and leaves the rest to next.
func (d *Door) BeforeSprites(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch id, port, ok := d.Ingress.SandboxAt(r.Host); {
		case !ok:
			next.ServeHTTP(w, r)
		case isOwnPort(port) && isPreflight(r):
			d.answerPreflight(w, r)
		default:
			d.serveTraffic(w, r, id, port)
		}
	})
}

// BeforeAPI returns a handler that serves E2B's requests to the server's own host, and leaves the rest to next.
func (d *Door) BeforeAPI(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.Header[sandboxIDHeader] != nil || r.Header[sandboxPortHeader] != nil:
			d.serveByHeaders(w, r)
		case isPreflight(r) && d.isForDoor(r):
			d.answerPreflight(w, r)
		case isSignedURL(r):
			allowBrowsers(w, r)
			d.envd.Name(r)
			d.envd.ServeSigned(w, r)
		default:
			if r.Header.Get("Origin") != "" && d.hasRoute(r) {
				allowBrowsers(w, r)
			}
			if !d.serveControl(w, r) {
				next.ServeHTTP(w, r)
			}
		}
	})
}

func isSignedURL(r *http.Request) bool {
	return r.URL.Path == "/files" && r.URL.Query().Has("signature")
}

// isOwnPort reports whether hob answers on a port, and not a program of the user's.
func isOwnPort(port int) bool { return port == envd.Port || port == interpreterPort }

func (d *Door) serveByHeaders(w http.ResponseWriter, r *http.Request) {
	id := r.Header.Get(sandboxIDHeader)
	port, err := strconv.ParseUint(r.Header.Get(sandboxPortHeader), 10, 16)
	if err != nil || port == 0 || id == "" || len(id) > sprite.MaxNameLength || len(r.Header[sandboxIDHeader])+len(r.Header[sandboxPortHeader]) != 2 {
		d.refuseTraffic(w, r, trafficRefusal{
			Code: http.StatusBadRequest, Message: "send a sandbox's id as " + sandboxIDHeader + " and a port from 1 to 65535 as " + sandboxPortHeader + ", once each",
		})
		return
	}
	d.serveTraffic(w, r, id, int(port))
}

func (d *Door) judgeTraffic(w http.ResponseWriter, r *http.Request, id string, port int) {
	if isOwnPort(port) {
		allowBrowsers(w, r)
	}
	box, err := d.findForStranger(r.Context(), id)
	switch {
	case errors.Is(err, sprite.ErrNotFound):
		d.refuseTraffic(w, r, sandboxNotFound(id))
	case err != nil:
		d.Log.DebugContext(r.Context(), "could not look for a sandbox", "error", err)
		d.refuseTraffic(w, r, trafficRefusal{SandboxID: id, Code: http.StatusServiceUnavailable, Message: "The sandbox cannot be looked up now. Try again in a moment."})
	case port == envd.Port:
		d.envd.Serve(w, r, box)
	case port == interpreterPort:
		d.Audit.Serve(audit.DoorE2B, interpreterRows, "", w, r, func(w http.ResponseWriter, r *http.Request) { d.serveInterpreter(w, r, box) })
	default:
		d.servePort(w, r, box, port)
	}
}

// trafficRefusal is hob's own answer to traffic for a sandbox.
type trafficRefusal struct {
	SandboxID string `json:"sandboxId,omitempty"`
	Message   string `json:"message"`
	Port      int    `json:"port,omitempty"`
	Code      int    `json:"code"`
}

// sandboxNotFound is for one that is paused, too. Clients compare its message.
func sandboxNotFound(id string) trafficRefusal {
	return trafficRefusal{SandboxID: id, Message: "The sandbox was not found", Code: http.StatusBadGateway}
}

func (d *Door) refuseTraffic(w http.ResponseWriter, r *http.Request, why trafficRefusal) {
	defer d.Refusing(w, r)()
	why.write(w, r)
}

func (why trafficRefusal) write(w http.ResponseWriter, r *http.Request) {
	allowBrowsers(w, r)
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	if why.Code == http.StatusTooManyRequests || why.Code == http.StatusServiceUnavailable {
		w.Header().Set("Retry-After", "2")
	}
	_ = writeJSON(w, why.Code, why)
}
