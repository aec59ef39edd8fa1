package gc

import (
	"log/slog"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hob/hob/internal/store/storetest"
)

type seat struct {
	leads  atomic.Bool
	report func()
}

func (s *seat) ShouldRun() bool { return s.leads.Load() }
func (s *seat) ReportBurst()    { s.report() }

func TestOnlyTheLeaderLooksAndCollects(t *testing.T) {
	inYard(t, func(t *testing.T, y *yard) {
		join := func(id string, s *seat) *Keeper {
			k := NewKeeper(KeeperOptions{
				Options: Options{Store: y.watched, Catalog: y.openCatalog(y.watched, id), Disks: y.disks, Log: slog.New(slog.DiscardHandler)},
				Master:  y.master, Uploads: NewMeter(storetest.NewMemory()), Interval: 6 * time.Hour, Fleet: s,
			})
			t.Cleanup(func() { _ = k.Close() })
			return k
		}
		first := new(seat)
		leader := join("first", first)
		second := &seat{report: leader.CountBurst}
		follower := join("second", second)
		synctest.Wait()
		y.after(7*time.Hour, "quiet")

		first.leads.Store(true)
		y.after(2*leastWait, "collects")
		follower.uploads.count(minBurst)
		y.after(2*standbyEvery, "collects")
		if follower.uploads.Uploaded() != 0 {
			t.Error("the follower kept what it had reported")
		}

		first.leads.Store(false)
		y.after(7*time.Hour, "quiet")
		second.leads.Store(true)
		y.after(2*leastWait, "collects")
	})
}
