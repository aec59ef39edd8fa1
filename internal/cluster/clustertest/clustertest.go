// Package clustertest makes fleets inside a test's own process, on a real etcd and real links over loopback.
package clustertest

import (
	"net"
	"testing"
	"time"

	"github.com/hob/hob/internal/cluster"
	"github.com/hob/hob/internal/cluster/etcdtest"
	"github.com/hob/hob/internal/seal"
)

// Cluster is what the nodes of one fleet share.
type Cluster struct {
	Etcd *etcdtest.Server
	Keys *seal.Keyring // set it to a catalog's before the first Join, if there is one
}

// New starts an etcd.
func New(t testing.TB) *Cluster {
	t.Helper()
	return &Cluster{Etcd: etcdtest.Start(t, etcdtest.Options{}), Keys: seal.NewRandomKeyring()}
}

// Join adds a ready node whose id and name are both name, until the test ends.
func (c *Cluster) Join(t testing.TB, name string, changes ...func(*cluster.Options)) *cluster.Fleet {
	t.Helper()
	fleet, err := c.Try(t, name, changes...)
	if err != nil {
		t.Fatal(err)
	}
	return fleet
}

// Try is Join for a node that may be refused.
func (c *Cluster) Try(t testing.TB, name string, changes ...func(*cluster.Options)) (*cluster.Fleet, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	t.Cleanup(func() { _ = listener.Close() })
	e := c.Etcd
	opts := cluster.Options{
		Etcd: cluster.Etcd{URLs: []string{e.URL}, CACert: e.CACert, Cert: e.Cert, Key: e.Key, User: e.User, Password: e.Password},
		Keys: c.Keys, ID: name, Name: name, Address: listener.Addr().String(), Version: "test", Status: cluster.Status{Ready: true},
	}
	for _, change := range changes {
		change(&opts)
	}
	fleet, err := cluster.New(opts)
	if err != nil {
		return nil, err
	}
	t.Cleanup(func() { _ = fleet.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go fleet.ServeLink(conn, func() {})
		}
	}()
	return fleet, fleet.Join(t.Context())
}

// Await waits until each of the nodes sees them all, and no other.
func Await(t testing.TB, nodes ...*cluster.Fleet) {
	t.Helper()
	for _, node := range nodes {
		for changed := node.Changed(); len(node.Nodes()) != len(nodes); changed = node.Changed() {
			select {
			case <-changed:
			case <-time.After(time.Minute):
				t.Fatalf("%s sees %+v, and not %d nodes", node.Self().Name, node.Nodes(), len(nodes))
			}
		}
	}
}
