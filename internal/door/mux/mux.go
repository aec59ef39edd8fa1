// Package mux is an http.ServeMux that can say which routes it has, so that a test can insist on trying every one.
package mux

import (
	"net/http"
	"slices"

	"github.com/hob/hob/internal/reqlog"
)

// Mux has no routes at first. They must all be added before it serves.
type Mux struct {
	Door reqlog.Door // under which its requests are logged and counted

	routes   http.ServeMux
	patterns []string
}

// Handle adds a route.
func (m *Mux) Handle(pattern string, handler http.Handler) {
	m.patterns = append(m.patterns, pattern)
	m.add(pattern, handler)
}

func (m *Mux) add(pattern string, handler http.Handler) {
	m.routes.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
		reqlog.Name(r.Context(), m.Door, pattern)
		handler.ServeHTTP(w, r)
	})
}

// HandleFunc adds a route.
func (m *Mux) HandleFunc(pattern string, handler http.HandlerFunc) { m.Handle(pattern, handler) }

// Otherwise answers the methods that no route has at a path. It is no route itself, so it must only refuse.
func (m *Mux) Otherwise(path string, refuse http.Handler) { m.add(path, refuse) }

// Handler is that of http.ServeMux.
func (m *Mux) Handler(r *http.Request) (handler http.Handler, pattern string) {
	return m.routes.Handler(r)
}

func (m *Mux) ServeHTTP(w http.ResponseWriter, r *http.Request) { m.routes.ServeHTTP(w, r) }

// Patterns are those of the routes.
func (m *Mux) Patterns() []string { return slices.Clone(m.patterns) }
