package cluster

import (
	"fmt"
	"strings"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
)

// rememberFor is how long a node without a lease stays known. It may only be cut off from etcd, and still run sprites.
const rememberFor = 24 * time.Hour

// member is another node. Fleet.mu guards it.
type member struct {
	record
	live    bool
	rank    int64     // the revision at which it registered; 0 if it is not in etcd as last read
	heardAt time.Time // when it was last in etcd, or on a link

	links       int // open, in either direction
	unreachable bool
	doubtedAt   time.Time
}

func (m *member) node() Node {
	n := Node{
		ID: m.ID, Name: m.Name, Address: m.Address, Region: m.Region, Version: m.Version, StartedAt: m.StartedAt, Status: m.Status,
		Live: m.live, Unreachable: m.unreachable,
	}
	if err := m.refusal(); err != nil {
		n.Problem = err.Error()
	}
	return n
}

// learnLocked keeps the later of a node's records.
func (f *Fleet) learnLocked(r record) *member {
	m := f.members[r.ID]
	if m == nil {
		m = &member{}
		f.members[r.ID] = m
	}
	if m.Run != r.Run && r.At.After(m.At) {
		m.unreachable = false
		if err := r.refusal(); err != nil {
			f.log.Error("refusing a node", "error", err)
		}
	}
	if r.At.After(m.At) || m.ID == "" {
		m.record = r
	}
	m.heardAt = time.Now()
	f.changedLocked()
	return m
}

// adopt replaces what is known of leases with a reading of etcd. A node that is missing stays live for one more lease, since
// etcd may have been emptied.
func (f *Fleet) adopt(stored []*mvccpb.KeyValue) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, m := range f.members {
		if m.rank = 0; m.live {
			m.heardAt = time.Now()
		}
	}
	for _, kv := range stored {
		f.storedLocked(kv)
	}
	f.changedLocked()
}

// storedLocked takes in a record that is in etcd.
func (f *Fleet) storedLocked(kv *mvccpb.KeyValue) {
	r, err := f.openRecord(string(kv.Key), kv.Value)
	switch isOwn := string(kv.Key) == f.nodeKey(f.self.ID); {
	case isOwn && err == nil && r.Run == f.self.Run && kv.Lease == int64(f.contact.lease):
		f.contact.rank = kv.CreateRevision
	case isOwn && err == nil && r.StartedAt.Before(f.self.StartedAt) && r.At.After(f.self.StartedAt):
		f.fail(twinError(r))
	case isOwn:
		f.unwritten = true // not at once, or two with one id would race without end
	case err != nil:
		if time.Since(f.contact.warnedAt) > time.Minute {
			f.contact.warnedAt = time.Now()
			f.log.Warn("ignoring a record in etcd", "key", fmt.Sprintf("%.200s", kv.Key), "error", err)
		}
	case kv.Lease != 0:
		m := f.learnLocked(r)
		if !m.live && !m.Left {
			f.log.Info("a node is in the fleet", "node", m.Name, "address", m.Address)
		}
		m.live, m.rank = !m.Left, kv.CreateRevision
	}
}

func twinError(other record) error {
	return fmt.Errorf("node %q at %s has this node's id, %s, so one data folder is a copy of the other; give this node an empty --data",
		other.Name, other.Address, other.ID)
}

// apply takes in one change of a node's key.
func (f *Fleet) apply(kv *mvccpb.KeyValue, deleted bool) {
	id := strings.TrimPrefix(string(kv.Key), f.prefix+nodesFolder)
	f.mu.Lock()
	lost := false
	switch m := f.members[id]; {
	case !deleted:
		f.storedLocked(kv)
	case id == f.self.ID:
		f.contact.rank, f.unwritten = 0, true
	case m != nil:
		lost = f.loseLocked(m)
	}
	f.mu.Unlock()
	if lost {
		f.suspect(id)
	}
}

// loseLocked notes that a node has no lease, and reports whether that is a surprise.
func (f *Fleet) loseLocked(m *member) bool {
	defer f.changedLocked()
	wasLive := m.live
	if m.live, m.rank, m.heardAt = false, 0, time.Now(); m.Left {
		f.log.Info("a node has left", "node", m.Name)
		delete(f.members, m.ID)
	} else if wasLive {
		f.log.Warn("a node has lost its lease in etcd", "node", m.Name)
	}
	return wasLive
}

// age ends the leases that a reading of etcd has not borne out, and forgets nodes that are long gone.
func (f *Fleet) age() {
	var lost []string
	f.mu.Lock()
	for id, m := range f.members {
		switch quiet := time.Since(m.heardAt); {
		case m.live && f.contact.client != nil && (m.rank == 0 && quiet > LeaseTTL || quiet > tooOld):
			if f.loseLocked(m) {
				lost = append(lost, id)
			}
		case !m.live && m.links == 0 && (m.Left || quiet > rememberFor):
			delete(f.members, id)
			f.changedLocked()
		}
	}
	f.mu.Unlock()
	for _, id := range lost {
		f.suspect(id)
	}
}
