package schedule

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hob/hob/internal/catalog"
	"github.com/hob/hob/internal/disk/hostfs/hostfstest"
	"github.com/hob/hob/internal/sprite"
	"github.com/hob/hob/internal/store/storetest"
)

// circle is a fleet whose leader and placement the test chooses. Its leases are all stale, and its notices arrive at once.
type circle struct {
	leader, placement atomic.Value // host ids; everyone leads if it is ""
	nodes             sync.Map
}

type seat struct {
	*circle
	id string
}

func (c *circle) join(w *world, id string) *host {
	h := &host{world: w, ctx: w.t.Context(), id: id, dir: w.t.TempDir(), files: hostfstest.New(), fleet: seat{c, id}}
	h.start()
	w.t.Cleanup(h.stop)
	h.Catalog.JoinFleet(seat{c, id}, "")
	c.nodes.Store(id, h.Scheduler)
	return h
}

func (s seat) ShouldRun() bool { return s.leader.Load() == s.id || s.leader.Load() == "" }

func (s seat) Place(context.Context, sprite.Ref) (string, error) {
	return s.placement.Load().(string), nil
}

func (s seat) Pass(_ context.Context, host string, alarms []catalog.Alarm) error {
	if other, ok := s.nodes.Load(host); !ok || !other.(*Scheduler).Take(alarms) {
		return errors.New("unreachable")
	}
	return nil
}

func (seat) LeaseIsStale(context.Context, string) (bool, error) { return true, nil }
func (seat) RenewedAt() time.Time                               { return time.Now() }
func (s seat) AnnounceNow(_ context.Context, key string)        { s.Announce(key) }

func (s seat) Announce(key string) {
	for id, other := range s.nodes.Range {
		if id != s.id {
			other.(*Scheduler).Catalog.Notice(context.Background(), key)
		}
	}
}

func TestOneNodeReadsTheAlarmsAndEachRunHappensOnceWhereItShould(t *testing.T) {
	withHost(t, func(_ *testing.T, lone *host) {
		lone.createCold("web", noTimers)
		lone.stop()
		fleet := new(circle)
		fleet.leader.Store("b")
		fleet.placement.Store("c")
		b, c, d := fleet.join(lone.world, "b"), fleet.join(lone.world, "c"), fleet.join(lone.world, "d")
		ranOn := func() string { runs := d.runs("web"); return runs[len(runs)-1].Host }

		until("9m")
		d.add("web", "*/10 * * * *", "20s") // b would not look again until 10m was past
		idle := d.store.Count()
		until("25m")
		b.want("requests by a node that neither leads nor runs it", d.store.Count(), idle)
		b.want("listings by the node that runs it", c.store.Count(storetest.List), 0)
		b.want("where it was placed", ranOn(), "c")

		d.use("web", 7*time.Minute)
		until("33m")
		b.want("its owner", ranOn(), "d")

		until("39m")
		fleet.nodes.Delete("b")
		b.kill()
		fleet.leader.Store("d")
		until("45m")
		fleet.leader.Store("") // etcd is down
		until("55m")
		fleet.leader.Store("d")
		fleet.nodes.Delete("c") // where it is still placed
		c.kill()
		until("65m")
		b.want("commands", b.began(), "00:10 00:20 00:30 00:40 00:50 01:00")
		b.want("alarms left", b.keys("alarms/"), 1)
	})
}
