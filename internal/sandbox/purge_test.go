package sandbox

import (
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hob/hob/internal/sprite"
	"github.com/hob/hob/internal/store/storetest"
)

func TestRetentionCountsFromAUseThatOneReadMissed(t *testing.T) {
	for failing := range int32(4) {
		withHost(t, func(h *host) {
			box := h.create(life{TimeoutSeconds: 10, RetentionSeconds: 3600})
			check(h.Pause(h.ctx, box, false))
			wait(50 * time.Minute)
			check(h.Sprites.Use(h.ctx, box.Ref(), "native", func(sprite.Computer) error { return nil }))
			wait(9 * time.Minute)
			var reads atomic.Int32
			h.store.Inject(func(op storetest.Op, key string) storetest.Fault {
				if op == storetest.Get && strings.HasPrefix(key, "heads/") && reads.Add(1) == failing+1 {
					return storetest.Fail
				}
				return storetest.None
			})
			wait(10 * time.Minute)
			h.store.Inject(nil)
			h.want("within the retention", h.state(box), "paused, cold")
			wait(time.Hour)
			h.want("after it", h.state(box), "gone, deleted")
		})
	}
}

func TestAKillHeedsAKeepThatThisHostHasNotSeen(t *testing.T) {
	withHost(t, func(h *host) {
		box := h.create(life{TimeoutSeconds: 600})
		must(h.Catalog.Update(h.ctx, admin.Org, box.Settings.Name, func(s *sprite.Settings) error {
			sprite.Keep(s)
			return nil
		}))
		check(h.Kill(h.ctx, box))
		h.want("afterwards", h.state(box), "gone, deleted")
		wait(time.Hour)
		must(h.Sprites.Undelete(h.ctx, box.Ref(), "", ""))
		wait(time.Hour)
		must(h.Sprites.Get(h.ctx, box.Ref()))
	})
}

func TestAKillThatIsCutShortIsFinished(t *testing.T) {
	withHost(t, func(h *host) {
		box := h.create(life{TimeoutSeconds: 1, AutoPause: true})
		wait(time.Hour)
		h.store.Inject(storetest.Always(storetest.Fail, "heads/", storetest.Put))
		h.wantError("the kill", h.Kill(h.ctx, box), sprite.ErrUnavailable)
		h.crash()
		h.launch()
		wait(2 * killRetry)
		h.want("afterwards", h.state(box), "gone, deleted")
	})
}

func TestAPauseKeepsTheMemoryThroughACrash(t *testing.T) {
	withHost(t, func(h *host) {
		byDeadline, asked := h.create(life{TimeoutSeconds: 5, AutoPause: true}), h.create(life{TimeoutSeconds: 600})
		wait(10 * time.Second)
		h.store.Inject(func(storetest.Op, string) storetest.Fault {
			time.Sleep(100 * time.Millisecond)
			return storetest.None
		})
		check(h.Pause(h.ctx, asked, false))
		h.crash()
		h.launch()
		wait(time.Minute)
		h.want("one that was asked to", h.state(asked), "paused, cold")
		h.want("one that met its deadline", h.state(byDeadline), "paused, cold")
	})
}

func TestASlowSaveOutlastsItsPause(t *testing.T) {
	withHost(t, func(h *host) {
		box := h.create(life{TimeoutSeconds: 600})
		h.store.Inject(storetest.Always(storetest.Stall, "disks/", storetest.Put))
		check(h.Pause(h.ctx, box, false))
		h.want("as the pause returns", h.state(box), "paused, warm")
		h.store.Inject(nil)
		wait(time.Minute)
		h.want("later", h.state(box), "paused, cold")
	})
}

func TestNoVisitorAndNoZeroPurgesAPausedSandbox(t *testing.T) {
	withHost(t, func(h *host) {
		box := h.create(life{TimeoutSeconds: 600, AutoResume: true})
		check(h.Pause(h.ctx, box, false))
		check(h.connect(box, 0))
		wait(time.Minute)
		h.want("after a resume with no time", h.state(box), "running, awake")
		check(h.Pause(h.ctx, box, false))
		check(h.touch(box))
		wait(time.Hour)
		h.want("after a visit", h.state(box), "paused, cold")
	})
}
