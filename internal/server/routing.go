package server

import (
	"context"
	"net"
	"net/http"
	"time"

	"github.com/hob/hob/internal/audit"
	"github.com/hob/hob/internal/auth"
	"github.com/hob/hob/internal/cluster"
	"github.com/hob/hob/internal/cluster/route"
	"github.com/hob/hob/internal/sprite"
)

const (
	routeService = "route"
	measureEvery = time.Second
)

// anywhere is a sprite.Manager's Get and Use, for a sprite on any node.
type anywhere interface {
	Get(context.Context, sprite.Ref) (sprite.Info, error)
	Use(ctx context.Context, ref sprite.Ref, purpose string, use func(sprite.Computer) error) error
}

func (s *server) anywhere(manager *sprite.Manager) anywhere {
	if s.router == nil {
		return manager
	}
	return s.router
}

// startRouter leaves a lone host without one.
func (s *server) startRouter(manager *sprite.Manager) {
	if s.fleet == nil {
		return
	}
	s.router = route.New(route.Options{
		Self: s.host.ID, Nodes: s.routableNodes, Sprites: manager, RunningLimit: s.config.MaxRunning, WarmLimit: s.config.MaxWarm, Log: s.log,
		IsCutOff: s.catalog.IsCutOff, Answered: audit.Sent,
		Dial: func(ctx context.Context, node string) (net.Conn, error) { return s.fleet.Dial(ctx, node, routeService) },
	})
	s.offerAudit()
	s.fleet.HandleStream(routeService, s.router.Accept)
	s.onClose(s.router.Close) // before the manager, so that no forwarded request keeps a head reserved

	s.publishRoom(manager)
	s.inBackground(func(ctx context.Context) {
		for tick := time.Tick(measureEvery); ; {
			select {
			case <-tick:
				s.publishRoom(manager)
			case <-ctx.Done():
				return
			}
		}
	})
}

func (s *server) publishRoom(manager *sprite.Manager) {
	room, counts := manager.Room(), map[string]cluster.Counts{}
	for _, info := range manager.Awake() {
		count := counts[info.Org]
		if info.Running {
			count.Running++
		} else {
			count.Warm++
		}
		counts[info.Org] = count
	}
	s.fleet.Update(func(status *cluster.Status) {
		// Free memory is never still, and each change is a write to etcd.
		if was, now := status.FreeMemoryMB, int(room.FreeBytes>>20); max(was-now, now-was) > max(was/20, 32) {
			status.FreeMemoryMB = now
		}
		status.Sprites, status.Places, status.MaxMemoryMB = counts, room.Places, room.MaxMemoryMB
		status.Devices, status.OtherDevices, status.Processor, status.Images = room.Devices, room.OtherDevices, room.Processor, room.Images
	})
}

func (s *server) routableNodes() (nodes []route.Node) {
	for _, n := range s.fleet.Known() {
		nodes = append(nodes, route.Node{
			ID: n.ID, Region: n.Region, Silent: n.Unreachable || n.Problem != "",
			Open: n.TakesWork() || n.ID == s.host.ID && !n.Draining, // what falls due while it starts has to run somewhere
			Room: sprite.Room{
				FreeBytes: int64(n.FreeMemoryMB) << 20, Places: n.Places, MaxMemoryMB: n.MaxMemoryMB,
				Devices: n.Devices, OtherDevices: n.OtherDevices, Processor: n.Processor, Images: n.Images,
			},
		})
	}
	return nodes
}

// forTools serves the calls of another node's MCP tools, whose token may be a sign-in's, which works nowhere else.
func (s *server) forTools(api http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if ctx, _, _, err := s.tokens.AdmitToMCP(r.Context(), auth.Bearer(r.Header.Get("Authorization"))); err == nil {
			r = r.WithContext(ctx)
		}
		api.ServeHTTP(w, r)
	})
}
