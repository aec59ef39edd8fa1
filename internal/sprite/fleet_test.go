package sprite

import (
	"slices"
	"testing"
	"time"
)

func TestAChangeThroughAnotherNodeReachesTheOwner(t *testing.T) {
	withHost(t, func(t *testing.T, a *host) {
		id := must(a.create("one")).ID
		b := newHost(t, "b", a.objects, a.master)
		for _, named := range []string{id, ""} {
			time.Sleep(time.Millisecond)
			labels := []string{"x" + named}
			must(b.Update(t.Context(), ref("one"), func(s *Settings) { s.Labels = labels }))
			a.HeedSettings(t.Context(), "", named)
			if got := a.find(ref("one")).currentSettings().Labels; !slices.Equal(got, labels) {
				t.Errorf("after a notice of %q: %v", named, got)
			}
		}
	})
}

func TestAReservationKeepsTheMarkToResume(t *testing.T) {
	withHost(t, func(t *testing.T, h *host) {
		one := Resident{ref("one"), must(h.create("one")).ID}
		must(h.handOver("one"))
		must(h.Reserve(t.Context(), one.Ref, false))()
		h.wantStranded(one)
	})
}
