package cluster_test

import (
	"context"
	"errors"
	"io"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/hob/hob/internal/cluster"
	"github.com/hob/hob/internal/cluster/clustertest"
)

// wire carries connections to an address, and passes nothing while it is cut.
type wire struct {
	address string
	cut     sync.RWMutex
}

func newWire(t *testing.T, to string) *wire {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))(t)
	t.Cleanup(func() { _ = listener.Close() })
	w := &wire{address: listener.Addr().String()}
	go func() {
		for near, err := listener.Accept(); err == nil; near, err = listener.Accept() {
			if far, err := net.Dial("tcp", to); err == nil {
				go w.carry(near, far)
				go w.carry(far, near)
			}
		}
	}()
	return w
}

func (w *wire) carry(from, to net.Conn) {
	defer to.Close()
	for data := make([]byte, 32<<10); ; {
		n, err := from.Read(data)
		w.cut.RLock()
		_, _ = to.Write(data[:n])
		if w.cut.RUnlock(); err != nil {
			return
		}
	}
}

func listen(f *cluster.Fleet, prefix string) (hasHeard func(key string) bool) {
	var heard sync.Map
	f.OnNotice(prefix, func(_ context.Context, key string) { heard.Store(key, true) })
	return func(key string) bool { _, has := heard.Load(key); return has }
}

func isStale(t *testing.T, by *cluster.Fleet, id string) bool {
	stale, _ := by.LeaseIsStale(t.Context(), id)
	return stale
}

func TestMembersStatusAndElections(t *testing.T) {
	t.Parallel()
	c := clustertest.New(t)
	idle, first, second := c.Join(t, "idle"), c.Join(t, "first"), c.Join(t, "second")
	clustertest.Await(t, idle, first, second)
	later, earlier := second.Campaign("job"), first.Campaign("job")
	leads := func(name string) func() bool {
		return func() bool {
			return idle.Leaders()["job"] == name && earlier.Leads() == (name == "first") && later.ShouldRun() == (name == "second")
		}
	}
	eventually(t, "the oldest that stands leads", leads("first"))

	first.Update(func(s *cluster.Status) { s.Draining, s.Sprites = true, map[string]cluster.Counts{"org": {Running: 2}} })
	eventually(t, "a draining node gives way", leads("second"))
	if n, _ := idle.Node("first"); n.TakesWork() || n.Sprites["org"].Running != 2 {
		t.Errorf("it is seen as %+v", n)
	}
	second.Update(func(s *cluster.Status) { s.FreeMemoryMB = 7 })
	eventually(t, "its load is known", func() bool { n, _ := idle.Node("second"); return n.FreeMemoryMB == 7 })

	check(t, first.Close())
	eventually(t, "it is forgotten", func() bool { return names(idle.Known()) == "idle second" })
	if lone := (*cluster.Fleet)(nil).Campaign("job"); !lone.Leads() || !lone.ShouldRun() {
		t.Error("a lone host does not do its own jobs")
	}
}

func TestAFleetOutlastsEtcd(t *testing.T) {
	t.Parallel()
	c := clustertest.New(t)
	a, b := c.Join(t, "a"), c.Join(t, "b")
	clustertest.Await(t, a, b)
	heard, job := listen(b, "k/"), b.Campaign("job")
	a.Campaign("job")
	client := etcdClient(t, c)
	for range 50 { // so that the next etcd's revisions are lower
		must(client.Put(t.Context(), "other", ""))(t)
	}

	c.Etcd.Stop()
	eventually(t, "both have noticed", func() bool { return a.Problem() != nil && b.Problem() != nil })
	b.Backdate(3 * cluster.LeaseTTL)
	if a.AnnounceNow(t.Context(), "k/direct"); !heard("k/direct") || names(a.Nodes()) != "a b" || job.Leads() || !job.ShouldRun() {
		t.Errorf("without etcd: heard %v, sees %q, leads %v, runs %v", heard("k/direct"), names(a.Nodes()), job.Leads(), job.ShouldRun())
	}
	if _, err := b.LeaseIsStale(t.Context(), "a"); err == nil {
		t.Error("it judged a lease without etcd")
	}
	late := c.Join(t, "late", func(o *cluster.Options) {
		o.Operator = []byte("hash")
		o.Locate = func(context.Context, string) (string, error) { return b.Self().Address, nil }
	})
	b.HandleStream("who", func(ctx context.Context, conn net.Conn) { _, _ = conn.Write(b.Operators()[cluster.Caller(ctx)]) })
	if said := must(io.ReadAll(must(late.Dial(t.Context(), "b", "who"))(t)))(t); string(said) != "hash" {
		t.Errorf("the operator of a node that started without etcd: %q", said)
	}

	check(t, c.Etcd.RestartEmpty())
	eventually(t, "it is in contact", func() bool { return b.Problem() == nil })
	if isStale(t, b, "absent") {
		t.Error("it took an emptied etcd for proof of death")
	}
	eventually(t, "it has been told that it may have missed notices", func() bool { return heard("") })
	clustertest.Await(t, a, b, late)
	client = etcdClient(t, c)
	must(client.Compact(t.Context(), must(client.Put(t.Context(), "other", ""))(t).Header.Revision, clientv3.WithCompactPhysical()))(t)
	a.Announce("k/after")
	eventually(t, "the watch works again", func() bool { return heard("k/after") })
	eventually(t, "all are back in etcd, and agree on a leader", func() bool {
		leader := late.Leaders()["job"]
		return leader != "" && a.Leaders()["job"] == leader && b.Leaders()["job"] == leader && a.Problem() == nil
	})
	if b.Backdate(cluster.LeaseTTL); !isStale(t, b, "absent") || isStale(t, b, "a") {
		t.Error("a lease later, it still cannot tell the dead from the living")
	}
}

func TestANodeCutOffFromEtcdIsStillReached(t *testing.T) {
	t.Parallel()
	c := clustertest.New(t)
	line := newWire(t, strings.TrimPrefix(c.Etcd.URL, "http://"))
	cutOff := c.Join(t, "cut-off", func(o *cluster.Options) { o.Etcd.URLs = []string{"http://" + line.address} })
	a := c.Join(t, "a")
	clustertest.Await(t, a, cutOff)
	was, is := cutOff.Campaign("job"), a.Campaign("job")
	eventually(t, "it leads", func() bool { return a.Leaders()["job"] == "cut-off" && !cutOff.RenewedAt().IsZero() })
	heard := listen(cutOff, "k/")

	line.cut.Lock()
	eventually(t, "the other leads", is.Leads)
	if was.Leads() || names(a.Nodes()) != "a" || names(a.Known()) != "a cut-off" {
		t.Errorf("it leads: %v; the other has %q of %q", was.Leads(), names(a.Nodes()), names(a.Known()))
	}
	eventually(t, "its lease is stale", func() bool { return isStale(t, a, "cut-off") })
	if a.AnnounceNow(t.Context(), "k/direct"); !heard("k/direct") {
		t.Error("it cannot be reached")
	}
	line.cut.Unlock()
	clustertest.Await(t, a, cutOff)
	if isStale(t, a, "cut-off") || !is.Leads() {
		t.Error("its return did not renew its lease, or unseated the leader")
	}
}

func TestAFrozenNodeFailsItsCallsAndIsReportedToAll(t *testing.T) {
	t.Parallel()
	c := clustertest.New(t)
	var line *wire
	frozen := c.Join(t, "a", func(o *cluster.Options) { line = newWire(t, o.Address); o.Address = line.address })
	bystander, caller, other := c.Join(t, "b"), c.Join(t, "c"), c.Join(t, "d") // b keeps links only to c and d
	clustertest.Await(t, frozen, bystander, caller, other)
	var suspected, doubted atomic.Bool
	caller.OnSuspect(func(n cluster.Node) { suspected.CompareAndSwap(false, n.ID == "a" && n.Unreachable) })
	bystander.OnDoubt(func(id string) { doubted.CompareAndSwap(false, id == "a") })
	frozen.HandleStream("echo", func(_ context.Context, conn net.Conn) { _, _ = io.Copy(conn, conn) })
	conn := must(caller.Dial(t.Context(), "a", "echo"))(t)

	line.cut.Lock()
	if _, err := conn.Read(make([]byte, 1)); err == nil || errors.Is(err, io.EOF) || errors.Is(err, cluster.ErrUnreachable) {
		t.Errorf("a call that may have been served ended with %v", err)
	}
	eventually(t, "it is suspected and doubted", func() bool { return suspected.Load() && doubted.Load() })
	line.cut.Unlock()
	eventually(t, "it is trusted again", func() bool { n, _ := caller.Node("a"); return n.TakesWork() })
}

func TestTwinsThatStartedApartEndWithOne(t *testing.T) {
	t.Parallel()
	c := clustertest.New(t)
	var line *wire
	elder := c.Join(t, "twin", func(o *cluster.Options) { line = newWire(t, o.Address); o.Address = line.address })
	line.cut.Lock()
	defer line.cut.Unlock()
	younger := c.Join(t, "twin")
	select {
	case err := <-younger.Failed():
		wantError(t, err, "is a copy of the other")
	case err := <-elder.Failed():
		t.Errorf("the elder gave way: %v", err)
	}
}
