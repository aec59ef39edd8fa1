package schedule

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hob/hob/internal/catalog"
	"github.com/hob/hob/internal/disk"
	"github.com/hob/hob/internal/disk/hostfs/hostfstest"
	"github.com/hob/hob/internal/egress"
	"github.com/hob/hob/internal/guest"
	"github.com/hob/hob/internal/memory"
	"github.com/hob/hob/internal/pool"
	"github.com/hob/hob/internal/seal"
	"github.com/hob/hob/internal/sprite"
	"github.com/hob/hob/internal/store/storetest"
	"github.com/hob/hob/internal/vm"
	"github.com/hob/hob/internal/vm/vmtest"
)

var quiet = slog.New(slog.DiscardHandler)

// world is a store, and the commands that its sprites have run. Its time starts at midnight, and is pretend.
type world struct {
	t       *testing.T
	objects *storetest.Memory
	master  seal.MasterKey

	mu       sync.Mutex
	sessions []guest.Session // Command is how long it takes, and Dir its sprite's id
	series   string          // of the last
}

// host is a Scheduler on a real manager, catalog and disk engine, with pretend machines.
type host struct {
	*Scheduler
	*world
	ctx     context.Context
	id, dir string
	store   *storetest.Faulty
	files   *hostfstest.Memory
	disks   *disk.Engine
	vmm     *vmtest.VMM
	fleet   Fleet
}

func withHost(t *testing.T, test func(t *testing.T, h *host)) {
	synctest.Test(t, func(t *testing.T) {
		test(t, (&world{t: t, objects: storetest.NewMemory(), master: seal.GenerateMasterKey()}).newHost("a"))
	})
}

func (w *world) newHost(id string) *host {
	h := &host{world: w, ctx: w.t.Context(), id: id, dir: w.t.TempDir(), files: hostfstest.New()}
	h.start()
	w.t.Cleanup(h.stop)
	return h
}

func (h *host) start() {
	h.store, h.vmm = storetest.NewFaulty(h.objects), new(vmtest.VMM)
	h.vmm.SetStreams(h.agent)
	records := must(catalog.Open(h.ctx, catalog.Options{Store: h.store, Master: h.master, HostID: h.id}))
	h.disks = must(disk.NewEngine(disk.Options{Store: h.store, Keys: records.Keys(), Dir: "/disks", FS: h.files}))

	blank := must(os.Create(filepath.Join(h.dir, "blank")))
	defer blank.Close()
	done(blank.Truncate(1 << 20))
	holder := must(records.NewHolder(h.ctx, "image", 0))
	cut := must(h.disks.Import(h.ctx, holder, blank, nil))
	_, _, err := records.Amend(h.ctx, holder, func(head *catalog.Head, _ *catalog.History) error { return head.SetDisk(cut) })
	done(err)
	image := catalog.Image{ImageRef: catalog.ImageRef{Name: "base"}, Root: string(cut.Root), SizeBytes: 1 << 20}

	shape := vm.Shape{CPUs: 1, MemoryMB: 512}
	booter := pool.NewBooter(h.vmm, vm.Runtime{}, filepath.Join(h.dir, "templates"))
	manager := must(sprite.NewManager(h.ctx, sprite.Options{
		Catalog: records, Disks: h.disks, Booter: booter, Memory: must(memory.OpenShelf(filepath.Join(h.dir, "memory"), h.disks, 1<<30)),
		Pool:   pool.New(pool.Options{Booter: booter, Disks: h.disks, Image: image, Shape: shape, Log: quiet}),
		Egress: func(context.Context, egress.Guest) {},
		HostID: h.id, HostName: h.id, ClaimsDir: filepath.Join(h.dir, "claims"), DefaultShape: shape, MaxMemoryMB: 4096, MaxRunning: 2, Log: quiet,
		KeepDeleted: 7 * 24 * time.Hour, Idle: 30 * time.Second, ColdAfter: 2 * time.Minute,
	}))
	h.Scheduler = New(Options{Catalog: records, Sprites: manager, Fleet: h.fleet, HostID: h.id, Log: quiet})
}

func (h *host) stop() {
	ctx, cancel := context.WithTimeout(context.Background(), 80*time.Second)
	defer cancel()
	_ = errors.Join(h.Close(), h.Sprites.Close(ctx), h.disks.Close(), h.Catalog.Close())
}

// kill is kill -9: from this moment nothing reaches the store or the host's disk.
func (h *host) kill() {
	h.store.Inject(storetest.Always(storetest.Fail, ""))
	h.files = h.files.Kill()
	h.stop()
}

// agent runs commands that take as long as their name says, and exit with 7.
func (w *world) agent(_ context.Context, m *vmtest.Machine, r *guest.Request, s *guest.Stream) error {
	w.mu.Lock()
	now := guest.Instant(time.Now().UnixMilli())
	if r.Exec != nil {
		w.series = r.Exec.Series
		w.sessions = append(w.sessions, guest.Session{ID: uint64(len(w.sessions) + 1), Command: r.Exec.Argv[0], Dir: m.Spec.Name, Created: now})
	} else if r.Kill != nil {
		w.sessions[r.Kill.ID-1].Exit = &guest.Exit{Code: 143, At: now}
	}
	sessions := slices.Clone(w.sessions)
	w.mu.Unlock()
	switch {
	case r.Exec != nil:
		return s.Send(guest.KindReply, sessions[len(sessions)-1])
	case r.Kill != nil:
		return errors.Join(s.Send(guest.KindReply, guest.Session{}), s.Send(guest.KindEvent, guest.KillStep{Exit: &guest.Exit{}}))
	case r.Sessions == nil:
		return vmtest.ErrDefault
	}
	err := s.Send(guest.KindReply, guest.Empty{})
	for _, session := range sessions {
		if end := session.Created + guest.Instant(must(time.ParseDuration(session.Command)).Milliseconds()); session.Exit == nil && end <= now {
			session.Exit = &guest.Exit{Code: 7, At: end}
		}
		if session.Dir == m.Spec.Name {
			err = errors.Join(err, s.Send(guest.KindEvent, []guest.Session{session}))
		}
	}
	return errors.Join(err, s.Send(guest.KindEnd, nil))
}

// began returns when each command did.
func (w *world) began() string {
	w.mu.Lock()
	defer w.mu.Unlock()
	var times []string
	for _, s := range w.sessions {
		times = append(times, s.Created.Time().Format("15:04"))
	}
	return strings.Join(times, " ")
}

func ref(name string) sprite.Ref { return sprite.Ref{Org: catalog.DefaultOrg, Name: name} }

func (h *host) create(name string, timers catalog.Timers) {
	must(h.Sprites.Create(h.ctx, sprite.Settings{Org: catalog.DefaultOrg, Name: name, Timers: timers}, false))
}

func (h *host) createCold(name string, timers catalog.Timers) {
	h.create(name, timers)
	done(h.Sprites.Sleep(h.ctx, ref(name), sprite.SleepOptions{Cold: true}))
}

func (h *host) add(name, cron, takes string) {
	must(h.Add(h.ctx, ref(name), catalog.Schedule{Name: "job", Cron: cron, Command: []string{takes}}))
}

func (h *host) runs(name string) []catalog.Run { return must(h.Get(h.ctx, ref(name), "job")).Runs }

func (h *host) states(name string) string {
	var states []string
	for _, run := range h.runs(name) {
		states = append(states, string(run.State))
	}
	return strings.Join(states, " ")
}

func (h *host) exists(name string) bool {
	_, err := h.Sprites.Get(h.ctx, ref(name))
	if !errors.Is(err, sprite.ErrNotFound) {
		done(err)
	}
	return err == nil
}

// use keeps a sprite in use for a time, in the background.
func (h *host) use(name string, span time.Duration) {
	go func() {
		_ = h.Sprites.Use(h.ctx, ref(name), "test", func(sprite.Computer) error {
			select {
			case <-time.After(span):
			case <-h.ctx.Done():
			}
			return nil
		})
	}()
	synctest.Wait()
}

func (w *world) keys(prefix string) (count int) {
	for range w.objects.List(w.t.Context(), prefix, "") {
		count++
	}
	return count
}

func (w *world) want(what string, got, want any) {
	w.t.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		w.t.Errorf("%s at %s: got %v, want %v", what, time.Now().UTC().Format(time.TimeOnly), got, want)
	}
}

// at is a time after the world's first midnight, such as 1h30m.
func at(since string) time.Time {
	return time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC).Add(must(time.ParseDuration(since)))
}

func until(since string) {
	time.Sleep(time.Until(at(since)))
	synctest.Wait()
}

func must[T any](value T, err error) T {
	done(err)
	return value
}

func done(err error) {
	if err != nil {
		panic(err)
	}
}
