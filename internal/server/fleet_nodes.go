package server

import (
	"maps"
	"slices"

	"github.com/hob/hob/client"
	"github.com/hob/hob/internal/cluster"
	"github.com/hob/hob/internal/sprite"
)

// listNodes asks neither etcd nor the store, so it answers when it is needed most.
func (s *server) listNodes(manager *sprite.Manager) client.NodeList {
	list := client.NodeList{Fleet: s.fleet != nil}
	own := client.Node{ID: s.host.ID, Name: s.hostName, Region: s.config.Fleet.Region, Version: client.Version, State: client.NodeReady}
	if s.fleet == nil {
		list.Nodes = []client.Node{measured(own, manager)}
		return list
	}
	if err := s.fleet.Problem(); err != nil {
		list.Problem = err.Error()
	}
	leaders := s.fleet.Leaders()
	jobs := slices.Sorted(maps.Keys(leaders))
	for _, n := range s.fleet.Known() {
		node := client.Node{
			ID: n.ID, Name: n.Name, Address: n.Address, Region: n.Region, Version: n.Version, StartedAt: n.StartedAt, State: stateOf(n), Problem: n.Problem,
			Leads: slices.DeleteFunc(slices.Clone(jobs), func(job string) bool { return leaders[job] != n.ID }),
		}
		if n.ID == own.ID {
			node = measured(node, manager)
		} else {
			node.FreeMemoryMB = n.FreeMemoryMB
			for _, counts := range n.Sprites {
				node.Running, node.Warm = node.Running+counts.Running, node.Warm+counts.Warm
			}
		}
		list.Nodes = append(list.Nodes, node)
	}
	return list
}

// measured fills in this server's own load.
func measured(node client.Node, manager *sprite.Manager) client.Node {
	node.Self, node.FreeMemoryMB = true, int(max(manager.Room().FreeBytes, 0)>>20)
	for _, info := range manager.Awake() {
		if info.Running {
			node.Running++
		} else {
			node.Warm++
		}
	}
	return node
}

func stateOf(n cluster.Node) string {
	switch {
	case n.Problem != "":
		return client.NodeRefused
	case n.Unreachable:
		return client.NodeUnreachable
	case !n.Live:
		return client.NodeNoLease
	case !n.Ready:
		return client.NodeNotReady
	case n.Draining:
		return client.NodeDraining
	}
	return client.NodeReady
}
