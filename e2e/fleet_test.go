package e2e

import (
	"strings"
	"testing"
)

func TestNodesFindEachOther(t *testing.T) {
	t.Parallel()
	f := newFleet(t, 2)
	for _, node := range f.nodes {
		eventually(t, "each node has seen the other", func() bool { return strings.Contains(node.Log(), "a node is in the fleet") })
	}
}
