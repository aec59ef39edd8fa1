//go:build full

package e2e

import (
	"slices"
	"testing"

	"github.com/hob/hob/client"
)

func TestFullAScheduleRunsOnceOnANodeThatDoesNotLead(t *testing.T) {
	t.Parallel()
	f := newFleet(t, 0)
	leader, other := f.add(t, "--node-name", "leader"), f.add(t, "--node-name", "other", "--region", "far")
	other.awaitNodes(t, 2)
	name := other.newSpriteWith(t, client.Config{Region: "far"})
	equal(t, "its node", leader.statusOf(t, name).Host, "other")
	must(other.Client.AddSchedule(within(t), name, client.ScheduleRequest{Cron: "* * * * *", Command: bash("date +%M >>~/runs").Args}))(t)
	eventually(t, "it has run", func() bool { return other.sh(t, name, "cat ~/runs 2>/dev/null; sleep 1") != "" })
	equal(t, "runs in its first minute", other.sh(t, name, "sleep 3; sort ~/runs | uniq -d"), "")
	if nodes := other.awaitNodes(t, 2).Nodes; !slices.Contains(nodes[0].Leads, "alarms") {
		t.Errorf("the nodes: %+v", nodes)
	}
}
