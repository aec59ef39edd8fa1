package server

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"

	"github.com/hob/hob/internal/catalog"
	"github.com/hob/hob/internal/cluster"
	"github.com/hob/hob/internal/schedule"
	"github.com/hob/hob/internal/sprite"
)

// maxPassed bounds the bytes of one sprite's alarms.
const maxPassed = 1 << 20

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
