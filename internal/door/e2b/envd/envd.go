// Package envd answers what E2B's clients ask of the daemon in a sandbox, by calls on the sprite's agent.
package envd

import (
	"context"
	"crypto/subtle"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"strings"

	"connectrpc.com/connect"
	"golang.org/x/time/rate"

	"github.com/hob/hob/internal/audit"
	"github.com/hob/hob/internal/cluster/route"
	"github.com/hob/hob/internal/door/mux"
	"github.com/hob/hob/internal/reqlog"
	"github.com/hob/hob/internal/sandbox"
	"github.com/hob/hob/internal/sprite"
)

const (
	// Port is the one by which clients name envd. Nothing listens on it in a sandbox.
	Port = 49983
	// Version is that of envd whose features this has. Clients choose what they send by it.
	Version = "0.6.13"

	maxMessage = 4 << 20
	// minCompressed is above the size of any message of output, whose delay matters more than its size.
	minCompressed = 64 << 10
)

// Options are a Server's parts.
type Options struct {
	Sandboxes *sandbox.Service
	Fleet     *route.Router // nil on a lone host
	Refusing  func(http.ResponseWriter, *http.Request) (done func())
	Audit     *audit.Log
	Log       *slog.Logger
}

// Server is envd for all sandboxes.
type Server struct {
	Options
	signerAsks *rate.Limiter
	mux        *mux.Mux
}

// New returns a Server.
func New(opts Options) *Server {
	s := &Server{Options: opts, mux: &mux.Mux{Door: reqlog.Envd}}
	shared := connect.WithHandlerOptions(
		connect.WithReadMaxBytes(maxMessage), connect.WithCompressMinBytes(minCompressed), connect.WithInterceptors(errorCodes{}, noting{}),
	)
	s.mux.HandleFunc("GET /envs", serveVariables)
	s.processRoutes(shared)
	s.fileRoutes(shared)
	s.offerSigners()
	return s
}

// Routes are the patterns that need a sandbox's access token.
func Routes() []string { return New(Options{}).mux.Patterns() }

// Name says which route a request is for, even if it is refused or another node serves it.
func (s *Server) Name(r *http.Request) {
	_, pattern := s.mux.Handler(r)
	if auditRows[pattern] == "" { // for a redirect, the mux can give the client's own path
		pattern = ""
	}
	reqlog.Name(r.Context(), reqlog.Envd, pattern)
}

// call is an authorised request to a sandbox that is awake.
type call struct {
	sandbox.Sandbox
	sprite.Computer
	// user is the one that the request names, or else the sandbox's. It may not exist.
	user string
}

type callKey struct{}

// callOf returns the call that a handler's context belongs to.
func callOf(ctx context.Context) *call { return ctx.Value(callKey{}).(*call) }

// Serve answers a request for a sandbox's Port, whose token has not been checked.
func (s *Server) Serve(w http.ResponseWriter, r *http.Request, box sandbox.Sandbox) {
	s.audited(w, r, func(w http.ResponseWriter, r *http.Request) { s.judge(w, r, box) })
}

func (s *Server) judge(w http.ResponseWriter, r *http.Request, box sandbox.Sandbox) {
	entry, token := audit.EntryOf(r.Context()), r.Header.Get("X-Access-Token")
	entry.By(audit.Actor{Org: box.Settings.Org})
	entry.About(box.Settings.Name, "")
	switch {
	case r.URL.Path == "/health":
		s.serveHealth(w, r, box)
	case isSigned(r):
		s.serveSignedFor(w, r, box)
	case token == "" || subtle.ConstantTimeCompare([]byte(token), []byte(box.AccessToken)) != 1:
		s.refuse(w, r, "unauthorized access: X-Access-Token must hold the envdAccessToken of this sandbox")
	default:
		s.serveAuthorised(w, r, box)
	}
}

func (s *Server) serveAuthorised(w http.ResponseWriter, r *http.Request, box sandbox.Sandbox) {
	entry := audit.EntryOf(r.Context())
	entry.By(audit.HolderOf(box.Settings.Org, box.ID))
	entry.About(box.Settings.Name, "")
	err := s.Fleet.Serve(w, r, TrafficTo(box), func() error {
		s.serveHere(w, r, box)
		return nil
	})
	if err != nil {
		status, message := Undelivered(err)
		fail(w, status, message)
	}
}

func (s *Server) serveHere(w http.ResponseWriter, r *http.Request, box sandbox.Sandbox) {
	if _, pattern := s.mux.Handler(r); pattern == "" {
		fail(w, http.StatusNotFound, "hob's envd does not serve this method and path; see docs/e2b.md for what it does")
		return
	}
	user, _, _ := r.BasicAuth()
	if r.URL.Path == "/files" {
		user = r.URL.Query().Get("username")
	}
	if user == "" {
		user = box.User
	}
	audit.EntryOf(r.Context()).Note("user", user)
	var served error
	err := s.Sandboxes.Use(r.Context(), box, "envd", func(ctx context.Context, c sprite.Computer) error {
		served = serveWhileRunning(s.mux, w, r.WithContext(context.WithValue(ctx, callKey{}, &call{box, c, user})))
		return served
	})
	switch {
	case errors.Is(served, errCutOff):
		panic(http.ErrAbortHandler)
	case err == nil:
	case errors.Is(err, sandbox.ErrNotRunning) || errors.Is(err, sprite.ErrNotFound):
		NotRunning(w, box.ID)
	default:
		fail(w, http.StatusServiceUnavailable, fmt.Sprintf("the sandbox cannot be woken: %.1000s", err))
	}
}

// serveHealth needs no token. Clients ask it when a stream breaks, so it must not undo the pause that broke that.
func (s *Server) serveHealth(w http.ResponseWriter, r *http.Request, box sandbox.Sandbox) {
	defer s.Refusing(w, r)()
	if box.IsRunning() {
		w.WriteHeader(http.StatusNoContent)
	} else {
		NotRunning(w, box.ID)
	}
}

func serveVariables(w http.ResponseWriter, r *http.Request) {
	c, variables := callOf(r.Context()), map[string]string{}
	for _, variable := range c.Variables(c.Computer) {
		name, value, _ := strings.Cut(variable, "=")
		variables[name] = value
	}
	w.Header().Set("Cache-Control", "no-store")
	writeJSON(w, http.StatusOK, variables)
}

// refuse answers a request that has no working token or signature.
func (s *Server) refuse(w http.ResponseWriter, r *http.Request, message string) {
	defer s.Refusing(w, r)()
	fail(w, http.StatusUnauthorized, message)
}

// NotRunning answers traffic for a sandbox that is paused or gone.
func NotRunning(w http.ResponseWriter, id string) {
	writeJSON(w, http.StatusBadGateway, map[string]any{"sandboxId": id, "message": "The sandbox was not found", "code": http.StatusBadGateway})
}

// fail writes an error in the form of envd's plain routes.
func fail(w http.ResponseWriter, status int, message string) {
	writeJSON(w, status, map[string]any{"code": status, "message": message})
}

func writeJSON(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body)
}
