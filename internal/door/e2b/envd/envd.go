// Package envd answers what E2B's clients ask of the daemon in a sandbox, by calls on the sprite's agent.
package envd

import (
	"context"
	"crypto/subtle"
	"encoding/json"
	"log/slog"
	"net/http"

	"connectrpc.com/connect"

	"github.com/hob/hob/internal/sandbox"
	"github.com/hob/hob/internal/sprite"
)

const (
	// Port is the one by which clients name envd. Nothing listens on it in a sandbox.
	Port = 49983
	// Version is that of envd whose features this has. Clients choose what they send by it.
	Version = "0.6.13"

	maxMessage = 4 << 20
)

// Options are a Server's parts.
type Options struct {
	Sandboxes *sandbox.Service
	Refusing  func(http.ResponseWriter, *http.Request) (done func())
	Log       *slog.Logger
}

// Server is envd for all sandboxes.
type Server struct {
	Options
	mux *http.ServeMux
}

// New returns a Server.
func New(opts Options) *Server {
	s := &Server{Options: opts, mux: http.NewServeMux()}
	shared := connect.WithReadMaxBytes(maxMessage)
	s.processRoutes(shared)
	s.fileRoutes(shared)
	return s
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
	switch {
	case r.URL.Path == "/health":
		w.WriteHeader(http.StatusNoContent)
	case isSigned(r):
		s.serveSignedFor(w, r, box)
	case subtle.ConstantTimeCompare([]byte(r.Header.Get("X-Access-Token")), []byte(box.AccessToken)) != 1:
		w.WriteHeader(http.StatusUnauthorized)
	default:
		s.serveAuthorised(w, r, box)
	}
}

func (s *Server) serveAuthorised(w http.ResponseWriter, r *http.Request, box sandbox.Sandbox) {
	user, _, _ := r.BasicAuth()
	if r.URL.Path == "/files" {
		user = r.URL.Query().Get("username")
	}
	if user == "" {
		user = box.User
	}
	err := s.Sandboxes.Use(r.Context(), box, "envd", func(ctx context.Context, c sprite.Computer) error {
		s.mux.ServeHTTP(w, r.WithContext(context.WithValue(ctx, callKey{}, &call{box, c, user})))
		return nil
	})
	if err != nil {
		NotRunning(w, box.ID)
	}
}

// NotRunning answers traffic for a sandbox that is paused or gone.
func NotRunning(w http.ResponseWriter, id string) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(http.StatusBadGateway)
	_ = json.NewEncoder(w).Encode(map[string]any{"sandboxId": id, "message": "The sandbox was not found", "code": http.StatusBadGateway})
}
