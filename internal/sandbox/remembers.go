package sandbox

// Remembers reports whether Find can do without a search of the store.
func (s *Service) Remembers(id string) bool { return s.seen.Contains(id) }
