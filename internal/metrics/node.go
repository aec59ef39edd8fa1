package metrics

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/hob/hob/client"
	"github.com/hob/hob/internal/disk"
	"github.com/hob/hob/internal/disk/cache"
	"github.com/hob/hob/internal/sprite"
)

// Node is one server at one moment.
type Node struct {
	Server                        client.ServerInfo
	Sprites                       sprite.Load
	Backlog                       disk.Backlog
	Cache                         cache.Stats
	PoolReady, PoolSize           int
	DataFreeBytes, DataTotalBytes int64 // zero if they cannot be measured
	PendingApprovals              int
	Fleet                         *Fleet // nil on a lone host
}

// Fleet is the fleet as a node knows it.
type Fleet struct {
	Nodes             []client.Node
	HasEtcd, IsCutOff bool
}

var nodeStates = []string{client.NodeReady, client.NodeNotReady, client.NodeDraining, client.NodeNoLease, client.NodeUnreachable, client.NodeRefused}

type nodeCollector func() Node

// Describe sends nothing, since which figures there are depends on the node.
func (nodeCollector) Describe(chan<- *prometheus.Desc) {}

func (measure nodeCollector) Collect(out chan<- prometheus.Metric) {
	n := measure()
	send := func(kind prometheus.ValueType, name, help string, value float64, labels prometheus.Labels) {
		out <- prometheus.MustNewConstMetric(prometheus.NewDesc(name, help, nil, labels), kind, value)
	}
	gauge := func(name, help string, value float64) { send(prometheus.GaugeValue, name, help, value, nil) }
	flag := func(name, help string, is bool) { gauge(name, help, map[bool]float64{true: 1}[is]) }
	byState := func(name, help string, counts map[string]int) {
		for state, count := range counts {
			send(prometheus.GaugeValue, name, help, float64(count), prometheus.Labels{"state": state})
		}
	}

	send(prometheus.GaugeValue, "hob_build_info", "Always 1.", 1,
		prometheus.Labels{"version": n.Server.Version, "vmm": n.Server.VMM, "accelerator": n.Server.Accelerator})

	load := n.Sprites
	byState("hob_sprites", "Sprites on this node. A cold one is on none.", load.States)
	gauge("hob_sprites_with_problem", "Sprites on this node that have a problem.", float64(load.Troubled))
	gauge("hob_sprites_stalled", "Sprites on this node that wait for a disk which has a problem.", float64(load.Stalled))
	gauge("hob_unsynced_bytes", "Bytes that sprites have written and the store does not have yet.", float64(n.Backlog.Bytes))
	gauge("hob_sync_lag_seconds", "Age of the oldest write that the store does not have yet.", n.Backlog.Age.Seconds())
	gauge("hob_disks_stranded", "Disks whose last writes are on this node only, and are not being uploaded.", float64(n.Backlog.Stranded))

	gauge("hob_running_limit", "Sprites that may run at once.", float64(load.MaxRunning))
	gauge("hob_running_places_free", "How many more sprites may run.", float64(load.Places))
	gauge("hob_starts_waiting", "Starts that wait for room.", float64(load.Waiting))
	gauge("hob_memory_used_bytes", "Memory that machines take, with those of the pool.", float64(load.UsedBytes))
	gauge("hob_memory_free_bytes", "Memory that new machines could have without a running one having to stop.", float64(load.FreeBytes))
	gauge("hob_pool_ready", "Machines that wait for a create.", float64(n.PoolReady))
	gauge("hob_pool_size", "Machines of the default image that the pool aims to keep.", float64(n.PoolSize))
	flag("hob_draining", "1 if this node is drained.", load.Draining)
	if n.DataTotalBytes > 0 {
		gauge("hob_data_free_bytes", "Free space on the file system of the data folder.", float64(n.DataFreeBytes))
		gauge("hob_data_size_bytes", "Size of the file system of the data folder.", float64(n.DataTotalBytes))
	}

	for result, count := range map[string]uint64{"hit": n.Cache.Hits, "miss": n.Cache.Misses} {
		send(prometheus.CounterValue, "hob_cache_reads_total", "Looks in the read cache.", float64(count), prometheus.Labels{"result": result})
	}
	gauge("hob_cache_used_bytes", "Size of the read cache.", float64(n.Cache.Bytes))
	gauge("hob_cache_limit_bytes", "Size that the read cache may reach.", float64(n.Cache.Limit))
	gauge("hob_approvals_pending", "Requests on this node that wait for a person.", float64(n.PendingApprovals))

	if n.Fleet != nil {
		nodes := map[string]int{}
		for _, state := range nodeStates {
			nodes[state] = 0
		}
		for _, node := range n.Fleet.Nodes {
			nodes[node.State]++
		}
		byState("hob_fleet_nodes", "Nodes of the fleet as this one knows them, with itself.", nodes)
		flag("hob_fleet_etcd_up", "1 if this node is in contact with etcd.", n.Fleet.HasEtcd)
		flag("hob_fleet_cut_off", "1 if this node has paused its sprites, having reached neither the store nor etcd.", n.Fleet.IsCutOff)
	}
}
