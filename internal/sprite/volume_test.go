package sprite

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/hob/hob/internal/catalog"
	"github.com/hob/hob/internal/store"
	"github.com/hob/hob/internal/store/storetest"
)

func wantRefusal(t *testing.T, err, kind error, text string) {
	t.Helper()
	if !errors.Is(err, kind) || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v, want %q (%v)", err, text, kind)
	}
}

func wantText(t *testing.T, got, want string) {
	t.Helper()
	if !strings.Contains(got, want) || want == "" && got != "" {
		t.Errorf("got %q, want %q", got, want)
	}
}

// withWriter has the sprite "one" count the volume "data" up to 1.
func withWriter(t *testing.T, test func(t *testing.T, h *volumeHost)) {
	withVolumes(t, func(t *testing.T, h *volumeHost) {
		h.newVolume("data")
		must(h.create("one"))
		check(h.attach("one", "data", false))
		h.wantCount("one", "data", countUp, 1)
		test(t, h)
	})
}

func TestAVolumeHasOneWriterOrManyReaders(t *testing.T) {
	withWriter(t, func(t *testing.T, h *volumeHost) {
		must(h.create("two"))
		check(h.Sleep(t.Context(), ref("one"), SleepOptions{Cold: true}))
		wantRefusal(t, h.attach("two", "data", false), ErrConflict, "attached to sprite one (writable)")
		wantRefusal(t, h.attach("two", "data", true), ErrConflict, "one writer or many readers")
		wantRefusal(t, h.volumes.Remove(t.Context(), ref("data"), true), ErrConflict, "detach it first")
		check(h.attach("one", "data", false))
		wantRefusal(t, h.attach("one", "data", true), ErrConflict, "at /mnt/data (writable) already")

		check(h.detach("one", "data", false))
		for _, name := range []string{"one", "two"} {
			check(h.attach(name, "data", true))
			h.wantCount(name, "data", look, 1)
			wantText(t, h.info(name).Problem, "")
		}
		check(h.detach("one", "data", false))
		wantRefusal(t, h.attach("one", "data", false), ErrConflict, "sprite two (read-only)")
	})
}

func TestAColdSpriteStaysColdUnlessItsMemoryHasTheVolume(t *testing.T) {
	withWriter(t, func(t *testing.T, h *volumeHost) {
		h.newVolume("more")
		h.wantCount("one", "data", holdOpen, 1)
		check(h.Sleep(t.Context(), ref("one"), SleepOptions{Cold: true}))
		check(h.attach("one", "more", false))
		check(h.detach("one", "more", false))
		check(h.attach("one", "more", false))
		if info := h.info("one"); info.Running || len(info.Volumes) != 2 {
			t.Errorf("running is %v, with %v", info.Running, info.Volumes)
		}
		other := h.neighbour("b")
		wantRefusal(t, other.detach("one", "data", false), ErrConflict, "is busy") // so its processes woke
		other.wantCount("one", "more", countUp, 1)
		wantRefusal(t, h.detach("one", "more", false), ErrUnavailable, "in use on host b")
		check(other.detach("one", "data", true))
		wantText(t, other.info("one").Problem, "rebooted to take volume data")
		other.wantCount("one", "more", countUp, 2)
	})
}

func TestARestoreRollsNoVolumeBack(t *testing.T) {
	withWriter(t, func(t *testing.T, h *volumeHost) {
		h.wantCount("one", "data", holdOpen, 1)
		var warning string
		taken := must(h.Checkpoint(t.Context(), ref("one"), CheckpointOptions{Memory: true, Warn: func(w string) { warning = w }}))
		wantText(t, warning, "holds no volume")
		must(h.Restore(t.Context(), ref("one"), taken.ID))
		wantRefusal(t, h.detach("one", "data", false), ErrConflict, "is busy")

		h.wantCount("one", "data", countUp, 2)
		must(h.Restore(t.Context(), ref("one"), taken.ID))
		h.wantCount("one", "data", look, 2)
		wantText(t, h.info("one").Problem, "volume data was written after the memory was saved")
	})
}

func TestForksShareOnlyWhatIsReadOnly(t *testing.T) {
	withWriter(t, func(t *testing.T, h *volumeHost) {
		ctx := t.Context()
		must(h.volumes.Create(ctx, ref("copy"), VolumeOptions{From: "data"}))
		check(h.attach("one", "copy", true))
		taken := must(h.Checkpoint(ctx, ref("one"), CheckpointOptions{Memory: true}))
		_, err := h.Fork(ctx, ref("one"), []string{"live"}, ForkOptions{})
		wantRefusal(t, err, ErrConflict, "volume data is writable")
		for i, opts := range []ForkOptions{{DiskOnly: true}, {Checkpoint: taken.ID}} {
			fork := must(h.Fork(ctx, ref("one"), []string{fmt.Sprint("fork", i)}, opts))[0]
			wantText(t, fork.Problem, "not given /mnt/data")
			h.wantCount(fork.Name, "copy", look, 1)
			check(h.Delete(ctx, ref(fork.Name), true))
		}

		check(h.detach("one", "data", false))
		h.wantCount("one", "copy", holdOpen, 1)
		_, err = h.Fork(withPrefix(ctx, "one"), ref("one"), []string{"one-b"}, ForkOptions{})
		wantRefusal(t, err, ErrConflict, "beyond this token's prefix")
		wantText(t, must(h.Fork(ctx, ref("one"), []string{"live"}, ForkOptions{}))[0].Problem, "")
		wantRefusal(t, h.detach("live", "copy", false), ErrConflict, "is busy")
		if users := must(h.volumes.Get(ctx, ref("copy"))).Volume.Users; len(users) != 2 {
			t.Errorf("its users are %v", users)
		}
	})
}

func TestAVolumeOutlivesItsSpriteAndItsOwnRemoval(t *testing.T) {
	withWriter(t, func(t *testing.T, h *volumeHost) {
		ctx := t.Context()
		check(h.Delete(ctx, ref("one"), false))
		check(h.volumes.Remove(ctx, ref("data"), false))
		h.newVolume("data")
		h.collectTwice()
		_, err := h.volumes.Undelete(ctx, ref("data"), "", "")
		wantRefusal(t, err, ErrNameTaken, "--as")
		must(h.volumes.Undelete(ctx, ref("data"), "", "old"))
		wantText(t, must(h.Undelete(ctx, ref("one"), "", "")).Problem, "not attached again: data at /mnt/data")
		h.collectTwice()
		check(h.attach("one", "old", true))
		h.wantCount("one", "old", look, 1)

		h.opts.KeepDeleted = time.Minute
		check(h.volumes.Remove(ctx, ref("data"), false))
		settle()
		h.collectTwice()
		_, err = h.volumes.Undelete(ctx, ref("data"), "", "")
		wantRefusal(t, err, ErrNotFound, "no removed volume")

		check(h.objects.Delete(ctx, "documents/default/volumes"))
		h.collectTwice()
		if listed := must(h.volumes.List(ctx, catalog.DefaultOrg, "", false)); len(listed) != 1 || listed[0].Volume.Name != "old" {
			t.Errorf("after the names were lost, a collection found %v", listed)
		}
	})
}

func TestAKilledServerUploadsItsVolumes(t *testing.T) {
	withWriter(t, func(t *testing.T, h *volumeHost) {
		h.kill()
		h.start()
		settle()
		other := h.neighbour("b")
		other.wantCount("one", "data", look, 1)
		wantText(t, other.info("one").Problem, "")
	})
}

func TestAVolumeIsTakenFromADeadHostWhoseWritesBecomeARecovery(t *testing.T) {
	withWriter(t, func(t *testing.T, h *volumeHost) {
		settle()
		h.wantCount("one", "data", countUp, 2)
		h.kill()
		other := h.neighbour("b")
		other.wantCount("one", "data", look, 1)
		wantText(t, other.info("one").Problem, "volume data: it was taken over from a")

		h.start()
		settle()
		other.collectTwice()
		found := must(other.volumes.Get(t.Context(), ref("data"))).Recoveries
		if len(found) != 1 {
			t.Fatalf("its recoveries are %v", found)
		}
		must(other.volumes.Create(t.Context(), ref("rescued"), VolumeOptions{From: "data", Recovery: found[0].ID}))
		check(other.attach("one", "rescued", true))
		other.wantCount("one", "rescued", look, 2)
	})
}

func TestAStalledVolumeIsTheSpritesProblem(t *testing.T) {
	withWriter(t, func(t *testing.T, h *volumeHost) {
		h.store.Inject(storetest.Always(storetest.Fail, "disks/volume-"))
		h.wantCount("one", "data", countUp, 2)
		time.Sleep(20 * time.Second)
		wantText(t, h.info("one").Problem, "volume data: the disk cannot")
		wantText(t, must(h.volumes.Get(t.Context(), ref("data"))).Problem, "keeps trying")
		h.store.Inject(nil)
		check(h.Sleep(t.Context(), ref("one"), SleepOptions{Cold: true}))
		wantText(t, h.info("one").Problem, "")
		h.neighbour("b").wantCount("one", "data", look, 2)
	})
}

func TestADamagedVolumeIsNoDeadEnd(t *testing.T) {
	withWriter(t, func(t *testing.T, h *volumeHost) {
		ctx := t.Context()
		check(h.Sleep(ctx, ref("one"), SleepOptions{Cold: true}))
		key := "heads/" + h.info("one").Volumes[0].ID
		must(h.objects.Put(ctx, key, []byte("not a record, though long enough to be taken for one"), store.Condition{}))
		_, err := h.read("one")
		wantRefusal(t, err, ErrUnavailable, "hob volume detach data --force")
		wantText(t, must(h.volumes.Get(ctx, ref("data"))).Problem, key)
		check(h.detach("one", "data", true))
		h.wantNote("one", "")
		wantRefusal(t, h.volumes.Remove(ctx, ref("data"), false), ErrConflict, "--purge")
		check(h.volumes.Remove(ctx, ref("data"), true))
		h.newVolume("data")
		h.collectTwice()
	})
}

func TestAWarmSpriteWithNoPlaceToRunIsRefusedAVolume(t *testing.T) {
	withWriter(t, func(t *testing.T, h *volumeHost) {
		check(h.Sleep(t.Context(), ref("one"), SleepOptions{}))
		for _, name := range []string{"two", "three"} {
			must(h.create(name))
			defer h.find(ref(name)).beginUse("test")()
		}
		err := h.attach("one", h.newVolume("more").Volume.Name, false)
		if _, full := errors.AsType[*CapacityError](err); !full || len(h.info("one").Volumes) != 1 {
			t.Errorf("got %v, and it has %v", err, h.info("one").Volumes)
		}
	})
}

func TestBadAttachmentsChangeNothing(t *testing.T) {
	withWriter(t, func(t *testing.T, h *volumeHost) {
		h.newVolume("more")
		for path, want := range map[string]error{
			"data": ErrInvalid, "/": ErrInvalid, "/x/..": ErrInvalid, "/proc/sys": ErrInvalid, "/var": ErrInvalid, "/.sprite/bin": ErrInvalid,
			"/a\nb": ErrInvalid, "/\xff": ErrInvalid, "/" + strings.Repeat("a", 255): ErrInvalid,
			"/mnt": ErrConflict, "/mnt/data/": ErrConflict, "/mnt/data/sub": ErrConflict, "/a-file": ErrConflict,
		} {
			_, err := h.volumes.Attach(t.Context(), ref("one"), "more", path, false)
			if wantRefusal(t, err, want, ""); len(h.info("one").Volumes) != 1 || len(must(h.volumes.Get(t.Context(), ref("more"))).Volume.Users) > 0 {
				t.Fatalf("%q left an attachment", path)
			}
		}
		for i := range MaxMounts - 1 {
			check(h.attach("one", h.newVolume(fmt.Sprint("v", i)).Volume.Name, i%2 == 0))
		}
		wantRefusal(t, h.attach("one", "more", false), ErrConflict, "which is the limit")
		wantText(t, h.info("one").Problem, "")
	})
}
