package sprite

import (
	"cmp"
	"slices"

	"github.com/hob/hob/internal/egress"
	"github.com/hob/hob/internal/policy"
)

// SubjectOf is a sprite as grants see it.
func SubjectOf(s Settings) policy.Subject {
	labels := slices.DeleteFunc(slices.Clone(s.Labels), func(label string) bool { return slices.Contains(s.UnvouchedLabels, label) })
	return policy.Subject{Org: s.Org, ID: s.ID, Name: s.Name, VouchedName: cmp.Or(s.NamedWithin, s.Name), Labels: labels}
}

func (s *sprite) currentStanding() (*egress.Standing, <-chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.standing == nil {
		s.standing = &egress.Standing{Subject: SubjectOf(s.settings), Policy: s.settings.Network}
		if box := s.settings.Sandbox; box != nil {
			s.standing.Injections = box.Network.Injections
		}
	}
	return s.standing, s.moved
}
