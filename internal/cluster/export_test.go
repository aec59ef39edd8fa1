package cluster

import (
	"crypto/tls"
	"time"
)

// PretendToBeNewer makes a node write and speak the next format.
func (f *Fleet) PretendToBeNewer(version string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.self.Format, f.self.Version = format+1, version
	signal(f.dirty)
}

// Backdate makes what has happened to this node, and what it has heard, that much older.
func (f *Fleet) Backdate(d time.Duration) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.contact.grantedAt, f.contact.lostAt = f.contact.grantedAt.Add(-d), f.contact.lostAt.Add(-d)
	for _, m := range f.members {
		m.heardAt = m.heardAt.Add(-d)
	}
}

// RecordAs returns the key and value that this node would have written at some time, under another id.
func (f *Fleet) RecordAs(id string, at time.Time) (key, value string) {
	r := f.stamped()
	r.ID, r.Name, r.At = id, id, at
	return f.nodeKey(id), f.sealed(f.nodeKey(id), r)
}

// LinkTLS is how this node proves itself.
func (f *Fleet) LinkTLS() *tls.Config { return f.link.tls.Clone() }
