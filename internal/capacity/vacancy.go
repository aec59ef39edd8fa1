package capacity

// Vacancy is the memory and the running places that new machines could have without any running one having to stop.
func (g *Governor) Vacancy() (bytes int64, places int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	s := g.measureLocked()
	return max(0, s.room()+s.bytesOf(in(Pooled, Warm, Leaving))), max(0, s.MaxRunning-s.running())
}
