package vitals

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"
)

// pass takes a look at the end of each interval of a duration.
func pass(r *Recorder, d time.Duration) {
	for range d / Every {
		time.Sleep(Every)
		r.look()
	}
}

func TestRatesComeFromOneMachineAndLastAnHour(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		started, running := time.Now(), true
		r := New(func() []Reading {
			if !running {
				return nil
			}
			return []Reading{{ID: "a", CPU: time.Since(started) / 2, MemoryBytes: 7, UnsyncedFor: 3 * time.Second}}
		}, 1)
		pass(r, 2*time.Hour)
		started = time.Now() // a reboot
		pass(r, time.Minute)

		samples := r.Of("a", time.Time{})
		if len(samples) != 719 {
			t.Errorf("%d samples, want an hour's but for the reboot's", len(samples))
		}
		for _, s := range samples {
			if s.Cores != 0.5 || s.MemoryBytes != 7 || s.UnsyncedSeconds != 3 {
				t.Fatalf("%+v", s)
			}
		}
		if late := r.Of("a", time.Now().Add(-2*Every)); len(late) != 2 {
			t.Errorf("%d samples in the last two intervals", len(late))
		}
		running = false
		if pass(r, time.Hour); r.samples.Len() != 0 {
			t.Error("a sprite that has rested for an hour still takes memory")
		}
	})
}

func TestThoseThatRunOutlastACrowdThatHasRested(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		looks := 0
		r := New(func() []Reading {
			looks++
			return []Reading{{ID: "steady"}, {ID: fmt.Sprint(looks / 2)}}
		}, 2)
		pass(r, span)
		if kept, steady := r.samples.Len(), len(r.Of("steady", time.Time{})); kept != resting+2 || steady != 719 {
			t.Errorf("%d sprites are kept, and the steady one has %d samples", kept, steady)
		}
	})
}
