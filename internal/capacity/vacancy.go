package capacity

// Load is how full a host is.
type Load struct {
	UsedBytes           int64
	MaxRunning, Waiting int
	// FreeBytes and Places are what new machines could have without any running one having to stop.
	FreeBytes int64
	Places    int
}

// Load measures the host.
func (g *Governor) Load() Load {
	g.mu.Lock()
	defer g.mu.Unlock()
	s := g.measureLocked()
	return Load{
		UsedBytes: s.bytesOf(anybody), MaxRunning: s.MaxRunning, Waiting: len(g.queue),
		FreeBytes: max(0, s.room()+s.bytesOf(in(Pooled, Warm, Leaving))), Places: max(0, s.MaxRunning-s.running()),
	}
}

// Vacancy is the FreeBytes and Places of Load.
func (g *Governor) Vacancy() (bytes int64, places int) {
	load := g.Load()
	return load.FreeBytes, load.Places
}
