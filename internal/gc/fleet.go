package gc

import "time"

// standbyEvery is how often a node that does not collect asks itself whether it should. That costs no request.
const standbyEvery = 5 * time.Second

// Fleet leaves the collections that nobody asked for to one node.
type Fleet interface {
	// ShouldRun reports whether this node is the one.
	ShouldRun() bool
	// ReportBurst calls CountBurst on the other nodes.
	ReportBurst()
}

// CountBurst adds another node's uploads to those that bring a collection forward, if this node is the one that collects.
func (k *Keeper) CountBurst() {
	if k.leads() {
		k.uploads.count(k.uploads.least)
	}
}

func (k *Keeper) leads() bool { return k.fleet == nil || k.fleet.ShouldRun() }

// standBy returns once this node is to collect.
func (k *Keeper) standBy() {
	for !k.leads() && k.life.Err() == nil {
		if k.uploads.Uploaded() >= k.uploads.least {
			k.uploads.uploaded.Add(-k.uploads.least)
			k.fleet.ReportBurst()
		}
		select {
		case <-time.After(standbyEvery):
		case <-k.life.Done():
		}
	}
}
