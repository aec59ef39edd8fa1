package catalog

import (
	"sync/atomic"
	"testing"
	"time"
)

func TestANodeThatLosesBothWarnsItsPeersOnce(t *testing.T) {
	inFleet(t, func(t *testing.T, etcd *pretendEtcd, a, b host) {
		var warnings atomic.Int32
		a.OnOverdue(func() {
			warnings.Add(1)
			b.Doubt("a")
		})
		id := a.mustCreate("web").Head().ID
		etcd.setContact("a", false)
		if time.Sleep(time.Minute); warnings.Load() != 0 {
			t.Fatal("it warned while it had the store")
		}
		a.loseStore()
		lost := time.Now()
		time.Sleep(StaleAfter)
		if b.mustAcquire(id); time.Since(lost) > overdueAfter+StaleAfter+time.Second || warnings.Load() != 1 {
			t.Errorf("it was taken after %v and %d warnings", time.Since(lost), warnings.Load())
		}
	})
}
