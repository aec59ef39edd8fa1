package disk

import (
	"maps"
	"time"
)

// Backlog is what a host has that its store lacks.
type Backlog struct {
	Bytes int64         // of the volumes that are being published
	Age   time.Duration // of the oldest such write
	// Stranded counts the volumes that have logs and are not open, so that nothing is uploading them.
	Stranded int
}

// Backlog makes no request to the store.
func (e *Engine) Backlog() (b Backlog, err error) {
	pending, err := e.Pending()
	e.mu.Lock()
	volumes := maps.Clone(e.volumes)
	e.mu.Unlock()
	for _, id := range pending {
		if _, isOpen := volumes[id]; !isOpen {
			b.Stranded++
		}
	}
	for _, v := range volumes {
		if v != nil && v.isPublished() {
			status := v.Status()
			b.Bytes, b.Age = b.Bytes+status.UnsyncedBytes, max(b.Age, status.UnsyncedFor)
		}
	}
	return b, err
}

func (v *Volume) isPublished() bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.publisher != nil
}
