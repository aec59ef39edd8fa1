package disk_test

import (
	"testing"
	"time"

	"github.com/hob/hob/internal/disk"
)

func TestTheBacklogFollowsWritesUntilTheStoreHasThem(t *testing.T) {
	inBubble(t, func(r *rig) {
		want := func(when string, want disk.Backlog) {
			r.Helper()
			got, err := r.engine.Backlog()
			if got.Bytes = min(got.Bytes, 1); err != nil || got != want {
				r.Errorf("%s: %+v, %v; want %+v", when, got, err, want)
			}
		}
		v := r.open()
		r.write(v, 0, []byte("only here"))
		want("of a disk that is nobody's yet", disk.Backlog{})
		r.must(v.Close())
		want("once it is closed", disk.Backlog{Stranded: 1})

		v = r.openPublishing()
		r.must(v.Sync(r.Context()))
		want("once the store has it", disk.Backlog{})
		r.write(v, 0, []byte("more"))
		time.Sleep(time.Millisecond)
		want("after another write", disk.Backlog{Bytes: 1, Age: time.Millisecond})
	})
}
