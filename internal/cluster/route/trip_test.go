package route

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hob/hob/internal/catalog"
	"github.com/hob/hob/internal/guest"
	"github.com/hob/hob/internal/sprite"
	"github.com/hob/hob/internal/store/storetest"
)

func withNodes(t *testing.T, test func(t *testing.T, a, b, c *node)) {
	synctest.Test(t, func(t *testing.T) {
		all := newNodes(t, "a", "b", "c")
		test(t, all[0], all[1], all[2])
	})
}

func TestAKnownOwnerCostsNoStoreRequest(t *testing.T) {
	withNodes(t, func(t *testing.T, a, b, _ *node) {
		a.create("one")
		want(t, "the first", b.post("x"), "200 a got x")
		var requests atomic.Int32
		for _, n := range []*node{a, b} {
			n.store.Inject(func(storetest.Op, string) (none storetest.Fault) { requests.Add(1); return none })
		}
		want(t, "the second", b.post("y"), "200 a got y")
		want(t, "requests to the store", requests.Load(), 0)
	})
}

func TestAnOldOwnerCorrectsTheSender(t *testing.T) {
	withNodes(t, func(t *testing.T, a, b, c *node) {
		a.create("one")
		want(t, "at first", c.post("x"), "200 a got x")
		a.makeCold()
		want(t, "a cold sprite goes back", c.post("x"), "200 a got x")
		a.makeCold()
		check(a.WakeOn(t.Context(), "b", one))
		want(t, "after a move", c.post("x"), "200 b got x")
		want(t, "waking it on a third", errors.Is(a.WakeOn(t.Context(), "c", one), sprite.ErrConflict), true)
		want(t, "served by b", b.served.Load(), 1)
	})
}

func TestTheLoserOfAColdSpriteSendsItsRequestOn(t *testing.T) {
	withNodes(t, func(t *testing.T, a, b, c *node) {
		c.create("one")
		c.makeCold()
		a.believeClosed("b", "c") // so each places it on itself
		b.believeClosed("a", "c")
		var writers sync.WaitGroup
		writers.Add(2)
		for _, n := range []*node{a, b} {
			meet := sync.OnceFunc(func() { writers.Done(); writers.Wait() })
			n.store.Inject(func(op storetest.Op, key string) (none storetest.Fault) {
				if op == storetest.Put && strings.HasPrefix(key, "heads/") {
					meet() // both have read it as released
				}
				return none
			})
		}
		first := make(chan string)
		go func() { first <- a.post("first") }()
		second, winner := b.post("second"), "a"
		if b.manager.Holds(one) {
			winner = "b"
		}
		want(t, "through a", <-first, "200 "+winner+" got first")
		want(t, "through b", second, "200 "+winner+" got second")
	})
}

func TestARequestThatStartsNothingLeavesTheHeadAsItWas(t *testing.T) {
	withNodes(t, func(t *testing.T, a, b, _ *node) {
		id := a.create("one").ID
		a.makeCold()
		before := must(a.catalog.Head(t.Context(), id))
		time.Sleep(time.Minute)
		a.handler = func(http.ResponseWriter, *http.Request) {
			want(t, "the owner meanwhile", must(a.catalog.Head(t.Context(), id)).Owner, "a")
		}
		want(t, "the answer", b.post(""), "200 ")
		synctest.Wait()
		after := must(a.catalog.Head(t.Context(), id))
		want(t, "the owner", after.Owner, "")
		want(t, "when it last ran", after.LastRunningAt, before.LastRunningAt)
		want(t, "it has its memory", after.Sleeping() != nil, true)
	})
}

func TestTheGateHoldsRequestsUntilTheSpriteHasMoved(t *testing.T) {
	withNodes(t, func(t *testing.T, a, _, c *node) {
		a.create("one")
		open, answers := a.Hold(one), make(chan string, 2)
		for _, n := range []*node{a, c} {
			go func() { answers <- n.post("x") }()
		}
		time.Sleep(2 * patience)
		want(t, "answers while it is held", len(answers), 0)
		want(t, "settled", a.Settle(t.Context(), one), true)
		a.makeCold()
		check(a.WakeOn(t.Context(), must(a.Place(t.Context(), one, "a", "c")).Node, one))
		open()
		want(t, "one answer", <-answers, "200 b got x")
		want(t, "the other", <-answers, "200 b got x")
	})
}

func TestANodeRefusesWhatItsRecordWouldAllow(t *testing.T) {
	withNodes(t, func(t *testing.T, a, b, c *node) {
		a.create("one")
		a.makeCold()
		a.believeClosed("a") // it drains, and nobody has heard
		b.create("two")
		b.create("three")
		want(t, "with one draining and one full", b.post("x"), "200 c got x")
		c.makeCold()
		for _, n := range []*node{b, c} {
			n.believeClosed(n.Self)
		}
		want(t, "with all draining", b.post("x"), "503 "+ErrNoNode.Error()+"\n")
	})
}

func (n *node) die() {
	n.store.Inject(storetest.Always(storetest.Fail, ""))
	_ = n.inbound.Close()
}

func TestAnUndeliveredRequestWaitsForTheTakeover(t *testing.T) {
	withNodes(t, func(t *testing.T, a, b, _ *node) {
		a.create("one")
		want(t, "before", b.post("x"), "200 a got x")
		a.die()
		began := time.Now()
		got := b.post("kept")
		want(t, got, got == "200 b got kept" || got == "200 c got kept", true)
		want(t, "it waited for the heartbeat, and no longer", time.Since(began).Truncate(2*time.Second), catalog.StaleAfter)
		want(t, "it is reported", strings.Contains(must(b.Get(t.Context(), one)).Problem, "taken over from a"), true)
	})
}

func TestALiveOwnerOutOfReachKeepsItsSprite(t *testing.T) {
	withNodes(t, func(t *testing.T, a, b, _ *node) {
		a.create("one")
		check(a.inbound.Close())
		got := b.post("x")
		want(t, got, strings.HasPrefix(got, "503 "), true)
		want(t, "it has it still", a.manager.Holds(one), true)
	})
}

func TestADeliveredRequestIsNeverRepeated(t *testing.T) {
	withNodes(t, func(t *testing.T, a, b, c *node) {
		a.create("one")
		a.handler = func(http.ResponseWriter, *http.Request) { a.die() }
		err := b.Serve(httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/", nil), Runner(one), nil)
		want(t, "it is lost, and not to be tried again", errors.Is(err, guest.ErrLost) && !errors.Is(err, sprite.ErrUnavailable), true)
		want(t, "times served", a.served.Load()+b.served.Load()+c.served.Load(), 1)
	})
}

func TestAnAgentIsRelayed(t *testing.T) {
	withNodes(t, func(t *testing.T, a, b, _ *node) {
		id := a.create("one").ID
		var agents []*guest.Client
		for range 2 {
			check(b.Use(t.Context(), one, "ssh", func(c sprite.Computer) error {
				agents = append(agents, c.Agent)
				want(t, "its id", c.ID, id)
				want(t, "why it is awake", strings.Join(must(b.Get(t.Context(), one)).AwakeBecause, " "), "ssh")
				return c.Agent.Ping(t.Context())
			}))
		}
		want(t, "one machine has one client", agents[0], agents[1])
		synctest.Wait()
		want(t, "reasons afterwards", len(must(b.Get(t.Context(), one)).AwakeBecause), 0)
		a.makeCold()
		<-agents[0].Done()
		err := b.Use(t.Context(), sprite.Ref{Org: one.Org, Name: "none"}, "ssh", func(sprite.Computer) error { return nil })
		want(t, "a missing sprite", errors.Is(err, sprite.ErrNotFound), true)
	})
}

func TestListsAndWatchesCoverTheFleet(t *testing.T) {
	withNodes(t, func(t *testing.T, a, b, c *node) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		watch := must(c.manager.Watch("caller", one.Org, func(sprite.Settings) bool { return true }))
		defer c.Watch()()
		a.create("one")
		b.create("two")
		a.makeCold()
		synctest.Wait()
		var told []string
		for _, change := range must(watch.Next(ctx, 0)) {
			if change.Running {
				told = append(told, change.Name+" on "+change.Host)
			}
		}
		want(t, "changes", len(told), 2)
		page := c.Complete(ctx, one.Org, must(c.manager.List(ctx, one.Org, "", "", 10)))
		want(t, "the counts", [...]int{page.Running, page.Warm, page.Cold, page.RunningLimit}, [...]int{1, 0, 1, 6})
		want(t, "which run", [...]bool{page.Sprites[0].Running, page.Sprites[1].Running}, [...]bool{false, true})
		want(t, "another organization's", c.Complete(ctx, "other", sprite.Page{}).Running, 0)
		var counts sprite.Page
		awake := c.AwakeElsewhere(ctx, one.Org, &counts)
		want(t, "their count", counts.Running, 1)
		want(t, "how many are awake, and of another organization", [...]int{len(awake), len(c.AwakeElsewhere(ctx, "other", new(sprite.Page)))}, [...]int{1, 0})
		want(t, "which is awake", awake[0].Name, "two")
	})
}
