package sprite

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/hob/hob/internal/store/storetest"
)

// noEtcd is a fleet that this node cannot reach.
type noEtcd struct{}

func (noEtcd) LeaseIsStale(context.Context, string) (bool, error) {
	return false, context.DeadlineExceeded
}
func (noEtcd) RenewedAt() time.Time                { return time.Time{} }
func (noEtcd) Announce(string)                     {}
func (noEtcd) AnnounceNow(context.Context, string) {}

func TestANodeThatIsCutOffFreezesItsMachinesAndThawsOnlyItsOwn(t *testing.T) {
	withHost(t, func(t *testing.T, a *host) {
		a.opts.Catalog.JoinFleet(noEtcd{}, "")
		a.opts.Catalog.OnCutOff(a.MindCutOff)
		must(a.create("kept"))
		must(a.create("taken"))
		check(a.write("kept", "before"))
		kept, taken := a.machine("kept"), a.machine("taken")
		if time.Sleep(20 * time.Second); kept.Frozen() {
			t.Fatal("it froze while it had the store")
		}

		a.store.Inject(storetest.Always(storetest.Fail, ""))
		if time.Sleep(9 * time.Second); !kept.Frozen() || !taken.Frozen() {
			t.Fatal("it did not freeze")
		}
		if problem := a.find(ref("kept")).info().Problem; !strings.Contains(problem, cutOffProblem) {
			t.Errorf("its problem: %q", problem)
		}
		b := newHost(t, "b", a.objects, a.master)
		check(b.write("taken", "elsewhere"))
		time.Sleep(time.Hour) // long past when it would have gone to sleep

		a.store.Inject(nil)
		time.Sleep(time.Second)
		select {
		case <-taken.Done():
		default:
			t.Error("the machine of a sprite that was taken is still there")
		}
		if kept.Frozen() || !taken.Frozen() {
			t.Errorf("frozen: kept %v, taken %v", kept.Frozen(), taken.Frozen())
		}
		a.wantNote("kept", "before")
		if problem := a.info("kept").Problem; problem != "" {
			t.Errorf("afterwards: %q", problem)
		}
	})
}
