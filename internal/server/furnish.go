package server

import (
	"encoding/json"
	"net/http"

	"github.com/hob/hob/internal/door/sprites"
	"github.com/hob/hob/internal/policy"
)

// trustInGuests must be called before any guest boots.
func (s *server) trustInGuests(certificate []byte) { s.outbound.authority = certificate }

func (s *server) listConnectors(subject policy.Subject, w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(sprites.GatewayList(s.outbound.Connectors.Registry, subject)) // a guest that has left needs no answer
}

// placeholders gives a variable that several connectors want to the oldest.
func (s *server) placeholders(subject policy.Subject) (env []string, changed <-chan struct{}) {
	s.outbound.Connectors.Registry.Await(subject.Org) // or a first command could run without its variables
	connections, changed := s.outbound.Connectors.Registry.Connections(subject.Org)
	taken := map[string]bool{}
	for _, c := range connections {
		if !c.Access.Admits(subject).Allow || policy.IsPriming(subject.Name) {
			continue
		}
		for _, name := range c.Variables {
			if !taken[name] {
				env, taken[name] = append(env, name+"="+c.Placeholder), true
			}
		}
	}
	return env, changed
}
