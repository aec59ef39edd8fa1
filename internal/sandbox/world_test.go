package sandbox

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hob/hob/internal/auth"
	"github.com/hob/hob/internal/catalog"
	"github.com/hob/hob/internal/disk"
	"github.com/hob/hob/internal/disk/hostfs/hostfstest"
	"github.com/hob/hob/internal/egress"
	"github.com/hob/hob/internal/memory"
	"github.com/hob/hob/internal/pool"
	"github.com/hob/hob/internal/schedule"
	"github.com/hob/hob/internal/seal"
	"github.com/hob/hob/internal/sprite"
	"github.com/hob/hob/internal/store/storetest"
	"github.com/hob/hob/internal/vm"
	"github.com/hob/hob/internal/vm/vmtest"
)

var (
	quiet = slog.New(slog.DiscardHandler)
	admin = auth.Principal{Org: catalog.DefaultOrg, TokenID: "admin"}
)

type life = catalog.SandboxLifecycle

// host is a Service on a real scheduler, manager, catalog and disk engine, with pretend machines and time.
type host struct {
	*Service
	t       *testing.T
	ctx     context.Context
	dir     string
	objects *storetest.Memory
	master  seal.MasterKey
	base    Template

	store     *storetest.Faulty
	files     *hostfstest.Memory
	disks     *disk.Engine
	vmm       *vmtest.VMM
	scheduler *schedule.Scheduler
}

func withHost(t *testing.T, test func(h *host)) {
	synctest.Test(t, func(t *testing.T) {
		h := &host{t: t, ctx: t.Context(), dir: t.TempDir(), objects: storetest.NewMemory(), master: seal.GenerateMasterKey(), files: hostfstest.New()}
		h.launch()
		defer h.shutDown()
		test(h)
	})
}

func (h *host) launch() {
	h.store, h.vmm = storetest.NewFaulty(h.objects), new(vmtest.VMM)
	records := must(catalog.Open(h.ctx, catalog.Options{Store: h.store, Master: h.master, HostID: "a"}))
	h.disks = must(disk.NewEngine(disk.Options{Store: h.store, Keys: records.Keys(), Dir: "/disks", FS: h.files}))
	if h.base.ID == "" {
		h.base = Template{ID: "base", Alias: "base", Image: h.blankImage(records)}
	}
	shape := vm.Shape{CPUs: 1, MemoryMB: 512}
	booter := pool.NewBooter(h.vmm, vm.Runtime{}, filepath.Join(h.dir, "templates"))
	manager := must(sprite.NewManager(h.ctx, sprite.Options{
		Catalog: records, Disks: h.disks, Booter: booter, Memory: must(memory.OpenShelf(filepath.Join(h.dir, "memory"), h.disks, 1<<30)),
		Pool:   pool.New(pool.Options{Booter: booter, Disks: h.disks, Image: h.base.Image, Shape: shape, Log: quiet}),
		Egress: func(context.Context, egress.Guest) {},
		HostID: "a", HostName: "a", ClaimsDir: filepath.Join(h.dir, "claims"), DefaultShape: shape, MaxMemoryMB: 4096, MaxRunning: 4, Log: quiet,
		KeepDeleted: 7 * 24 * time.Hour, Idle: 30 * time.Second, ColdAfter: 2 * time.Minute,
	}))
	h.Service = New(Options{Sprites: manager, Catalog: records, Log: quiet})
	h.scheduler = schedule.New(schedule.Options{Catalog: records, Sprites: manager, Sandboxes: h.Answer, HostID: "a", Log: quiet})
}

func (h *host) blankImage(records *catalog.Catalog) catalog.Image {
	blank := must(os.Create(filepath.Join(h.dir, "blank")))
	defer blank.Close()
	check(blank.Truncate(1 << 20))
	holder := must(records.NewHolder(h.ctx, "image", 0))
	cut := must(h.disks.Import(h.ctx, holder, blank, nil))
	_, _, err := records.Amend(h.ctx, holder, func(head *catalog.Head, _ *catalog.History) error { return head.SetDisk(cut) })
	check(err)
	return catalog.Image{ImageRef: catalog.ImageRef{Name: "base"}, Root: string(cut.Root), SizeBytes: 1 << 20}
}

func (h *host) shutDown() {
	ctx, cancel := context.WithTimeout(context.Background(), 80*time.Second)
	defer cancel()
	_ = errors.Join(h.scheduler.Close(), h.Close(), h.Sprites.Close(ctx), h.disks.Close(), h.Catalog.Close())
}

// crash is kill -9: from this moment nothing reaches the store or the host's disk.
func (h *host) crash() {
	h.store.Inject(storetest.Always(storetest.Fail, ""))
	h.files = h.files.Kill()
	h.shutDown()
}

func (h *host) create(lifecycle life) Sandbox {
	return must(h.Create(h.ctx, admin, h.base, sprite.Settings{Sandbox: &catalog.Sandbox{Lifecycle: lifecycle}}))
}

func (h *host) connect(box Sandbox, timeout time.Duration) error {
	_, _, err := h.Connect(h.ctx, box, Resumption{Timeout: timeout})
	return err
}

func (h *host) touch(box Sandbox) error {
	return h.Use(h.ctx, box, "test", func(context.Context, sprite.Computer) error { return nil })
}

func (h *host) protect(box Sandbox, on bool) error {
	_, err := h.Sprites.Update(h.ctx, box.Ref(), func(s *sprite.Settings) { s.Protected = on })
	return err
}

// state is a sandbox's and its sprite's, such as "paused, warm".
func (h *host) state(box Sandbox) string {
	own, status := "gone", "deleted"
	if found, err := h.Find(h.ctx, box.ID); err == nil {
		own = map[bool]string{true: "running", false: "paused"}[found.IsRunning()]
	} else if !errors.Is(err, sprite.ErrNotFound) {
		own = err.Error()
	}
	switch info, err := h.Sprites.Get(h.ctx, box.Ref()); {
	case err != nil:
	case info.Running:
		status = "awake"
	case info.Warm:
		status = "warm"
	case info.Memory != nil:
		status = "cold"
	default:
		status = "off"
	}
	return own + ", " + status
}

func (h *host) keys(prefix string) int { return len(storetest.Keys(h.t, h.objects, prefix)) }

func (h *host) want(what string, got, want any) {
	h.t.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		h.t.Errorf("%s at %s: got %v, want %v", what, time.Now().UTC().Format(time.TimeOnly), got, want)
	}
}

func (h *host) wantError(what string, got, want error) {
	h.t.Helper()
	if !errors.Is(got, want) {
		h.t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func wait(span time.Duration) {
	time.Sleep(span)
	synctest.Wait()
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
