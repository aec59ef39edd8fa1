package envd

import (
	"net/http"

	"connectrpc.com/connect"

	"github.com/hob/hob/internal/sandbox"
)

func (s *Server) fileRoutes(connect.HandlerOption) {}

func isSigned(r *http.Request) bool { return r.URL.Path == "/files" && r.URL.Query().Has("signature") }

// ServeSigned answers a signed URL that names no sandbox.
func (s *Server) ServeSigned(w http.ResponseWriter, r *http.Request) { http.NotFound(w, r) }

func (s *Server) serveSignedFor(w http.ResponseWriter, r *http.Request, _ sandbox.Sandbox) {
	http.NotFound(w, r)
}
