package client

import (
	"context"
	"net/http"
	"time"
)

// The states of a [Node].
const (
	NodeReady       = "ready"
	NodeNotReady    = "not_ready" // it is starting or stopping
	NodeDraining    = "draining"
	NodeNoLease     = "no_lease"    // it is cut off from etcd, or has just died
	NodeUnreachable = "unreachable" // the link to it has failed
	NodeRefused     = "refused"     // its hob is too new; see its Problem
)

// NodeList is a fleet, as the server that answered sees it.
type NodeList struct {
	Nodes []Node `json:"nodes"`
	// Fleet is false for a server with no etcd, which lists only itself.
	Fleet bool `json:"fleet"`
	// Problem says why the server is out of contact with etcd. The other nodes are then as it last knew them.
	Problem string `json:"problem,omitempty"`
}

// Node is one server of a fleet.
type Node struct {
	ID        string    `json:"id"`
	Name      string    `json:"name"` // as in a sprite's Host
	Address   string    `json:"address,omitempty"`
	Region    string    `json:"region,omitempty"`
	Version   string    `json:"version"`
	StartedAt time.Time `json:"started_at,omitzero"`
	State     string    `json:"state"`
	Problem   string    `json:"problem,omitempty"`
	// Self marks the one that answered.
	Self bool `json:"self,omitempty"`
	// Leads names the jobs that it does for the whole fleet.
	Leads []string `json:"leads,omitempty"`

	Running      int `json:"running"`
	Warm         int `json:"warm"`
	FreeMemoryMB int `json:"free_memory_mb"`
}

// Nodes lists the servers of the fleet. It needs an operator's token.
func (c *Client) Nodes(ctx context.Context) (NodeList, error) {
	return call[NodeList](ctx, c, http.MethodGet, route{path: "/v1/admin/nodes"}, nil)
}
