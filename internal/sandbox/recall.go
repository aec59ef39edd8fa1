package sandbox

import "github.com/hob/hob/internal/sprite"

// Recall returns the sprite of a sandbox that this host has seen, without the store.
func (s *Service) Recall(id string) (sprite.Ref, bool) {
	box, ok := s.seen.Peek(id)
	return box.Ref(), ok
}
