package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/hob/hob/internal/cluster/etcdtest"
	"github.com/hob/hob/internal/rig"
)

// fleet is servers that share a folder store, its key and a real etcd.
type fleet struct {
	nodes []*host
	etcd  *etcdtest.Server
	store string // its URL
	args  []string
}

// newFleet starts n nodes, each with args. They have no pool unless args say so.
func newFleet(t *testing.T, n int, args ...string) *fleet {
	t.Helper()
	f := &fleet{etcd: etcdtest.Start(t, etcdtest.Options{}), store: "file://" + filepath.Join(newData(t), "store"), args: args}
	for range n {
		f.add(t)
	}
	return f
}

// add starts one more node.
func (f *fleet) add(t *testing.T, args ...string) *host {
	t.Helper()
	h := f.prepare(t, args...)
	h.startForTest(t)
	f.nodes = append(f.nodes, h)
	return h
}

// prepare returns a node that has not been started. Its data folder has the key and a template.
func (f *fleet) prepare(t *testing.T, args ...string) *host {
	t.Helper()
	data := newData(t)
	check(t, os.RemoveAll(filepath.Join(data, "store")))
	return &host{&rig.Server{Data: data, Args: slices.Concat([]string{"--pool", "0", "--store", f.store, "--etcd", f.etcd.URL}, f.args, args)}}
}
