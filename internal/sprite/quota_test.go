package sprite

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hob/hob/internal/catalog"
	"github.com/hob/hob/internal/disk/nbd"
	"github.com/hob/hob/internal/guest"
	"github.com/hob/hob/internal/quota"
	"github.com/hob/hob/internal/store/storetest"
	"github.com/hob/hob/internal/vm/vmtest"
)

// setQuota must come before the host has a sprite.
func (h *host) setQuota(sprites int, bytes int64) {
	if h.opts.Quotas == nil {
		quotas := must(quota.Open(h.t.Context(), quota.Options{Catalog: h.opts.Catalog, Disks: h.opts.Disks, Log: quiet}))
		h.t.Cleanup(func() { _ = quotas.Close() })
		h.opts.Quotas = quotas
	}
	check(h.opts.Quotas.Set(h.t.Context(), catalog.DefaultOrg, &sprites, &bytes))
	must(h.opts.Quotas.Standing(h.t.Context(), catalog.DefaultOrg))
}

func (h *host) wantOverQuota(what string, err error, of quota.Kind) {
	h.t.Helper()
	if over, ok := errors.AsType[*QuotaError](err); !ok || over.Of != of || !errors.Is(err, ErrForbidden) {
		h.t.Errorf("%s: got %v, want a refusal by the quota", what, err)
	}
}

func TestEveryWayOfMakingASpriteCountsAgainstTheQuota(t *testing.T) {
	withHost(t, func(t *testing.T, h *host) {
		ctx := t.Context()
		h.setQuota(2, 0)
		ways := h.waysToMake()
		must(h.Fork(ctx, ref("web"), []string{"kept"}, ForkOptions{DiskOnly: true}))
		check(h.Delete(ctx, ref("kept"), false))
		for first, makeOne := range ways {
			h.wantFailure(first, makeOne(ctx, "one"), nil)
			for _, second := range []string{"create", "fork", "import"} {
				h.wantOverQuota(second+" after "+first, ways[second](ctx, "two"), quota.Sprites)
			}
			_, err := h.Undelete(ctx, ref("kept"), "", "")
			h.wantOverQuota("undelete after "+first, err, quota.Sprites)
			h.wantOverQuota("a build after "+first, h.InWorkshop(ctx, WorkshopOptions{Org: catalog.DefaultOrg}, nil), quota.Sprites)
			check(h.Delete(ctx, ref("one"), false))
		}
		made, err := h.Fork(ctx, ref("web"), []string{"one", "two"}, ForkOptions{})
		if want := "quota of 2 sprites and has 1, so there is no room for 2 more"; len(made) > 0 || !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("two forks with room for one: %d were made, and %v", len(made), err)
		}
	})
}

// repliesToSpare is how many replies in a row one write can lose. After that the store counts as away.
const repliesToSpare = 3

func TestACreateWhoseCountGetsNoReplyFailsAndKeepsNoPlace(t *testing.T) {
	withHost(t, func(t *testing.T, h *host) {
		h.setQuota(2, 0)
		lose := func(replies int) {
			h.store.Inject(storetest.Times(replies, storetest.Always(storetest.LoseReply, "documents/default/places", storetest.Put)))
		}
		lose(repliesToSpare)
		must(h.create("one"))
		lose(repliesToSpare + 1)
		if _, err := h.create("lost"); !errors.Is(err, ErrUnavailable) || !strings.Contains(err.Error(), "cannot be counted") {
			t.Errorf("with no reply at all: %v", err)
		}
		must(h.create("two"))
		_, err := h.create("three")
		h.wantOverQuota("a third", err, quota.Sprites)
	})
}

func TestRacingCreatesAndDeletesNeverPassTheQuota(t *testing.T) {
	const limit = 5
	for seed := range uint64(8) {
		withHost(t, func(t *testing.T, a *host) {
			ctx, hosts := t.Context(), []*host{a, newHost(t, "b", a.objects, a.master), newHost(t, "c", a.objects, a.master)}
			for _, h := range hosts {
				h.setQuota(limit, 0)
			}
			time.Sleep(time.Minute) // these are no fleet, so they poll
			must(a.create("web"))
			from := ForkOptions{Checkpoint: a.checkpoint("web")}
			var mu sync.Mutex
			random := rand.New(rand.NewPCG(seed, 0))
			draw := func(n int) int {
				mu.Lock()
				defer mu.Unlock()
				return random.IntN(n)
			}
			for _, h := range hosts {
				var lostInARow atomic.Int64 // a host changes its places one request at a time
				h.store.Inject(func(op storetest.Op, key string) storetest.Fault {
					if time.Sleep(time.Duration(draw(5)) * time.Millisecond); op != storetest.Put || !strings.Contains(key, "/places") {
						return storetest.None
					} else if draw(4) == 0 && lostInARow.Add(1) <= repliesToSpare {
						return storetest.LoseReply
					}
					lostInARow.Store(0)
					return storetest.None
				})
			}
			// Those that were made, and whose delete has not begun, all exist at once.
			var living, refusals atomic.Int64
			fork := func(h *host, name string) bool {
				_, err := h.Fork(ctx, ref("web"), []string{name}, from)
				if err != nil {
					a.wantOverQuota(fmt.Sprint("seed ", seed), err, quota.Sprites)
					refusals.Add(1)
				} else if count := 1 + living.Add(1); count > limit {
					t.Errorf("seed %d: there are %d sprites", seed, count)
				}
				return err == nil
			}
			var racers sync.WaitGroup
			for racer := range 9 {
				racers.Go(func() {
					for round := range 5 {
						name := fmt.Sprint("s-", racer, "-", round)
						made := fork(hosts[draw(3)], name)
						if time.Sleep(time.Duration(draw(300)) * time.Millisecond); made {
							living.Add(-1)
							check(hosts[draw(3)].Delete(ctx, ref(name), draw(2) == 0))
						}
					}
				})
			}
			racers.Wait()
			raced := refusals.Load()
			for racer := range 9 {
				racers.Go(func() { fork(hosts[racer%3], fmt.Sprint("last-", racer)) })
			}
			racers.Wait()
			if count := must(a.opts.Catalog.Count(ctx, catalog.DefaultOrg)); count != limit || raced == 0 {
				t.Errorf("seed %d: a last race left %d sprites, and the first had %d refusals", seed, count, raced)
			}
			for _, h := range hosts {
				h.store.Inject(nil)
			}
		})
	}
}

func TestAFullOrganizationAddsNothingAndLosesNothing(t *testing.T) {
	withVolumes(t, func(t *testing.T, h *volumeHost) {
		const mib = 1 << 20
		ctx := t.Context()
		h.setQuota(0, 4*mib)
		must(h.create("web"))
		must(h.Update(ctx, ref("web"), func(s *Settings) { s.DiskGB = 1 }))
		must(h.Restart(ctx, ref("web")))
		h.newVolume("old")
		check(h.volumes.Remove(ctx, ref("old"), false))
		root, data := h.machine("web").Spec.Root, bytes.Repeat([]byte{7}, mib)
		check(root.Write(ctx, bytes.Repeat(data, 3), mib))
		var file bytes.Buffer
		check(h.Export(ctx, ref("web"), false, func(string) io.Writer { return &file }))
		must(h.opts.Quotas.Standing(ctx, catalog.DefaultOrg))
		_, err := h.Import(ctx, ref("copy"), &file, func(string) error { return nil })
		h.wantOverQuota("an import that is larger than the room", err, quota.Storage)

		var written atomic.Int64
		go func() {
			for written.Load() < 100 && root.Write(ctx, data, (4+written.Load())*mib) == nil {
				written.Add(1)
			}
		}()
		time.Sleep(22 * time.Second)
		if got := h.info("web").Problem; written.Load() > quota.Grace/mib+8 || !strings.Contains(got, "storage quota of 4.0 MiB") {
			t.Errorf("it has written %d MiB, and its problem is %q", written.Load(), got)
		}
		for what, try := range map[string]func() (any, error){
			"create":            func() (any, error) { return h.create("two") },
			"fork":              func() (any, error) { return h.Fork(ctx, ref("web"), []string{"two"}, ForkOptions{}) },
			"checkpoint":        func() (any, error) { return h.Checkpoint(ctx, ref("web"), CheckpointOptions{}) },
			"volume":            func() (any, error) { return h.volumes.Create(ctx, ref("data"), VolumeOptions{}) },
			"undelete a volume": func() (any, error) { return h.volumes.Undelete(ctx, ref("old"), "", "") },
		} {
			_, err := try()
			h.wantOverQuota(what, err, quota.Storage)
		}
		read := make([]byte, mib)
		if check(root.Read(ctx, read, 50*mib)); !bytes.Equal(read, data) {
			t.Error("it cannot read what it wrote")
		}
		check(h.Export(ctx, ref("web"), false, func(string) io.Writer { return io.Discard }))

		h.setQuota(0, 1<<30)
		if time.Sleep(10 * time.Second); written.Load() != 100 {
			t.Errorf("with room again, it has written %d MiB", written.Load())
		}
		h.setQuota(0, 90*mib)
		check(h.Delete(ctx, ref("web"), false))
		must(h.create("two"))
	})
}

// hog writes a byte to one new chunk after another, and frees it again unless it keeps, so as to spend a ration cheaply.
type hog struct {
	chunks atomic.Int64
	keeps  atomic.Bool
}

const (
	hogChunk  = 64 << 10
	hogMemory = 512 << 20 // that of the host's default shape
)

func (g *hog) write(ctx context.Context, to nbd.Device, bytes int64) (err error) {
	for ; bytes > 0 && err == nil; bytes -= hogChunk {
		offset := g.chunks.Add(1) * hogChunk
		if err = to.Write(ctx, []byte{1}, offset); err == nil && !g.keeps.Load() {
			err = to.Zero(ctx, offset, hogChunk)
		}
	}
	return err
}

// withHog has the sprite web, which has spent its ration. Its guest has dirty bytes to write at each call that picks.
func withHog(t *testing.T, test func(t *testing.T, h *volumeHost, g *hog, dirty func(bytes int64, picks func(*guest.Request) bool))) {
	withVolumes(t, func(t *testing.T, h *volumeHost) {
		ctx, g := t.Context(), new(hog)
		h.setQuota(0, 1<<30)
		must(h.create("web"))
		must(h.Update(ctx, ref("web"), func(s *Settings) { s.DiskGB = 4 }))
		must(h.Restart(ctx, ref("web")))
		root := h.machine("web").Spec.Root
		check(root.Write(ctx, bytes.Repeat([]byte{1}, quota.MinBytes), 3<<30))
		must(h.Checkpoint(ctx, ref("web"), CheckpointOptions{}))
		h.setQuota(0, quota.MinBytes)
		check(g.write(ctx, root, quota.Grace+quota.Reserve))
		test(t, h, g, func(bytes int64, picks func(*guest.Request) bool) {
			h.vmm.SetAgent(func(ctx context.Context, m *vmtest.Machine, r *guest.Request) error {
				if picks(r) {
					_ = g.write(ctx, m.Spec.Root, bytes)
				}
				return vmtest.ErrDefault
			})
		})
	})
}

func isSync(r *guest.Request) bool { return r.Sync != nil }

func TestAGuestThatNeverStopsWritingCannotHoldUpASleepOrADrain(t *testing.T) {
	withHog(t, func(t *testing.T, h *volumeHost, _ *hog, dirty func(int64, func(*guest.Request) bool)) {
		dirty(2*hogMemory, isSync)
		if err := h.Sleep(t.Context(), ref("web"), SleepOptions{}); err != nil {
			t.Fatalf("a sleep: %v", err)
		}
		check(h.Use(t.Context(), ref("web"), "test", func(Computer) error { return nil }))
		h.SetDraining(true)
		if _, err := h.HandOver(t.Context(), ref("web"), time.Now()); err != nil {
			t.Errorf("a hand-over: %v", err)
		}
	})
}

func TestRestartsOnADrainingHostRenewNoRation(t *testing.T) {
	withHog(t, func(t *testing.T, h *volumeHost, g *hog, dirty func(int64, func(*guest.Request) bool)) {
		dirty(hogMemory, func(r *guest.Request) bool { return r.Shutdown != nil })
		h.SetDraining(true)
		before := g.chunks.Load()
		must(h.Restart(t.Context(), ref("web")))
		must(h.Restart(t.Context(), ref("web")))
		if got := (g.chunks.Load() - before) * hogChunk; got < hogMemory || got > hogMemory+2*quota.Trickle*int64(guestLimit/time.Second) {
			t.Errorf("it wrote %d MiB", got>>20)
		}
	})
}

func TestAHeldSpriteTakesItsUnsyncedWritesToTheTrash(t *testing.T) {
	withHog(t, func(t *testing.T, h *volumeHost, g *hog, dirty func(int64, func(*guest.Request) bool)) {
		const unsynced = 16 << 20
		dirty(unsynced, isSync)
		g.keeps.Store(true)
		id, want := h.info("web").ID, int64(quota.MinBytes+unsynced)
		check(h.Delete(t.Context(), ref("web"), false))
		if got := must(h.opts.Catalog.Head(t.Context(), id)).UsedBytes; got < want {
			t.Errorf("the trash has %d bytes of %d", got, want)
		}
	})
}

func TestAFullQuotaKeepsNoClerkFromLeaving(t *testing.T) {
	withVolumes(t, func(t *testing.T, h *volumeHost) {
		h.setQuota(0, quota.MinBytes)
		id, before := h.newVolume("data").Head.ID, len(h.vmm.Live())
		h.vmm.SetAgent(func(ctx context.Context, m *vmtest.Machine, r *guest.Request) error {
			if r.UnmountVolume != nil {
				_ = new(hog).write(ctx, m.Spare(0), 2*quota.Grace)
			}
			return vmtest.ErrDefault
		})
		must(h.touchFromOutside(id, countUp, true))
		if time.Sleep(2 * clerkIdle); len(h.vmm.Live()) != before {
			t.Error("the clerk is still there")
		}
	})
}
