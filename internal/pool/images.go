package pool

// Images names those that the pool keeps machines of, whose blocks the host's cache therefore has.
func (p *Pool) Images() (names []string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, l := range p.lanesLocked() {
		names = append(names, l.image.Name)
	}
	return names
}
