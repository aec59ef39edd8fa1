package images

import (
	"context"
	"crypto/rand"
	"errors"
	"iter"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hob/hob/internal/auth"
	"github.com/hob/hob/internal/catalog"
	"github.com/hob/hob/internal/disk"
	"github.com/hob/hob/internal/disk/hostfs/hostfstest"
	"github.com/hob/hob/internal/egress"
	"github.com/hob/hob/internal/gc"
	"github.com/hob/hob/internal/guest"
	"github.com/hob/hob/internal/image"
	"github.com/hob/hob/internal/memory"
	"github.com/hob/hob/internal/policy"
	"github.com/hob/hob/internal/pool"
	"github.com/hob/hob/internal/seal"
	"github.com/hob/hob/internal/sprite"
	"github.com/hob/hob/internal/store"
	"github.com/hob/hob/internal/store/storetest"
	"github.com/hob/hob/internal/vm"
	"github.com/hob/hob/internal/vm/vmtest"
)

const (
	diskSize = 1 << 20
	// fillSize of an image is random, so that it cannot be compressed.
	fillSize = 128 << 10
	noteSize = 64
)

var (
	quiet = slog.New(slog.DiscardHandler)
	admin = auth.Principal{Org: catalog.DefaultOrg, Admin: true}
)

func limitedTo(prefix string) auth.Principal {
	return auth.Principal{Org: catalog.DefaultOrg, Limits: policy.Limits{Prefix: prefix}}
}

// world is one store, with real catalogs, disks and collectors, and pretend machines and time.
type world struct {
	t       *testing.T
	ctx     context.Context
	objects *storetest.Memory
	master  seal.MasterKey
	base    catalog.Image
}

func inWorld(t *testing.T, test func(t *testing.T, w *world)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		test(t, &world{t: t, ctx: t.Context(), objects: storetest.NewMemory(), master: seal.GenerateMasterKey()})
	})
}

// file returns a disk that begins with a note.
func (w *world) file(note string, size int64) string {
	content := make([]byte, fillSize)
	copy(content, note)
	rand.Read(content[noteSize:])
	path := filepath.Join(w.t.TempDir(), "disk")
	check(errors.Join(os.WriteFile(path, content, 0o600), os.Truncate(path, size)))
	return path
}

func (w *world) packBytes() (total int64) {
	for entry, err := range w.objects.List(w.ctx, "disks/", "") {
		check(err)
		total += entry.Size
	}
	return total
}

type host struct {
	*Library
	*world
	store  *pausingStore
	vmm    *vmtest.VMM
	keeper *gc.Keeper
}

// newHost has an empty cache.
func (w *world) newHost(poolSize int) *host {
	h, id, dir := &host{world: w, store: &pausingStore{Store: w.objects}, vmm: new(vmtest.VMM)}, strings.ToLower(rand.Text()), w.t.TempDir()
	h.vmm.SetAgent(notepad)
	records := must(catalog.Open(w.ctx, catalog.Options{Store: h.store, Master: w.master, HostID: id}))
	disks := must(disk.NewEngine(disk.Options{Store: h.store, Keys: records.Keys(), Dir: "/disks", FS: hostfstest.New()}))
	if w.base.Root == "" {
		w.base = must(StoreBase(w.ctx, records, disks, image.Built{Name: Base, Build: "one", Path: w.file(Base, diskSize), SizeBytes: diskSize}, nil))
	}
	shape, booter := vm.Shape{CPUs: 1, MemoryMB: 512}, pool.NewBooter(h.vmm, vm.Runtime{}, filepath.Join(dir, "templates"))
	shelf := must(memory.OpenShelf(filepath.Join(dir, "memory"), disks, 1<<30))
	ready := pool.New(pool.Options{Booter: booter, Disks: disks, Memory: shelf, Image: w.base, Shape: shape, Size: poolSize, Log: quiet})
	manager := must(sprite.NewManager(w.ctx, sprite.Options{
		Catalog: records, Disks: disks, Booter: booter, Memory: shelf, Pool: ready,
		Egress: func(context.Context, egress.Guest) {}, HostID: id, HostName: id, ClaimsDir: filepath.Join(dir, "claims"),
		DefaultShape: shape, MaxMemoryMB: 4096, MaxRunning: 100, Idle: 30 * time.Second, ColdAfter: time.Minute, Log: quiet,
	}))
	h.Library = must(Open(w.ctx, Options{Catalog: records, Disks: disks, Sprites: manager, Pool: ready, Log: quiet}))
	h.keeper = gc.NewKeeper(gc.KeeperOptions{
		Options: gc.Options{Store: h.store, Catalog: records, Disks: disks, Log: quiet}, Master: w.master, Uploads: gc.NewMeter(h.store),
	})
	ready.Fill()
	w.t.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
		defer cancel()
		_ = errors.Join(h.keeper.Close(), h.Close(), manager.Close(ctx), ready.Close(), disks.Close(), records.Close())
	})
	return h
}

// notepad is a guest that keeps one note on its disk: Mkdir stores its path, and Stat fails with the note. It has no shell.
func notepad(ctx context.Context, m *vmtest.Machine, r *guest.Request) error {
	note := make([]byte, noteSize)
	switch {
	case r.Exec != nil:
		return guest.Errorf("ENOENT", "no such program")
	case r.Mkdir != nil:
		copy(note, r.Mkdir.At.Path)
		if err := errors.Join(m.Spec.Root.Write(ctx, note, 0), m.Spec.Root.Flush(ctx)); err != nil {
			return err
		}
	case r.Stat != nil:
		if err := m.Spec.Root.Read(ctx, note, 0); err != nil {
			return err
		}
		return guest.Errorf("note", "%s", strings.TrimRight(string(note), "\x00"))
	}
	return vmtest.ErrDefault
}

func ref(name string) sprite.Ref { return sprite.Ref{Org: catalog.DefaultOrg, Name: name} }

func (h *host) put(caller auth.Principal, name, note string) (catalog.Image, error) {
	return h.StoreFile(h.ctx, caller, Spec{Name: name}, h.file(note, diskSize), nil)
}

func (h *host) create(caller auth.Principal, name, from string) (sprite.Info, error) {
	return h.Create(h.ctx, caller, sprite.Settings{Org: caller.Org, Name: name, Image: catalog.ImageRef{Name: from}}, false)
}

func (h *host) write(name, note string) {
	check(h.opts.Sprites.Use(h.ctx, ref(name), "write", func(c sprite.Computer) error {
		_, err := c.Agent.Mkdir(h.ctx, guest.Mkdir{At: guest.Location{Path: note}})
		return err
	}))
}

func (h *host) read(name string) string {
	return h.opts.Sprites.Use(h.ctx, ref(name), "read", func(c sprite.Computer) error {
		_, err := c.Agent.Stat(h.ctx, guest.Stat{})
		return err
	}).Error()
}

func (h *host) machine(info sprite.Info) *vmtest.Machine {
	for _, m := range h.vmm.Live() {
		if m.Spec.Name == info.ID {
			return m
		}
	}
	return nil
}

func (h *host) names(caller auth.Principal) string {
	var names []string
	for _, found := range must(h.List(h.ctx, caller)) {
		names = append(names, found.Name)
	}
	return strings.Join(names, " ")
}

// collect runs as many collections as it takes for loans to end and all that is dead to go.
func (h *host) collect() {
	for range 3 {
		must(h.keeper.Collect(h.ctx, func(string) {}))
	}
}

func (h *host) wantSound() {
	h.t.Helper()
	if report := must(h.keeper.Check(h.ctx, catalog.DefaultOrg, "", func(string) {})); len(report.Damage) > 0 {
		h.t.Errorf("fsck finds %+v", report.Damage)
	}
}

// pausingStore lets a test act between any two requests of a host.
type pausingStore struct {
	store.Store
	mu        sync.Mutex
	remaining int
	meanwhile func()
	paused    chan struct{}
}

// pauseAt holds up the nth request from now, and all after it, while meanwhile runs. The result says whether it has.
func (s *pausingStore) pauseAt(n int, meanwhile func()) (happened func() bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.remaining, s.meanwhile = n, meanwhile
	return func() bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		waiting := s.meanwhile != nil
		s.meanwhile = nil
		return !waiting
	}
}

func (s *pausingStore) arrive() {
	s.mu.Lock()
	run, paused := s.meanwhile, s.paused
	if s.remaining--; run != nil && s.remaining < 0 {
		s.meanwhile, s.paused = nil, make(chan struct{})
		defer close(s.paused)
		s.mu.Unlock()
		run()
		return
	}
	s.mu.Unlock()
	if paused != nil {
		<-paused
	}
}

func (s *pausingStore) Get(ctx context.Context, key string) ([]byte, store.Version, error) {
	s.arrive()
	return s.Store.Get(ctx, key)
}

func (s *pausingStore) Put(ctx context.Context, key string, data []byte, cond store.Condition) (store.Version, error) {
	s.arrive()
	return s.Store.Put(ctx, key, data, cond)
}

func (s *pausingStore) List(ctx context.Context, prefix, after string) iter.Seq2[store.Entry, error] {
	s.arrive()
	return s.Store.List(ctx, prefix, after)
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

func second[T any](_ T, err error) error { return err }

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func refused(t *testing.T, err, kind error, words string) {
	t.Helper()
	if !errors.Is(err, kind) || !strings.Contains(err.Error(), words) {
		t.Errorf("got %v, want %q (%v)", err, words, kind)
	}
}
