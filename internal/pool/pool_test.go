package pool

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hob/hob/internal/catalog"
	"github.com/hob/hob/internal/disk"
	"github.com/hob/hob/internal/disk/hostfs/hostfstest"
	"github.com/hob/hob/internal/guest"
	"github.com/hob/hob/internal/seal"
	"github.com/hob/hob/internal/store/storetest"
	"github.com/hob/hob/internal/vm"
	"github.com/hob/hob/internal/vm/vmtest"
)

const rootSize = 1 << 20

var small, large = vm.Shape{CPUs: 1, MemoryMB: 512}, vm.Shape{CPUs: 2, MemoryMB: 1024}

type fixture struct {
	*Pool
	vmm       *vmtest.VMM
	store     *storetest.Faulty
	templates string
}

func withPool(t *testing.T, size int, test func(t *testing.T, f fixture)) {
	synctest.Test(t, func(t *testing.T) {
		f := fixture{vmm: new(vmtest.VMM), store: storetest.NewFaulty(storetest.NewMemory()), templates: t.TempDir()}
		records := must(catalog.Open(t.Context(), catalog.Options{Store: f.store, Master: seal.GenerateMasterKey(), HostID: "a"}))
		defer records.Close()
		disks := must(disk.NewEngine(disk.Options{Store: f.store, Keys: records.Keys(), Dir: "/disks", FS: hostfstest.New()}))
		defer disks.Close()
		blank := must(os.Create(filepath.Join(t.TempDir(), "blank")))
		defer blank.Close()
		check(blank.Truncate(rootSize))
		image := catalog.Image{Root: string(must(disks.Import(t.Context(), "a", blank, nil)).Root)}

		f.Pool = New(Options{Booter: NewBooter(f.vmm, vm.Runtime{}, f.templates), Disks: disks, Image: image, Shape: small, Size: size, Log: slog.New(slog.DiscardHandler)})
		test(t, f)
		check(f.Close())
		if machines, logs := f.vmm.Live(), must(disks.Pending()); len(machines)+len(logs) > 0 {
			t.Errorf("left over: %d machines, and the logs of %q", len(machines), logs)
		}
	})
}

// takeAndDiscard reports whether the machine had been waiting.
func (f fixture) takeAndDiscard(t *testing.T, shape vm.Shape) (waited bool) {
	t.Helper()
	before := f.vmm.Live()
	n := must(f.Take(t.Context(), f.Image(), shape, "web"))
	m := n.Guest.Machine.(*vmtest.Machine)
	if m.Paused() || m.Hostname() != "web" || m.Spec.Shape != shape || m.Spec.From == nil {
		t.Errorf("paused %v, hostname %q, spec %+v", m.Paused(), m.Hostname(), m.Spec)
	}
	check(f.Discard(n))
	for _, earlier := range before {
		waited = waited || earlier == m
	}
	return waited
}

func (f fixture) wantFull(t *testing.T) {
	t.Helper()
	time.Sleep(time.Minute)
	machines := f.vmm.Live()
	if len(machines) != f.opts.Size {
		t.Fatalf("%d machines, want %d", len(machines), f.opts.Size)
	}
	for _, m := range machines {
		if !m.Paused() {
			t.Error("a waiting machine runs")
		}
	}
}

func TestCreatesTakeWaitingMachinesOfTheirShape(t *testing.T) {
	withPool(t, 2, func(t *testing.T, f fixture) {
		f.vmm.SetAgent(func(ctx context.Context, m *vmtest.Machine, r *guest.Request) error {
			if r.Boot != nil {
				check(m.Spec.Root.Write(ctx, []byte("mounted"), 0))
			}
			return vmtest.ErrDefault
		})
		puts := f.store.Count(storetest.Put)
		f.Fill()
		f.wantFull(t)
		if f.takeAndDiscard(t, large) || !f.takeAndDiscard(t, small) || !f.takeAndDiscard(t, small) || f.takeAndDiscard(t, small) {
			t.Error("want two machines from the pool, and only for its shape")
		}
		f.wantFull(t)
		if more := f.store.Count(storetest.Put) - puts; more > 0 {
			t.Errorf("machines that belong to nobody made %d puts", more)
		}
	})
}

func TestOnlyCreatesThatAskForAnAccountGetMachinesThatHaveIt(t *testing.T) {
	withPool(t, 1, func(t *testing.T, f fixture) {
		var accounts sync.Map
		f.vmm.SetAgent(func(_ context.Context, m *vmtest.Machine, r *guest.Request) error {
			if r.AddAccount != nil {
				accounts.Store(m, r.AddAccount.Name)
			}
			return vmtest.ErrDefault
		})
		plain, withUser := f.Image(), f.Image()
		withUser.Account = "user"
		want := func(image catalog.Image, waiting bool, account any) {
			t.Helper()
			before := f.vmm.Live()
			n := must(f.Take(t.Context(), image, small, "web"))
			m := n.Guest.Machine.(*vmtest.Machine)
			if has, _ := accounts.Load(m); has != account || slices.Contains(before, m) != waiting {
				t.Errorf("its account is %v, want %v; want one that waited: %v", has, account, waiting)
			}
			check(f.Discard(n))
		}
		f.Fill()
		f.Warm(withUser)
		time.Sleep(time.Minute)
		want(plain, true, nil)
		want(plain, false, nil)
		time.Sleep(time.Minute)
		want(withUser, true, "user")
		want(withUser, true, nil)
		time.Sleep(time.Minute)
		if f.Drop(plain); len(f.vmm.Live()) > 0 {
			t.Error("machines outlive their image")
		}
	})
}

func TestThePoolOutlivesItsMachinesAndItsHostsTroubles(t *testing.T) {
	withPool(t, 2, func(t *testing.T, f fixture) {
		f.vmm.Refuse(errors.New("no memory"))
		f.Fill()
		time.Sleep(time.Minute)
		f.vmm.Refuse(nil)
		f.wantFull(t)
		for _, m := range f.vmm.Live() {
			m.Stop(vm.Exit{Reason: vm.OutOfMemory})
		}
		if f.takeAndDiscard(t, small) {
			t.Error("a dead machine was handed out")
		}
		f.wantFull(t)
	})
}

func TestAGuestThatNeverMountsItsDiskFailsTheBoot(t *testing.T) {
	withPool(t, 0, func(t *testing.T, f fixture) {
		f.vmm.SetAgent(func(ctx context.Context, _ *vmtest.Machine, r *guest.Request) error {
			if r.Boot != nil {
				<-ctx.Done()
			}
			return vmtest.ErrDefault
		})
		began := time.Now()
		if _, err := f.Take(t.Context(), f.Image(), small, "web"); err == nil || time.Since(began) != bootLimit {
			t.Errorf("after %v: %v", time.Since(began), err)
		}
	})
}

func TestTemplatesAreMadeOnlyWhenNeeded(t *testing.T) {
	withPool(t, 0, func(t *testing.T, f fixture) {
		want := func(when string, boots int) {
			t.Helper()
			var group sync.WaitGroup
			for range 3 {
				group.Go(func() { f.takeAndDiscard(t, small) })
			}
			group.Wait()
			if got, _ := f.vmm.Counts(); got != boots {
				t.Errorf("%s: %d cold boots so far, want %d", when, got, boots)
			}
		}
		want("at first", 1)
		want("again", 1)
		check(os.WriteFile(must(filepath.Glob(f.templates + "/*/state"))[0], []byte("junk"), 0o600))
		want("after damage", 2)
		f.vmm.SetBuild("newer")
		want("after an upgrade", 3)
		check(os.RemoveAll(f.templates))
		want("after the folder was deleted", 4)

		restart := func() { f.opts.Booter = NewBooter(f.vmm, vm.Runtime{}, f.templates) }
		restart()
		want("after a restart", 4)
		path := must(filepath.Glob(f.templates + "/*/memory"))[0]
		memory := must(os.ReadFile(path))
		memory[100] ^= 4
		check(os.WriteFile(path, memory, 0o600))
		restart()
		want("after a flipped bit", 5)
	})
}

func TestOnlyRecentTemplatesAreKept(t *testing.T) {
	withPool(t, 0, func(t *testing.T, f fixture) {
		draft := filepath.Join(f.templates, "of-a-killed-server"+buildingSuffix)
		check(os.Mkdir(draft, 0o700))
		for megabytes := range 2 * maxTemplates {
			for _, shape := range []vm.Shape{small, {CPUs: 1, MemoryMB: 1000 + megabytes}} {
				time.Sleep(time.Second)
				f.takeAndDiscard(t, shape)
			}
		}
		boots, _ := f.vmm.Counts()
		if _, err := os.Stat(draft); err == nil || len(must(os.ReadDir(f.templates))) != maxTemplates || boots != 2*maxTemplates+1 {
			t.Errorf("%d cold boots left %v", boots, must(os.ReadDir(f.templates)))
		}
	})
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func TestAMachineThatNeverPausesDoesNotHoldUpThePool(t *testing.T) {
	withPool(t, 1, func(t *testing.T, f fixture) {
		var first sync.Once
		f.vmm.SetAgent(func(ctx context.Context, m *vmtest.Machine, r *guest.Request) error {
			if r.Boot != nil {
				first.Do(func() {
					m.Spec.Root.(*disk.Volume).FlushToStore(true) // which stalls it as a full log would
					check(m.Spec.Root.Write(ctx, []byte("mounted"), 0))
					m.BeginFlush()
				})
			}
			return vmtest.ErrDefault
		})
		f.Fill()
		time.Sleep(bootLimit)
		f.wantFull(t)
	})
}
