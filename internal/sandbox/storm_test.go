package sandbox

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/hob/hob/internal/sprite"
	"github.com/hob/hob/internal/store/storetest"
)

// storm is one sandbox, and what its users have been promised.
type storm struct {
	*host
	box Sandbox

	mu       sync.Mutex
	safeTill time.Time // no deadline can be earlier
	paused   bool
	kept     bool
	kills    int // that were asked for
	killed   bool
	connects int // under way
}

func TestRacesKeepEveryPromise(t *testing.T) {
	endings := map[string]int{}
	for seed := range uint64(60) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			withHost(t, func(h *host) {
				s := &storm{host: h, safeTill: time.Now().Add(4 * time.Second)}
				s.box = h.create(life{TimeoutSeconds: 4, AutoPause: seed%3 > 0, AutoResume: seed%3 > 1})
				h.store.Inject(func(storetest.Op, string) storetest.Fault {
					time.Sleep(time.Duration(1+seed%5*10) * time.Millisecond)
					return storetest.None
				})
				var users sync.WaitGroup
				for user := range uint64(4) {
					users.Go(func() {
						random := rand.New(rand.NewPCG(seed, user))
						for range 10 {
							time.Sleep(time.Duration(random.IntN(2500)) * time.Millisecond)
							s.act(random)
						}
					})
				}
				users.Wait()
				wait(10 * time.Minute)
				endings[s.checkEnding()]++
			})
		})
	}
	if len(endings) < 4 {
		t.Errorf("the seeds do not reach every ending: %v", endings)
	}
}

func (s *storm) note(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
}

// act notes each effect as its call returns. That is their true order, because each takes the store some time.
func (s *storm) act(random *rand.Rand) {
	timeout, began := time.Duration(random.IntN(6))*time.Second, time.Now()
	var wasKilled bool
	s.note(func() { wasKilled = s.killed })
	var err error
	switch choice := random.IntN(100); {
	case choice < 20:
		if err = s.SetTimeout(s.ctx, s.box, timeout); err == nil {
			s.note(func() { s.safeTill = began.Add(timeout) })
		}
	case choice < 50:
		s.note(func() { s.connects++ })
		var box Sandbox
		box, _, err = s.Connect(s.ctx, s.box, Resumption{Timeout: timeout, Reboot: choice < 25})
		s.note(func() {
			if s.connects--; err == nil {
				s.paused, s.safeTill = false, box.EndAt
				s.want("a connect gives its time", box.Kept || !box.EndAt.Before(began.Add(timeout)), true)
			}
		})
	case choice < 65:
		if err = s.Pause(s.ctx, s.box, choice < 54); err == nil {
			s.note(func() { s.paused = true })
		}
	case choice < 66:
		s.note(func() { s.kills++ })
		if err = s.Kill(s.ctx, s.box); err == nil {
			s.note(func() { s.killed = true })
		}
	case choice < 68:
		if _, err = s.Sprites.Update(s.ctx, s.box.Ref(), sprite.Keep); err == nil {
			s.note(func() { s.kept = true })
		} else if errors.Is(err, sprite.ErrConflict) { // it came too late
			err = sprite.ErrNotFound
		}
	default:
		err = s.Use(s.ctx, s.box, "test", func(ctx context.Context, _ sprite.Computer) error { return s.visit(ctx, timeout) })
	}
	switch {
	case err == nil && wasKilled:
		s.t.Error("a request worked after a kill")
	case errors.Is(err, sprite.ErrNotFound):
		s.note(func() {
			s.want("it may be gone", s.kills > 0 || !s.isSpared() && !time.Now().Before(s.safeTill), true)
		})
	case err != nil && !errors.Is(err, ErrNotRunning):
		s.t.Errorf("a request failed: %v", err)
	}
}

func (s *storm) isSpared() bool {
	return s.kept || s.box.Lifecycle.AutoPause || s.paused && s.connects == 0
}

func (s *storm) visit(ctx context.Context, lasts time.Duration) error {
	select {
	case <-time.After(lasts):
		s.note(func() {
			s.want("traffic outlasts a pause or a kill", s.killed || s.paused && s.connects == 0 && !s.box.Lifecycle.AutoResume, false)
		})
		return nil
	case <-ctx.Done():
		s.wantError("why traffic was ended", context.Cause(ctx), ErrNotRunning)
		box, err := s.Find(s.ctx, s.box.ID)
		s.want("it runs when its traffic is ended", err == nil && box.IsRunning(), false)
		return ctx.Err()
	}
}

func (s *storm) checkEnding() string {
	state := s.state(s.box)
	switch {
	case s.killed || !s.isSpared():
		s.want("one that was killed or left alone", state, "gone, deleted")
		s.want("its entry", s.keys("sandboxes/"), 0)
		s.want("in the trash", s.keys("orgs/default/deleted/") == 1, s.kept)
	case state != "paused, cold" && state != "paused, off" && (!s.kept || state != "running, cold"):
		s.t.Errorf("one that was spared is %s", state)
	}
	s.want("machines", len(s.vmm.Live()), 0)
	s.want("desks", len(s.desks.open), 0)
	return state
}
