package server

import (
	"io"
	"log/slog"

	"golang.org/x/sys/unix"

	"github.com/hob/hob/internal/door/sprites"
	"github.com/hob/hob/internal/metrics"
	"github.com/hob/hob/internal/pool"
	"github.com/hob/hob/internal/reqlog"
)

// NewLog returns the log that Run should be given.
func (c Config) NewLog(to io.Writer) *slog.Logger {
	opts := &slog.HandlerOptions{Level: c.LogLevel}
	if c.LogFormat == "json" {
		return slog.New(reqlog.Handler{Handler: slog.NewJSONHandler(to, opts)})
	}
	return slog.New(reqlog.Handler{Handler: slog.NewTextHandler(to, opts)})
}

// withMetrics completes the API's options.
func (s *server) withMetrics(ready *pool.Pool, api sprites.Options) sprites.Options {
	api.Metrics = s.metrics.Handler(func() metrics.Node {
		node := metrics.Node{
			Server: api.Server, Sprites: api.Sprites.Load(), Cache: s.disks.CacheStats(), PoolReady: ready.Ready(), PoolSize: s.config.Pool,
			PendingApprovals: api.Approvals.Queue.Waiting(),
		}
		var err error
		if node.Backlog, err = s.disks.Backlog(); err != nil {
			s.log.Warn("cannot count the stranded disks", "error", err)
		}
		var data unix.Statfs_t
		if unix.Statfs(s.config.Data, &data) == nil {
			node.DataFreeBytes, node.DataTotalBytes = int64(data.Bavail)*data.Bsize, int64(data.Blocks)*data.Bsize
		}
		if s.fleet != nil {
			node.Fleet = &metrics.Fleet{Nodes: s.listNodes(api.Sprites).Nodes, HasEtcd: s.fleet.Problem() == nil, IsCutOff: s.catalog.IsCutOff()}
		}
		return node
	}, s.log)
	return api
}
