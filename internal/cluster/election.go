package cluster

import (
	"cmp"
	"slices"
	"time"
)

// leaderlessAfter is how long a node goes without etcd before it does the fleet's jobs as a lone host would.
const leaderlessAfter = 2 * LeaseTTL

// Election picks one node for a job: of those that stand for it, the one whose record has been in etcd longest. It saves work,
// and is no lock: for a moment there can be two leaders or none, so a job must be safe to do twice.
// A nil Election is a lone host's, which leads.
type Election struct {
	fleet *Fleet
	job   string
}

// Campaign makes this node stand for a job, for as long as it runs. Changed tells when to look again.
func (f *Fleet) Campaign(job string) *Election {
	if f == nil {
		return nil
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if !slices.Contains(f.self.Jobs, job) {
		f.self.Jobs = append(slices.Clone(f.self.Jobs), job)
		signal(f.dirty)
		f.changedLocked()
	}
	return &Election{f, job}
}

// Leads reports whether this node has won. None has while etcd is down.
func (e *Election) Leads() bool { return e == nil || e.fleet.Leaders()[e.job] == e.fleet.opts.ID }

// ShouldRun is Leads, or else that this node has been without etcd for 20 s. It is for jobs that must not stop with etcd.
func (e *Election) ShouldRun() bool {
	if e.Leads() {
		return true
	}
	f := e.fleet
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.contact.client == nil && time.Since(f.contact.lostAt) > leaderlessAfter
}

// Leaders returns the id of each job's leader. A draining node leads only if no other stands.
func (f *Fleet) Leaders() map[string]string {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.contact.client == nil {
		return nil
	}
	best := map[string]*member{}
	consider := func(m *member) {
		if !m.live || m.rank == 0 || m.Format > format {
			return
		}
		for _, job := range m.Jobs {
			if rival := best[job]; rival == nil || m.outranks(rival) {
				best[job] = m
			}
		}
	}
	consider(&member{record: f.self, live: true, rank: f.contact.rank})
	for _, m := range f.members {
		consider(m)
	}
	leaders := map[string]string{}
	for job, m := range best {
		leaders[job] = m.ID
	}
	return leaders
}

func (m *member) outranks(other *member) bool {
	if m.Draining != other.Draining {
		return other.Draining
	}
	return cmp.Or(cmp.Compare(m.rank, other.rank), cmp.Compare(m.ID, other.ID)) < 0
}
