package route

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/libp2p/go-yamux/v5"

	"github.com/hob/hob/internal/catalog"
	"github.com/hob/hob/internal/disk"
	"github.com/hob/hob/internal/disk/hostfs/hostfstest"
	"github.com/hob/hob/internal/egress"
	"github.com/hob/hob/internal/memory"
	"github.com/hob/hob/internal/pool"
	"github.com/hob/hob/internal/seal"
	"github.com/hob/hob/internal/sprite"
	"github.com/hob/hob/internal/store/storetest"
	"github.com/hob/hob/internal/vm"
	"github.com/hob/hob/internal/vm/vmtest"
)

var (
	quiet = slog.New(slog.DiscardHandler)
	one   = sprite.Ref{Org: catalog.DefaultOrg, Name: "one"}
)

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

// node is a router on a real manager and catalog, with pretend machines.
type node struct {
	*Router
	t       *testing.T
	manager *sprite.Manager
	catalog *catalog.Catalog
	store   *storetest.Faulty
	inbound *yamux.Session // on which others open streams to it
	handler http.HandlerFunc
	closed  atomic.Pointer[[]string] // the nodes that it believes to take no sprites
	served  atomic.Int32
}

// byHeartbeat is a fleet in which the heartbeat alone shows death.
type byHeartbeat struct{}

func (byHeartbeat) LeaseIsStale(context.Context, string) (bool, error) { return true, nil }
func (byHeartbeat) RenewedAt() time.Time                               { return time.Now() }
func (byHeartbeat) Announce(string)                                    {}
func (byHeartbeat) AnnounceNow(context.Context, string)                {}

type testStream struct{ *yamux.Stream }

func (s testStream) Close() error { return errors.Join(s.CloseWrite(), s.Reset()) }

func newNodes(t *testing.T, ids ...string) (all []*node) {
	objects, master := storetest.NewMemory(), seal.GenerateMasterKey()
	for _, id := range ids {
		n := &node{t: t, store: storetest.NewFaulty(objects)}
		n.startManager(id, master)
		n.believeClosed()
		n.handler = n.echoFromSprite
		n.Router = New(Options{
			Self: id, Sprites: n.manager, RunningLimit: 2, Log: quiet,
			Nodes: func() (nodes []Node) {
				for _, other := range all {
					nodes = append(nodes, Node{ID: other.Self, Open: !slices.Contains(*n.closed.Load(), other.Self), Room: sprite.Room{
						FreeBytes: 1 << 40, Places: 2, MaxMemoryMB: 4096, // whatever it has by now
					}})
				}
				return nodes
			},
			Dial: func(ctx context.Context, id string) (net.Conn, error) {
				stream, err := all[slices.Index(ids, id)].inbound.OpenStream(ctx)
				return testStream{stream}, err
			},
		})
		n.Open(Doors{Public: n, InProcess: n})
		n.listen()
		all = append(all, n)
	}
	return all
}

func (n *node) believeClosed(ids ...string) { n.closed.Store(&ids) }

func (n *node) listen() {
	config := yamux.DefaultConfig()
	config.LogOutput = io.Discard
	near, far := net.Pipe()
	n.inbound = must(yamux.Client(near, config, nil))
	session := must(yamux.Server(far, config, nil))
	var serving sync.WaitGroup
	serving.Go(func() {
		for stream, err := session.AcceptStream(); err == nil; stream, err = session.AcceptStream() {
			serving.Go(func() { n.Accept(n.life, testStream{stream}) })
		}
	})
	n.t.Cleanup(func() {
		_, _, _ = n.Close(), n.inbound.Close(), session.Close()
		serving.Wait()
	})
}

func (n *node) startManager(id string, master seal.MasterKey) {
	ctx, dir := n.t.Context(), n.t.TempDir()
	n.catalog = must(catalog.Open(ctx, catalog.Options{Store: n.store, Master: master, HostID: id}))
	n.catalog.JoinFleet(byHeartbeat{}, "")
	disks := must(disk.NewEngine(disk.Options{Store: n.store, Keys: n.catalog.Keys(), Dir: "/disks", FS: hostfstest.New()}))
	blank := must(os.Create(filepath.Join(dir, "blank")))
	defer blank.Close()
	check(blank.Truncate(1 << 20))
	holder := must(n.catalog.NewHolder(ctx, "image", 0))
	cut := must(disks.Import(ctx, holder, blank, nil))
	_, _, err := n.catalog.Amend(ctx, holder, func(head *catalog.Head, _ *catalog.History) error { return head.SetDisk(cut) })
	check(err)
	image := catalog.Image{ImageRef: catalog.ImageRef{Name: "base"}, Root: string(cut.Root), SizeBytes: 1 << 20}
	shape, booter := vm.Shape{CPUs: 1, MemoryMB: 512}, pool.NewBooter(new(vmtest.VMM), vm.Runtime{}, filepath.Join(dir, "templates"))
	n.manager = must(sprite.NewManager(ctx, sprite.Options{
		Catalog: n.catalog, Disks: disks, Booter: booter, Memory: must(memory.OpenShelf(filepath.Join(dir, "memory"), disks, 1<<30)),
		Pool:   pool.New(pool.Options{Booter: booter, Disks: disks, Image: image, Shape: shape, Log: quiet}),
		Egress: func(context.Context, egress.Guest) {}, HostID: id, HostName: id, ClaimsDir: filepath.Join(dir, "claims"),
		DefaultShape: shape, MaxMemoryMB: 4096, MaxRunning: 2, Idle: time.Hour, ColdAfter: time.Hour, Log: quiet,
	}))
	n.t.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
		defer cancel()
		_, _, _ = n.manager.Close(ctx), disks.Close(), n.catalog.Close()
	})
}

func (n *node) create(name string) sprite.Info {
	return must(n.manager.Create(n.t.Context(), sprite.Settings{Org: one.Org, Name: name}, false))
}

func (n *node) makeCold() {
	check(n.manager.Sleep(n.t.Context(), one, sprite.SleepOptions{Cold: true}))
}

// ServeHTTP is a door whose every request is for the sprite one.
func (n *node) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	err := n.Serve(w, r, Runner(one), func() error {
		n.served.Add(1)
		n.handler(w, r)
		return nil
	})
	if errors.Is(err, sprite.ErrUnavailable) {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
	} else if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
	}
}

func (n *node) echoFromSprite(w http.ResponseWriter, r *http.Request) {
	err := n.manager.Use(r.Context(), one, "test", func(sprite.Computer) error {
		body, err := io.ReadAll(r.Body)
		fmt.Fprintf(w, "%s got %s", n.Self, body)
		return err
	})
	if err != nil {
		http.Error(w, err.Error(), http.StatusConflict)
	}
}

// post returns the status and the body.
func (n *node) post(body string) string {
	w := httptest.NewRecorder()
	n.ServeHTTP(w, httptest.NewRequest(http.MethodPost, "/", strings.NewReader(body)))
	return fmt.Sprint(w.Code, " ", w.Body)
}

func want[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %#v, want %#v", what, got, want)
	}
}
