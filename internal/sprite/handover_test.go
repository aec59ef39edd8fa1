package sprite

import (
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hob/hob/internal/store/storetest"
)

func (h *host) handOver(name string) (wasAwake bool, err error) {
	return h.HandOver(h.t.Context(), ref(name), time.Now().Add(10*time.Second))
}

func (h *host) wantStranded(want ...Resident) {
	h.t.Helper()
	if got := must(h.Stranded(h.t.Context())); !slices.Equal(got, want) {
		h.t.Errorf("stranded: %v, want %v", got, want)
	}
}

func TestAHandOverMovesMemoryAndVolumes(t *testing.T) {
	withWriter(t, func(t *testing.T, a *volumeHost) {
		b, one := a.neighbour("b"), Resident{ref("one"), a.info("one").ID}
		a.SetDraining(true)
		if awake, err := a.handOver("one"); !awake || err != nil {
			t.Fatalf("awake %v, %v", awake, err)
		}
		a.wantStranded(one)
		_, created := a.create("two")
		for _, err := range []error{a.write("one", "late"), created} {
			if !errors.Is(err, ErrDraining) {
				t.Errorf("a drained host answered %v", err)
			}
		}
		synctest.Wait()
		a.wantStranded(one)
		b.wantCount("one", "data", countUp, 2) // which only the memory that mounted it can do
		wantText(t, b.info("one").Problem, "")
		a.wantStranded()
		if !must(b.IsToRun(t.Context(), one)) || must(b.IsToRun(t.Context(), Resident{one.Ref, "sprite-earlier"})) {
			t.Error("a name was taken for a sprite")
		}
	})
}

func TestAHandOverWaitsForRequestsOnlySoLong(t *testing.T) {
	for _, lasts := range []time.Duration{3 * time.Second, time.Minute} {
		withHost(t, func(t *testing.T, h *host) {
			must(h.create("one"))
			go func() {
				_ = h.Use(t.Context(), ref("one"), "exec", func(Computer) error { time.Sleep(lasts); return nil })
			}()
			synctest.Wait()
			began := time.Now()
			must(h.handOver("one"))
			if took := time.Since(began).Truncate(time.Second); took != min(lasts, 10*time.Second) {
				t.Errorf("with a request of %v it took %v", lasts, took)
			}
			settle()
		})
	}
}

func TestAWarmSpriteIsHandedOverAndNotWoken(t *testing.T) {
	withHost(t, func(t *testing.T, h *host) {
		id := must(h.create("one")).ID
		check(h.Sleep(t.Context(), ref("one"), SleepOptions{}))
		if must(h.handOver("one")) || h.owner(id) != "" || h.info("one").Memory == nil {
			t.Errorf("it is not cold with its memory: %+v", h.info("one"))
		}
		h.wantStranded()
	})
}

func TestASpriteStaysIfTheStoreGoesDuringItsHandOver(t *testing.T) {
	withHost(t, func(t *testing.T, h *host) {
		must(h.create("one"))
		h.machine("one").Poke(100, []byte("a process"))
		h.SetDraining(true)
		handed := make(chan error)
		done := h.find(ref("one")).beginUse("exec")
		go func() { _, err := h.handOver("one"); handed <- err }()
		synctest.Wait()
		h.store.Inject(storetest.Always(storetest.Fail, ""))
		done()
		wantRefusal(t, <-handed, ErrUnavailable, "the store does not answer")
		h.store.Inject(nil)
		check(h.write("one", "still here"))
		wantText(t, string(h.machine("one").RAM()[100:109]), "a process")
	})
}

func TestOnlyANodeOfAFleetListsWhatIsAwake(t *testing.T) {
	withHost(t, func(t *testing.T, h *host) {
		want := func(ids ...string) {
			t.Helper()
			time.Sleep(3 * time.Second)
			if got := must(h.opts.Catalog.Roster(t.Context(), h.id)); !slices.Equal(got, ids) {
				t.Errorf("the roster is %v, want %v", got, ids)
			}
		}
		id := must(h.create("one")).ID
		want()
		h.opts.InFleet = true
		must(h.keepRoster(t.Context()))
		want(id)
		check(h.Sleep(t.Context(), ref("one"), SleepOptions{}))
		want()
	})
}
