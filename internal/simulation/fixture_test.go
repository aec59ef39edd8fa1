package simulation

import (
	"context"
	"errors"
	"flag"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hob/hob/internal/auth"
	"github.com/hob/hob/internal/catalog"
	"github.com/hob/hob/internal/disk"
	"github.com/hob/hob/internal/disk/nbd"
	"github.com/hob/hob/internal/gc"
	"github.com/hob/hob/internal/policy"
	"github.com/hob/hob/internal/sprite"
	"github.com/hob/hob/internal/store"
	"github.com/hob/hob/internal/store/dir"
	"github.com/hob/hob/internal/store/storetest"
	"github.com/hob/hob/internal/vm/vmtest"
)

// fixture is a store and a host's write logs as format 1 has them. Once that is released, it must never change.
const fixture = "testdata/v1"

var regenerate = flag.Bool("regenerate", false, "write "+fixture+" anew")

var (
	operator = auth.Principal{Org: catalog.DefaultOrg, Admin: true}

	webSettings = sprite.Settings{
		Org: catalog.DefaultOrg, Name: "web", Labels: []string{"env:prod"}, Environment: map[string]string{"A": "1"},
		URLAuth: "public", PrivateAccess: "org_users", CPUs: 2, MemoryMB: 1024, Region: "home", Image: catalog.ImageRef{Name: "base"},
		Protected: true, KeepCheckpoints: 9, AutoCheckpoints: new(false),
	}

	// The states of the fixture's disks.
	stateOne   = imageContents.with(0, pattern(1, 8*chunkSize))
	stateTwo   = stateOne.with(0, pattern(2, 6*chunkSize+512))
	stateThree = stateTwo.with(2*chunkSize, make([]byte, chunkSize)).with(9*chunkSize, pattern(3, 1024))
	stateFour  = stateThree.with(chunkSize, make([]byte, chunkSize)).with(512, pattern(4, 512))

	// The states of its RAM. The second shares pages with the first, and has a hole.
	ramOne = contents(pattern(5, vmtest.RAMBytes))
	ramTwo = ramOne.with(4096, pattern(6, 100)).with(3*4096, make([]byte, 4096))
)

// server is a host on real files.
type server struct {
	*sprite.Manager
	ctx     context.Context
	link    *storetest.Faulty
	records *catalog.Catalog
	disks   *disk.Engine
	vmm     *vmtest.VMM
}

// unguarded hides a folder's guarded deletes, so that the fixture has vacant names as a bucket does.
type unguarded struct{ store.Store }

func serve(t *testing.T, folder, host string) *server {
	s := &server{ctx: t.Context(), link: storetest.NewFaulty(unguarded{must(dir.Open(filepath.Join(folder, "store")))}), vmm: new(vmtest.VMM)}
	s.records = must(catalog.Open(s.ctx, catalog.Options{Store: s.link, Master: master, HostID: host}))
	s.disks = must(disk.NewEngine(disk.Options{
		Store: s.link, Keys: s.records.Keys(), Dir: filepath.Join(folder, host), CacheBytes: 1, ChunkSize: chunkSize, LeafChunks: leafChunks,
	}))
	image, err := s.records.Image(s.ctx, "base")
	if errors.Is(err, catalog.ErrNotFound) {
		image, err = storeImage(s.ctx, s.records, s.disks, t.TempDir()), nil
	}
	s.Manager = must(climate{}.newManager(s.ctx, host, t.TempDir(), s.records, s.disks, s.vmm, must(image, err)))
	t.Cleanup(s.kill)
	return s
}

func (s *server) kill() {
	s.link.Inject(storetest.Always(storetest.Fail, ""))
	ended, end := context.WithCancel(s.ctx)
	end()
	_, _, _ = s.Close(ended), s.disks.Close(), s.records.Close()
}

func (s *server) device(name string) nbd.Device { return s.machine(name).Spec.Root }

func (s *server) machine(name string) *vmtest.Machine {
	check(s.Use(s.ctx, ref(name), "test", func(sprite.Computer) error { return nil }))
	machines, id := s.vmm.Live(), must(s.Get(s.ctx, ref(name))).ID
	return machines[slices.IndexFunc(machines, func(m *vmtest.Machine) bool { return m.Spec.Name == id })]
}

// bring writes or trims the sectors that differ.
func (s *server) bring(name string, to contents) {
	const sector = 512
	device := s.device(name)
	from := must(readDisk(s.ctx, device))
	for at := 0; at < imageSize; at += sector {
		if data := string(to[at : at+sector]); data == string(from[at:at+sector]) {
			continue
		} else if strings.Trim(data, "\x00") == "" {
			check(device.Zero(s.ctx, int64(at), sector))
		} else {
			check(device.Write(s.ctx, []byte(data), int64(at)))
		}
	}
	check(device.Flush(s.ctx))
}

func (s *server) collect() gc.Collected {
	return must(gc.New(gc.Options{Store: s.link, Catalog: s.records, Disks: s.disks, KeepDeleted: keepDeleted, Log: quiet}).Collect(s.ctx))
}

func writeFixture(t *testing.T, folder string) {
	ctx, first := t.Context(), serve(t, folder, "first")
	must(first.Create(ctx, webSettings, false))
	first.bring("web", stateOne)
	check(first.FlushAll(ctx))
	first.bring("web", stateTwo)
	must(first.Checkpoint(ctx, ref("web"), sprite.CheckpointOptions{Comment: longComment}))
	if first.collect().Repacked == 0 {
		t.Fatal("the fixture has no repacked pack")
	}
	first.kill()

	s := serve(t, folder, "data")
	s.bring("web", stateThree)
	must(s.Checkpoint(ctx, ref("web"), sprite.CheckpointOptions{Comment: "deleted", ExpiresAt: time.Now().Add(time.Hour)}))
	must(s.Fork(ctx, ref("web"), []string{"fork", "deleted", "purged"}, sprite.ForkOptions{Checkpoint: "v2"}))
	must(s.Restore(ctx, ref("web"), "v1"))
	check(s.DeleteCheckpoint(ctx, ref("web"), "v2", false, false), s.Delete(ctx, ref("deleted"), false), s.Delete(ctx, ref("purged"), true))

	must(s.Create(ctx, sprite.Settings{Org: catalog.DefaultOrg, Name: "sleeper"}, false))
	s.bring("sleeper", stateOne)
	s.machine("sleeper").Poke(0, []byte(ramOne))
	must(s.Checkpoint(ctx, ref("sleeper"), sprite.CheckpointOptions{Memory: true}))
	s.bring("sleeper", stateTwo)
	s.machine("sleeper").Poke(0, []byte(ramTwo))
	check(s.Sleep(ctx, ref("sleeper"), sprite.SleepOptions{Cold: true}))

	tokens := must(auth.Open(ctx, s.records))
	secret, _, mintErr := tokens.Mint(ctx, operator, auth.Request{Name: "ci", Limits: policy.Limits{Prefix: "ci-"}, ExpiresAt: time.Now().Add(time.Hour)})
	_, revoked, err := tokens.Mint(ctx, operator, auth.Request{Name: "revoked"})
	check(mintErr, err, tokens.Revoke(ctx, operator, revoked.ID), os.WriteFile(filepath.Join(folder, "token"), []byte(secret), 0o600))

	s.bring("fork", stateFour)
	s.kill()
	check(os.RemoveAll(filepath.Join(folder, "first")), os.RemoveAll(filepath.Join(folder, "data", "cache")))
}

// Pretend time starts at the same instant in every test, so nothing in the fixture has expired.
func TestOpensFormat1(t *testing.T) {
	if *regenerate {
		check(os.RemoveAll(fixture))
		synctest.Test(t, func(t *testing.T) { writeFixture(t, fixture) })
	}
	synctest.Test(t, func(t *testing.T) {
		ctx, folder := t.Context(), t.TempDir()
		check(os.CopyFS(folder, os.DirFS(fixture)))
		time.Sleep(time.Minute)
		s := serve(t, folder, "data")
		want := func(what string, got, want any) {
			t.Helper()
			if !reflect.DeepEqual(got, want) {
				t.Errorf("%s: got %.300v, want %.300v", what, got, want)
			}
		}
		wantDisk := func(name string, c contents) {
			t.Helper()
			want("the disk of "+name+" is right", must(readDisk(ctx, s.device(name))) == c, true)
		}

		web := must(s.Get(ctx, ref("web"))).Settings
		head, history, err := s.records.History(ctx, web.ID)
		check(err)
		want("its history is spilled", head.HistoryKey != "", true)
		want("its loans and pins", []int{len(history.Loans[0].To), len(head.Pins)}, []int{3, 1})
		want("the fork's history is inline", len(must(s.records.Head(ctx, must(s.Get(ctx, ref("fork"))).ID)).Inline.Checkpoints) > 0, true)
		web.ID, web.CreatedAt, web.UpdatedAt = "", time.Time{}, time.Time{}
		want("its settings", web, webSettings)
		want("the comment of v1", must(history.Find("v1")).Comment, longComment)
		trash, _, err := s.Trash(ctx, catalog.DefaultOrg, "")
		want("the trash", len(must(trash, err)), 1)
		want("the sprites", len(must(s.List(ctx, catalog.DefaultOrg, "", "", 10)).Sprites), 3)

		tokens := must(auth.Open(ctx, s.records))
		want("the token's prefix", must(tokens.Authenticate(ctx, string(must(os.ReadFile(filepath.Join(folder, "token")))))).Prefix, "ci-")
		want("the tokens", len(must(tokens.List(ctx, operator))), 1)

		s.collect()
		wantDisk("fork", stateFour) // the last of which is only in its log
		wantDisk("web", stateTwo)
		want("the sleeper wakes with its RAM", contents(s.machine("sleeper").RAM()) == ramTwo, true)
		wantDisk("sleeper", stateTwo)
		must(s.Restore(ctx, ref("sleeper"), "v1"))
		want("its checkpoint has its RAM", contents(s.machine("sleeper").RAM()) == ramOne, true)
		wantDisk("sleeper", stateOne)
		must(s.Undelete(ctx, ref("deleted"), "", ""))
		wantDisk("deleted", stateThree)
		must(s.UndeleteCheckpoint(ctx, ref("web"), "v2"))
		for id, state := range map[string]contents{"v0": imageContents, "v1": stateTwo, "v2": stateThree, "auto-1": stateThree} {
			must(s.Restore(ctx, ref("web"), id))
			wantDisk("web", state)
		}
		must(s.Create(ctx, sprite.Settings{Org: catalog.DefaultOrg, Name: "purged"}, false))
		wantDisk("purged", imageContents)
	})
}
