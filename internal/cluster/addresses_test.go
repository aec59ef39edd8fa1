package cluster_test

import (
	"net/netip"
	"slices"
	"testing"

	"github.com/hob/hob/internal/cluster"
	"github.com/hob/hob/internal/cluster/clustertest"
)

func TestEachNodeKnowsEveryPublicAddressOfTheFleet(t *testing.T) {
	c, address := clustertest.New(t), netip.MustParseAddr
	a := c.Join(t, "a", func(o *cluster.Options) {
		o.Addresses = func() []netip.Addr { return []netip.Addr{address("10.0.0.5"), address("::ffff:203.0.113.7")} }
	})
	b := c.Join(t, "b")
	clustertest.Await(t, a, b)
	for given, want := range map[string]bool{"203.0.113.7": true, "203.0.113.8": false, "10.0.0.5": false} {
		if onA, onB := a.HasAddress(address(given)), b.HasAddress(address(given)); onA != want || onB != want {
			t.Errorf("%s: %t on its node and %t on the other, want %t", given, onA, onB, want)
		}
	}
}

func TestAMachineHasItsAdvertisedAddressAndThoseOfItsInterfaces(t *testing.T) {
	all := cluster.MachineAddresses(t.Context(), "203.0.113.7:7788")()
	for _, want := range []string{"203.0.113.7", "127.0.0.1"} {
		if !slices.ContainsFunc(all, func(addr netip.Addr) bool { return addr.Unmap().String() == want }) {
			t.Errorf("%v lacks %s", all, want)
		}
	}
}
