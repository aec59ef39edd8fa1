package server

import (
	"context"

	"github.com/hob/hob/internal/cluster"
	"github.com/hob/hob/internal/gc"
)

// The jobs that one node does for the fleet, as `hob admin nodes` shows them.
const (
	alarmsJob       = "alarms"
	collectionJob   = "collection"
	certificatesJob = "certificates"
)

const burstNotice = "fleet/burst"

// collectionPost is gc.Fleet.
type collectionPost struct {
	*cluster.Election
	fleet *cluster.Fleet
}

func (p collectionPost) ReportBurst() { p.fleet.Announce(burstNotice) }

// collectionFleet keeps a node that does not collect out of the election.
func (s *server) collectionFleet() gc.Fleet {
	if s.fleet == nil || s.config.GCInterval == 0 {
		return nil
	}
	return collectionPost{s.fleet.Campaign(collectionJob), s.fleet}
}

func (s *server) acceptBursts(keeper *gc.Keeper) {
	s.fleet.OnNotice(burstNotice, func(_ context.Context, key string) {
		if key == burstNotice {
			keeper.CountBurst()
		}
	})
}
