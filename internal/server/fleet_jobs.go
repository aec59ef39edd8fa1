package server

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"

	"github.com/hob/hob/internal/catalog"
	"github.com/hob/hob/internal/cluster"
	"github.com/hob/hob/internal/gc"
	"github.com/hob/hob/internal/schedule"
	"github.com/hob/hob/internal/sprite"
)

// The jobs that one node does for the fleet, as `hob admin nodes` shows them.
const (
	alarmsJob       = "alarms"
	collectionJob   = "collection"
	certificatesJob = "certificates"
)

const (
	burstNotice = "fleet/burst"
	maxPassed   = 1 << 20 // bytes of one sprite's alarms
)

// alarmsPost is schedule.Fleet.
type alarmsPost struct {
	*cluster.Election
	server *server
}

func (s *server) alarmsFleet() schedule.Fleet {
	if s.fleet == nil {
		return nil
	}
	return alarmsPost{s.fleet.Campaign(alarmsJob), s}
}

func (p alarmsPost) Place(ctx context.Context, ref sprite.Ref) (string, error) {
	choice, err := p.server.router.Place(ctx, ref)
	return choice.Node, err
}

func (p alarmsPost) Pass(ctx context.Context, host string, alarms []catalog.Alarm) error {
	conn, err := p.server.fleet.Dial(ctx, host, alarmsJob)
	if err != nil {
		return err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	var taken bool
	if err = json.NewEncoder(conn).Encode(alarms); err == nil {
		err = json.NewDecoder(conn).Decode(&taken)
	}
	if err == nil && !taken {
		err = errors.New("that node has too much to do")
	}
	return err
}

func (s *server) acceptAlarms(schedules *schedule.Scheduler) {
	if s.fleet == nil {
		return
	}
	s.fleet.HandleStream(alarmsJob, func(_ context.Context, conn net.Conn) {
		var alarms []catalog.Alarm
		if json.NewDecoder(io.LimitReader(conn, maxPassed)).Decode(&alarms) == nil {
			_ = json.NewEncoder(conn).Encode(schedules.Take(alarms))
		}
	})
}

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
