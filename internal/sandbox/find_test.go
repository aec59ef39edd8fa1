package sandbox

import (
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/hob/hob/internal/auth"
	"github.com/hob/hob/internal/catalog"
	"github.com/hob/hob/internal/gc"
	"github.com/hob/hob/internal/policy"
	"github.com/hob/hob/internal/sprite"
	"github.com/hob/hob/internal/store/storetest"
)

var limited = auth.Principal{Org: catalog.DefaultOrg, TokenID: "ci", Limits: policy.Limits{Prefix: "ci-"}}

func (h *host) requestsOf(work func()) int {
	before := h.store.Count()
	work()
	return h.store.Count() - before
}

func TestTrafficCostsTheStoreLittle(t *testing.T) {
	withHost(t, func(h *host) {
		running, resuming, paused := h.create(life{TimeoutSeconds: 3600}), h.create(life{TimeoutSeconds: 1, AutoPause: true, AutoResume: true}), h.create(life{TimeoutSeconds: 1, AutoPause: true})
		wait(10 * time.Minute)
		h.shutDown()
		h.launch()
		wait(time.Second)
		reachable := func() (ids []string) {
			for box := range h.Reachable(h.ctx) {
				ids = append(ids, box.ID)
			}
			return ids
		}
		h.want("reachable", reachable(), []string{running.ID, resuming.ID})
		h.want("to ask again", h.requestsOf(func() { reachable() }), 0)
		h.want("to use one", h.requestsOf(func() { check(h.touch(must(h.Find(h.ctx, running.ID)))) }), 0)
		h.want("for junk", h.requestsOf(func() { _, _ = h.Find(h.ctx, "../../heads/x") }), 0)
		h.want("for an unknown id", h.requestsOf(func() { _, _ = h.Find(h.ctx, catalog.NewSandboxID()) }), 1)
		h.want("the paused one", h.state(paused), "paused, cold")
	})
}

func TestListPagesThroughOnlyTheCallersSandboxes(t *testing.T) {
	withHost(t, func(h *host) {
		native := must(h.Sprites.Create(h.ctx, sprite.Settings{Org: admin.Org, Name: "ci-native"}, false))
		check(h.Sprites.Sleep(h.ctx, sprite.Ref{Org: admin.Org, Name: native.Name}, sprite.SleepOptions{Cold: true}))
		var all, own, odd, running []string
		for i := range 20 {
			caller, parity := []auth.Principal{admin, limited, limited}[i%3], []string{"even", "odd"}[i%2]
			record := &catalog.Sandbox{Metadata: map[string]string{"parity": parity}, Lifecycle: life{TimeoutSeconds: 3600}}
			box := must(h.Create(h.ctx, caller, h.base, sprite.Settings{Sandbox: record}))
			if all = append(all, box.ID); caller == limited {
				own = append(own, box.ID)
			}
			if parity == "odd" {
				odd = append(odd, box.ID)
			}
			if i%9 == 0 {
				running = append(running, box.ID)
			} else {
				check(h.Pause(h.ctx, box, false))
			}
			wait(7 * time.Second)
		}
		h.shutDown()
		h.launch()
		h.store.Inject(storetest.Always(storetest.Fail, "heads/"+native.ID))
		list := func(caller auth.Principal, q Query) (ids []string) {
			for q.Limit = 3; ; {
				page, more, err := h.List(h.ctx, caller, q)
				check(err)
				for _, box := range page {
					ids, q.After = append(ids, box.ID), box.Position()
				}
				if !more {
					return ids
				}
			}
		}
		h.want("a prefix's", list(limited, Query{OldestFirst: true}), own)
		h.want("by metadata", list(admin, Query{OldestFirst: true, Metadata: map[string]string{"parity": "odd"}}), odd)
		h.want("running", list(admin, Query{OldestFirst: true, SkipPaused: true}), running)
		h.want("from a time", list(admin, Query{OldestFirst: true, StartedFrom: must(h.Find(h.ctx, all[15])).StartedAt}), all[15:])
		h.want("of another template", len(list(admin, Query{Template: "other"})), 0)
		h.want("of another organization", len(list(auth.Principal{Org: "other", TokenID: "x"}, Query{})), 0)
		_, err := h.Get(h.ctx, limited, all[0])
		h.wantError("beyond the prefix", err, sprite.ErrNotFound)
		slices.Reverse(all)
		h.want("all", list(admin, Query{}), all)
	})
}

func TestARepeatedCreateMakesOneSandbox(t *testing.T) {
	withHost(t, func(h *host) {
		create := func(caller auth.Principal, digest string) (Sandbox, error) {
			request := catalog.SandboxRequest{Key: "key", Digest: digest}
			return h.Once(h.ctx, caller, request, func() (Sandbox, error) {
				return h.Create(h.ctx, caller, h.base, sprite.Settings{Sandbox: &catalog.Sandbox{Request: request, Lifecycle: life{TimeoutSeconds: 600}}})
			})
		}
		var racing sync.WaitGroup
		for range 3 {
			racing.Go(func() { must(create(limited, "a")) })
		}
		racing.Wait()
		h.shutDown()
		h.launch()
		first := must(create(limited, "a"))
		must(h.Fork(h.ctx, limited, first, 1, time.Hour))
		h.want("after a fork", must(create(limited, "a")).ID, first.ID)
		_, err := create(limited, "b")
		h.wantError("another request", err, sprite.ErrConflict)
		must(create(admin, "b"))
		h.want("sandboxes", h.keys("sandboxes/"), 3)
	})
}

func TestForksFailAlone(t *testing.T) {
	withHost(t, func(h *host) {
		parent := h.create(life{TimeoutSeconds: 600})
		must(h.Sprites.Update(h.ctx, parent.Ref(), sprite.Keep))
		tokens, started := map[string]bool{parent.AccessToken: true, parent.TrafficToken: true}, 0
		for _, fork := range must(h.Fork(h.ctx, admin, parent, 5, 10*time.Second)) {
			if fork.Err == nil {
				tokens[fork.Sandbox.AccessToken], tokens[fork.Sandbox.TrafficToken], started = true, true, started+1
			}
		}
		h.want("those that the host had room for", started, 3)
		h.want("tokens", len(tokens), 8)
		h.want("sandboxes", h.keys("sandboxes/"), 4)
		wait(20 * time.Second)
		h.want("after their deadline", h.keys("sandboxes/"), 1)
	})
}

func TestACollectionRemovesAnEntryThatAKillMissed(t *testing.T) {
	withHost(t, func(h *host) {
		killed, live := h.create(life{TimeoutSeconds: 7200}), h.create(life{TimeoutSeconds: 7200})
		h.store.Inject(storetest.Always(storetest.Fail, "sandboxes/", storetest.Delete))
		check(h.Kill(h.ctx, killed))
		h.store.Inject(nil)
		h.want("with its entry still there", h.state(killed), "gone, deleted")
		h.want("entries", h.keys("sandboxes/"), 2)
		must(gc.New(gc.Options{Catalog: h.Catalog, Store: h.store, Disks: h.disks, Log: quiet}).Collect(h.ctx))
		h.want("entries afterwards", h.keys("sandboxes/"), 1)
		h.want("the live one's", h.keys("sandboxes/"+live.ID), 1)
	})
}

func TestACheckReportsAMissingEntry(t *testing.T) {
	withHost(t, func(h *host) {
		box := h.create(life{TimeoutSeconds: 600})
		check(h.Kill(h.ctx, h.create(life{TimeoutSeconds: 600})))
		keeper := gc.NewKeeper(gc.KeeperOptions{Master: h.master, Options: gc.Options{Catalog: h.Catalog, Store: h.store, Disks: h.disks, Log: quiet}})
		defer keeper.Close()
		damaged := func() (keys []string) {
			for _, damage := range must(keeper.Check(h.ctx, "", "", func(string) {})).Damage {
				keys = append(keys, damage.Object)
			}
			return keys
		}
		h.want("at first", len(damaged()), 0)
		entries := storetest.Keys(t, h.objects, "sandboxes/"+box.ID)
		check(h.objects.Delete(h.ctx, entries[0]))
		h.want("without it", damaged(), entries)
	})
}
