//go:build full

package e2e

import (
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netns"
	"golang.org/x/sys/unix"

	"github.com/hob/hob/internal/catalog"
	"github.com/hob/hob/internal/cluster/etcdtest"
	"github.com/hob/hob/internal/rig"
	"github.com/hob/hob/internal/rig/headlog"
	"github.com/hob/hob/internal/seal"
	"github.com/hob/hob/internal/server"
	"github.com/hob/hob/internal/store/s3/s3test"
)

// dropTable is the routing table that drops every packet.
const dropTable = 100

// machine is a network namespace with one address. The test's own namespace is its router.
type machine struct {
	address   string
	namespace netns.NsHandle
}

func (m machine) enter() error { return netns.Set(m.namespace) }

// onOwnThread is for work that changes its thread's namespace. The thread ends with it.
func onOwnThread(t *testing.T, work func() error) {
	t.Helper()
	result := make(chan error)
	go func() {
		runtime.LockOSThread()
		result <- work()
	}()
	check(t, <-result)
}

func newMachine(t *testing.T, number int) (m machine) {
	t.Helper()
	name, gateway := fmt.Sprint("machine", number), fmt.Sprintf("10.77.%d.1", number)
	m.address = fmt.Sprintf("10.77.%d.2", number)
	onOwnThread(t, func() (err error) {
		m.namespace, err = netns.New()
		return err
	})
	t.Cleanup(func() { _ = m.namespace.Close() })
	check(t, netlink.LinkAdd(&netlink.Veth{LinkAttrs: netlink.LinkAttrs{Name: name}, PeerName: "eth0", PeerNamespace: netlink.NsFd(m.namespace)}))
	inside := must(netlink.NewHandleAt(m.namespace))(t)
	defer inside.Close()
	up := func(in *netlink.Handle, name, address string) {
		link := must(in.LinkByName(name))(t)
		check(t, in.AddrReplace(link, must(netlink.ParseAddr(address))(t)))
		check(t, in.LinkSetUp(link))
	}
	up(new(netlink.Handle), name, gateway+"/24")
	up(inside, "eth0", m.address+"/24")
	up(inside, "lo", "127.0.0.1/8")
	check(t, inside.RouteAdd(&netlink.Route{Gw: net.ParseIP(gateway)}))
	return m
}

// cut has the router drop, silently, all that passes between two machines.
func cut(t *testing.T, a, b machine) (heal func()) {
	t.Helper()
	var rules []*netlink.Rule
	for _, ends := range [][2]machine{{a, b}, {b, a}} {
		rule := netlink.NewRule()
		rule.Src, rule.Dst, rule.Table = netlink.NewIPNet(net.ParseIP(ends[0].address)), netlink.NewIPNet(net.ParseIP(ends[1].address)), dropTable
		check(t, netlink.RuleAdd(rule))
		rules = append(rules, rule)
	}
	return func() {
		for _, rule := range rules {
			check(t, netlink.RuleDel(rule))
		}
	}
}

// siteNode has a region of its own name, so that a sprite can be put on it.
type siteNode struct {
	*host
	machine
	name string
}

// signalAll reaches the server and its VMMs, as the freezing of a whole machine does.
func (n siteNode) signalAll(signal syscall.Signal) {
	for _, pid := range append([]int{n.PID()}, n.Machines()...) {
		_ = syscall.Kill(pid, signal) // a VMM may just have ended
	}
}

// site is three nodes, an etcd and a MinIO, each on a machine of its own. It needs inOwnNetwork.
type site struct {
	nodes           []siteNode
	etcd            *etcdtest.Server
	etcdAt, storeAt machine
	heads           *headlog.Recorder
}

func newSite(t *testing.T, args ...string) *site {
	t.Helper()
	check(t, netlink.LinkSetUp(must(netlink.LinkByName("lo"))(t)))
	check(t, os.WriteFile("/proc/sys/net/ipv4/ip_forward", []byte("1"), 0))
	check(t, netlink.RouteAdd(&netlink.Route{Dst: must(netlink.ParseIPNet("0.0.0.0/0"))(t), Type: unix.RTN_BLACKHOLE, Table: dropTable}))
	s := &site{etcdAt: newMachine(t, 10), storeAt: newMachine(t, 11)}
	s.etcd = etcdtest.Start(t, etcdtest.Options{Host: s.etcdAt.address, Enter: s.etcdAt.enter})

	seeded := must(seed())(t)
	key := string(must(os.ReadFile(server.MasterKeyPath(seeded)))(t))
	store := s.startStore(t, filepath.Join(seeded, "store"), must(seal.ParseMasterKey(key))(t))
	for i := range 3 {
		n := siteNode{machine: newMachine(t, i), name: fmt.Sprint("node", i)}
		data := newData(t)
		check(t, os.RemoveAll(filepath.Join(data, "store")))
		check(t, os.Remove(server.MasterKeyPath(data)))
		check(t, os.WriteFile(filepath.Join(data, "host.json"), fmt.Appendf(nil, `{"version":1,"id":%q}`, hostAt(n.address)), 0o600))
		n.host = &host{&rig.Server{Data: data, Enter: n.machine.enter, Env: append(s3test.Env(), "HOB_MASTER_KEY="+key), Args: append([]string{
			"--pool", "0", "--listen", n.address + ":7788", "--store", store, "--etcd", s.etcd.URL, "--node-name", n.name, "--region", n.name,
		}, args...)}}
		n.startForTest(t)
		t.Cleanup(n.Kill) // which spares the test the handing round of its sprites
		s.nodes = append(s.nodes, n)
	}
	return s
}

// hostAt is the id of the node at an address, by which the proxy knows who writes.
func hostAt(address string) string { return "host-" + address }

// startStore returns the URL of a copy of a folder store, behind a proxy that records the history of its heads.
func (s *site) startStore(t *testing.T, folder string, master seal.MasterKey) string {
	t.Helper()
	s3 := must(s3test.StartIn(t.Context(), s3test.MinIO, scratch, s3test.Place{Host: s.storeAt.address, Enter: s.storeAt.enter}))(t)
	t.Cleanup(func() { _ = s3.Close() })
	bucket := must(copyToBucketOf(s3, folder))(t)
	records := must(catalog.Open(t.Context(), catalog.Options{Store: must(s3.Open(t.Context(), bucket))(t), Master: master, HostID: "test"}))(t)
	check(t, records.Close())
	s.heads = &headlog.Recorder{
		Next: &http.Transport{MaxIdleConnsPerHost: 64, DisableCompression: true}, Keys: records.Keys(),
		HostOf: func(r *http.Request) string { address, _, _ := net.SplitHostPort(r.RemoteAddr); return hostAt(address) },
	}
	proxy := &http.Server{Handler: &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			r.Out.URL.Scheme, r.Out.URL.Host = "http", strings.TrimPrefix(string(s3.Endpoint), "http://")
		},
		Transport: s.heads, ErrorLog: log.New(io.Discard, "", 0),
	}}
	var listener net.Listener
	onOwnThread(t, func() (err error) {
		if err = s.storeAt.enter(); err == nil {
			listener, err = net.Listen("tcp", s.storeAt.address+":0")
		}
		return err
	})
	go func() { _ = proxy.Serve(listener) }()
	t.Cleanup(func() { _ = proxy.Close() })
	return s3test.Endpoint("http://" + listener.Addr().String()).URL(bucket)
}
