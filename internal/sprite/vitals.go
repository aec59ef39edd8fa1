package sprite

import (
	"github.com/hob/hob/internal/pool"
	"github.com/hob/hob/internal/vitals"
)

// Vitals measures the running sprites from outside, so it keeps none awake.
func (m *Manager) Vitals() (all []vitals.Reading) {
	for _, s := range m.everyActive() {
		if reading, g := s.diskVitals(); g != nil {
			if used := g.Machine.Usage(); used.HostBytes() > 0 { // or else it has just ended
				reading.CPU, reading.MemoryBytes = used.CPU, used.HostBytes()
				all = append(all, reading)
			}
		}
	}
	return all
}

// diskVitals returns no guest unless the sprite is running.
func (s *sprite) diskVitals() (vitals.Reading, *pool.Guest) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.state != running || s.volume == nil {
		return vitals.Reading{}, nil
	}
	status := s.volume.Status()
	return vitals.Reading{ID: s.settings.ID, UnsyncedBytes: status.UnsyncedBytes, UnsyncedFor: status.UnsyncedFor}, s.guest
}
