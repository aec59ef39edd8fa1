package sandbox

import (
	"bytes"
	"context"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/hob/hob/internal/archive"
	"github.com/hob/hob/internal/catalog"
	"github.com/hob/hob/internal/guest"
	"github.com/hob/hob/internal/sprite"
	"github.com/hob/hob/internal/store/storetest"
	"github.com/hob/hob/internal/vm"
	"github.com/hob/hob/internal/vm/vmtest"
)

func TestASandboxStaysAwakeUntilItsDeadlinePurgesIt(t *testing.T) {
	withHost(t, func(h *host) {
		wait(300 * time.Millisecond) // so that the alarm rings later than the deadline
		box := h.create(life{TimeoutSeconds: 600})
		wait(500 * time.Second)
		check(h.touch(box))
		check(h.connect(box, time.Second))
		wait(99 * time.Second)
		h.want("just before", h.state(box), "running, awake")
		wait(time.Second)
		h.want("on the dot", h.state(box), "gone, awake")
		wait(time.Second)
		h.want("after the alarm", h.state(box), "gone, deleted")
		wait(time.Minute)
		h.want("what is left", h.keys("sandboxes/")+h.keys("alarms/")+h.keys("orgs/default/deleted/")+h.keys("orgs/default/settings/"), 0)
	})
}

func TestDeadlinesOutliveTheServer(t *testing.T) {
	for name, stop := range map[string]func(*host){"stopped": (*host).shutDown, "killed": (*host).crash} {
		t.Run(name, func(t *testing.T) {
			withHost(t, func(h *host) {
				missed, later, pausing := h.create(life{TimeoutSeconds: 200}), h.create(life{TimeoutSeconds: 60}), h.create(life{TimeoutSeconds: 900, AutoPause: true})
				check(h.SetTimeout(h.ctx, later, 900*time.Second))
				began := time.Now()
				stop(h)
				wait(5 * time.Minute)
				h.launch()
				wait(time.Until(began.Add(899 * time.Second)))
				h.want("one that fell due meanwhile", h.state(missed), "gone, deleted")
				h.want("one that did not", h.state(later), "running, awake")
				wait(2 * time.Second)
				h.want("at its deadline", h.state(later), "gone, deleted")
				h.want("one that pauses", h.state(pausing), "paused, cold")
			})
		})
	}
}

func TestNoDeadlineDeletesWhatIsKeptOrProtected(t *testing.T) {
	withHost(t, func(h *host) {
		kept, protected := h.create(life{TimeoutSeconds: 10, RetentionSeconds: 3600}), h.create(life{TimeoutSeconds: 10, RetentionSeconds: 3600})
		must(h.Sprites.Update(h.ctx, kept.Ref(), sprite.Keep))
		check(h.protect(protected, true))
		check(h.SetTimeout(h.ctx, kept, 0))
		check(h.SetRetention(h.ctx, kept, 3600))
		h.wantError("killing the protected one", h.Kill(h.ctx, protected), sprite.ErrConflict)
		wait(3 * time.Hour)
		h.want("kept", h.state(kept), "running, cold")
		h.want("protected", h.state(protected), "paused, cold")

		check(h.Pause(h.ctx, kept, false))
		check(h.connect(kept, time.Second))
		check(h.protect(protected, false))
		wait(59 * time.Minute)
		h.want("kept, after a resume", h.state(kept), "running, cold")
		h.want("within a new retention", h.state(protected), "paused, cold")
		wait(2 * time.Minute)
		h.want("after it", h.state(protected), "gone, deleted")
		check(h.Kill(h.ctx, kept))
		h.want("in the trash", h.keys("orgs/default/deleted/"), 1)
	})
}

func TestNoCopyIsASandbox(t *testing.T) {
	withHost(t, func(h *host) {
		box := h.create(life{TimeoutSeconds: 600})
		must(h.Sprites.Fork(h.ctx, box.Ref(), []string{"fork"}, sprite.ForkOptions{}))
		var file bytes.Buffer
		check(h.Sprites.Export(h.ctx, box.Ref(), false, func(string) io.Writer { return &file }))
		reader := must(archive.NewReader(bytes.NewReader(file.Bytes())))
		h.want("the export has no record", reader.Manifest.Settings.Sandbox == nil, true)
		reader.Close()
		must(h.Sprites.Import(h.ctx, sprite.Ref{Org: admin.Org, Name: "import"}, &file, func(string) error { return nil }))
		check(h.Sprites.Delete(h.ctx, box.Ref(), false))
		h.want("entries after a destroy", h.keys("sandboxes/"), 0)
		must(h.Sprites.Undelete(h.ctx, box.Ref(), "", ""))

		h.wantError("traffic by the old record", h.touch(box), ErrNotRunning)
		h.wantError("a kill by the old record", h.Kill(h.ctx, box), sprite.ErrNotFound)
		wait(time.Hour)
		for _, name := range []string{"fork", "import", box.Settings.Name} {
			h.want(name+" has no record", must(h.Sprites.Get(h.ctx, sprite.Ref{Org: admin.Org, Name: name})).Sandbox == nil, true)
		}
	})
}

func TestAPausedSandboxWaitsForAResume(t *testing.T) {
	withHost(t, func(h *host) {
		box := h.create(life{TimeoutSeconds: 10, RetentionSeconds: 3600})
		check(h.Pause(h.ctx, box, false))
		h.wantError("a second pause", h.Pause(h.ctx, box, false), ErrPaused)
		h.wantError("traffic", h.touch(box), ErrNotRunning)
		h.wantError("a timeout", h.SetTimeout(h.ctx, box, time.Hour), ErrPaused)
		h.want("at first", h.state(box), "paused, cold")
		wait(50 * time.Minute)
		h.vmm.SetStreams(func(_ context.Context, _ *vmtest.Machine, r *guest.Request, s *guest.Stream) error {
			if r.Activity == nil {
				return vmtest.ErrDefault
			}
			return s.Send(guest.KindReply, guest.Activity{Detached: 1})
		})
		check(h.Sprites.Use(h.ctx, box.Ref(), "native", func(sprite.Computer) error { return nil }))
		h.want("after a request to its sprite", h.state(box), "paused, awake")
		wait(50 * time.Minute)
		h.want("within the retention from that use", h.state(box), "paused, cold")

		h.vmm.Refuse(io.ErrClosedPipe)
		h.wantError("a resume that cannot start", h.connect(box, time.Second), sprite.ErrUnavailable)
		h.vmm.Refuse(nil)
		wait(time.Minute)
		_, _, err := h.Connect(h.ctx, box, Resumption{Timeout: time.Hour, Shape: vm.Shape{CPUs: 2}})
		h.wantError("a new shape with the old memory", err, sprite.ErrInvalid)
		check(h.connect(box, time.Hour))
		check(h.Pause(h.ctx, box, true))
		wait(time.Second)
		h.want("with only its disk", h.state(box), "paused, off")
		resumed, _, err := h.Connect(h.ctx, box, Resumption{Timeout: time.Hour, Shape: vm.Shape{CPUs: 2}})
		check(err)
		h.want("its shape", resumed.Shape, vm.Shape{CPUs: 2, MemoryMB: 512})
	})
}

func TestTrafficResumesOnlyWhatAllowsIt(t *testing.T) {
	withHost(t, func(h *host) {
		box := h.create(life{TimeoutSeconds: 3, AutoPause: true, AutoResume: true})
		wait(time.Hour)
		check(h.touch(box))
		h.want("its new life", time.Until(must(h.Find(h.ctx, box.ID)).EndAt), DefaultTimeout)
		check(h.Pause(h.ctx, box, true))
		h.wantError("traffic, with only its disk", h.touch(box), ErrNotRunning)
	})
}

func TestASlowStartIsNotCountedAndAFailedOneLeavesNothing(t *testing.T) {
	withHost(t, func(h *host) {
		h.store.Inject(func(storetest.Op, string) storetest.Fault {
			time.Sleep(time.Second)
			return storetest.None
		})
		box := h.create(life{TimeoutSeconds: 6})
		h.store.Inject(nil)
		h.want("at once", h.state(box), "running, awake")
		wait(7 * time.Second)
		h.want("after its time", h.state(box), "gone, deleted")

		ctx, giveUp := context.WithCancel(h.ctx)
		h.store.Inject(func(_ storetest.Op, key string) storetest.Fault {
			if strings.HasPrefix(key, "sandboxes/") {
				giveUp()
			}
			return storetest.None
		})
		_, err := h.Create(ctx, admin, h.base, sprite.Settings{Sandbox: &catalog.Sandbox{Lifecycle: life{TimeoutSeconds: 600, AutoPause: true}}})
		h.wantError("a create whose caller left", err, context.Canceled)
		h.want("what is left", h.keys("sandboxes/")+h.keys("orgs/default/settings/"), 0)
	})
}

func TestAPauseCutsOffARequestToTheSprite(t *testing.T) {
	withHost(t, func(h *host) {
		box := h.create(life{TimeoutSeconds: 10, AutoPause: true})
		go func() {
			_ = h.Sprites.Use(h.ctx, box.Ref(), "console", func(c sprite.Computer) error {
				<-c.Agent.Done()
				return nil
			})
		}()
		wait(24 * time.Second)
		h.want("while it waits", h.state(box), "paused, awake")
		wait(10 * time.Second)
		h.want("afterwards", h.state(box), "paused, cold")
	})
}

func TestAKeepThatIsBeingWrittenBeatsTheDeadline(t *testing.T) {
	withHost(t, func(h *host) {
		box := h.create(life{TimeoutSeconds: 10})
		wait(9 * time.Second)
		h.store.Inject(storetest.Always(storetest.Stall, "orgs/default/settings/", storetest.Put))
		time.AfterFunc(5*time.Second, func() { h.store.Inject(nil) })
		must(h.Sprites.Update(h.ctx, box.Ref(), sprite.Keep))
		wait(time.Hour)
		h.want("afterwards", h.state(box), "running, cold")
	})
}
