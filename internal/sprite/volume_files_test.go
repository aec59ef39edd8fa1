package sprite

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/hob/hob/internal/catalog"
	"github.com/hob/hob/internal/guest"
	"github.com/hob/hob/internal/store/storetest"
)

func (h *volumeHost) touchFromOutside(id string, use volumeUse, mayWake bool) (count int, err error) {
	err = h.volumes.UseFiles(h.t.Context(), catalog.DefaultOrg, id, FileUse{
		Changes: use == countUp,
		Through: func(ctx context.Context, writer Ref, use func(context.Context, Computer) error) error {
			if !mayWake {
				return ErrLeftAsleep
			}
			return h.Use(ctx, writer, "volume", func(c Computer) error { return use(ctx, c) })
		},
		Do: func(ctx context.Context, files guest.Files) error {
			if use == countUp {
				return files.Chmod(ctx, guest.Chmod{})
			}
			return files.Delete(ctx, guest.Delete{})
		},
	})
	if guest.HasCode(err, "count") {
		return strconv.Atoi(err.Error())
	}
	return 0, err
}

func TestClerksAreFewAndBrief(t *testing.T) {
	withVolumes(t, func(t *testing.T, h *volumeHost) {
		before := len(h.vmm.Live())
		for i := range maxClerks + 2 {
			id := h.newVolume(fmt.Sprint("v", i)).Head.ID
			must(h.touchFromOutside(id, countUp, true))
			if count, machines := must(h.touchFromOutside(id, countUp, true)), len(h.vmm.Live())-before; count != 2 || machines != min(i+1, maxClerks) {
				t.Fatalf("volume %d counts %d, with %d machines", i, count, machines)
			}
		}
		time.Sleep(2 * clerkIdle)
		for _, info := range must(h.volumes.List(t.Context(), catalog.DefaultOrg, "", false)) {
			if info.Head.Owner != "" || info.Head.Disk != info.Volume.CleanRoot || len(h.vmm.Live()) != before {
				t.Errorf("an idle clerk has not left %s clean and free: %+v", info.Volume.Name, info.Head)
			}
		}
	})
}

func TestAClerkGivesWayAtOnce(t *testing.T) {
	withVolumes(t, func(t *testing.T, h *volumeHost) {
		id := h.newVolume("data").Head.ID
		must(h.create("writer"))
		must(h.touchFromOutside(id, countUp, true))
		began := time.Now()
		if check(h.attach("writer", "data", false)); time.Since(began) >= clerkNotice {
			t.Errorf("the attach waited %v of pretend time", time.Since(began))
		}
		must(h.touchFromOutside(id, countUp, true))
		h.wantCount("writer", "data", countUp, 3)
		if _, err := h.touchFromOutside(id, countUp, false); !errors.Is(err, ErrConflict) {
			t.Errorf("a change that went around the writer: %v", err)
		}
		if count := must(h.touchFromOutside(id, look, false)); count != 3 {
			t.Errorf("the copy counts %d", count)
		}
	})
}

func TestAVacatedVolumeIsFreeForAnotherHost(t *testing.T) {
	for _, rested := range []time.Duration{0, clerkIdle + time.Second/2} { // the second finds the clerk gone, and its writes on their way
		withVolumes(t, func(t *testing.T, h *volumeHost) {
			id := h.newVolume("data").Head.ID
			must(h.touchFromOutside(id, countUp, true))
			h.store.Inject(func(op storetest.Op, _ string) storetest.Fault {
				if op == storetest.Put {
					time.Sleep(time.Second)
				}
				return storetest.None
			})
			time.Sleep(rested)
			if h.volumes.Vacate(t.Context(), id); h.owner(id) != "" {
				t.Errorf("after %v, the volume is still %s's", rested, h.owner(id))
			}
			h.store.Inject(nil)
		})
	}
}
