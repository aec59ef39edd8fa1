package sprite

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/hob/hob/internal/catalog"
)

func TestOnlyTheLatestDisposableVolumesAreKept(t *testing.T) {
	withVolumes(t, func(t *testing.T, h *volumeHost) {
		makeAndRemove := func(ctx context.Context, name string, disposable bool) {
			made := must(h.volumes.Create(ctx, ref(name), VolumeOptions{SizeGB: 1, Disposable: disposable}))
			check(h.volumes.RemoveByID(ctx, catalog.DefaultOrg, made.Head.ID))
			time.Sleep(time.Second)
		}
		ci := withPrefix(t.Context(), "ci-")
		must(h.volumes.Create(ci, ref("ci-live"), VolumeOptions{SizeGB: 1, Disposable: true}))
		makeAndRemove(t.Context(), "another", true)
		makeAndRemove(ci, "ci-native", false)
		want := []string{"another", "ci-native"}
		for i := range maxDisposed + 2 {
			name := fmt.Sprint("ci-", i)
			if makeAndRemove(ci, name, true); i >= 2 {
				want = append(want, name)
			}
		}
		var kept []string
		for _, info := range must(h.volumes.List(t.Context(), catalog.DefaultOrg, "", true)) {
			kept = append(kept, info.Volume.Name)
		}
		if slices.Sort(want); !slices.Equal(kept, want) {
			t.Errorf("these are kept: %v", kept)
		}
		must(h.volumes.Get(ci, ref("ci-live")))
	})
}
