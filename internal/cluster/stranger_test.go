package cluster_test

import (
	"context"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/hob/hob/internal/cluster"
	"github.com/hob/hob/internal/cluster/clustertest"
	"github.com/hob/hob/internal/cluster/etcdtest"
	"github.com/hob/hob/internal/seal"
)

func withOtherKeys(o *cluster.Options) { o.Keys = seal.NewRandomKeyring() }

func names(nodes []cluster.Node) string {
	var all []string
	for _, n := range nodes {
		all = append(all, n.Name)
	}
	return strings.Join(all, " ")
}

func etcdClient(t *testing.T, c *clustertest.Cluster) *clientv3.Client {
	client := must(c.Etcd.Client())(t)
	t.Cleanup(func() { _ = client.Close() })
	return client
}

// greet says hello as a node, and returns all that the other side sends before it hangs up or has said hello too.
func greet(t *testing.T, address string, config *tls.Config, id string) ([]byte, error) {
	plain := must(net.Dial("tcp", address))(t)
	defer plain.Close()
	must(io.WriteString(plain, cluster.Greeting))(t)
	config.InsecureSkipVerify = true
	conn, hello := tls.Client(plain, config), `{"format":1,"id":"`+id+`"}`
	if _, err := conn.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(hello))), hello...)); err != nil {
		return nil, err
	}
	return io.ReadAll(io.LimitReader(conn, 4))
}

func TestAStrangerCannotUseTheLink(t *testing.T) {
	t.Parallel()
	c := clustertest.New(t)
	a, b := c.Join(t, "a"), c.Join(t, "b")
	var served atomic.Int64
	a.HandleStream("secret", func(context.Context, net.Conn) { served.Add(1) })
	findsA := func(o *cluster.Options) {
		o.Locate = func(context.Context, string) (string, error) { return a.Self().Address, nil }
	}
	stranger := c.Join(t, "b", withOtherKeys, findsA)

	if said, err := greet(t, a.Self().Address, b.LinkTLS(), "b"); len(said) == 0 {
		t.Fatalf("a member was refused: %v", err)
	}
	old := b.LinkTLS()
	old.MinVersion, old.MaxVersion = tls.VersionTLS12, tls.VersionTLS12
	for what, config := range map[string]*tls.Config{"no certificate": {}, "another store's key": stranger.LinkTLS(), "TLS 1.2": old} {
		if said, err := greet(t, a.Self().Address, config, "b"); len(said) > 0 || err == nil {
			t.Errorf("with %s it was told %q, %v", what, said, err)
		}
	}
	_, err := stranger.Dial(t.Context(), "a", "secret")
	wantError(t, err, "another store")

	_, err = c.Join(t, "misled", findsA).Dial(t.Context(), "elsewhere", "secret")
	wantError(t, err, "another node")
	if served.Load() != 0 || names(stranger.Known()) != "b" {
		t.Errorf("%d streams were served, and the stranger knows %q", served.Load(), names(stranger.Known()))
	}
}

func TestWhoeverCanWriteEtcdCannotJoinOrForgeANotice(t *testing.T) {
	t.Parallel()
	c := clustertest.New(t)
	a := c.Join(t, "a")
	b := c.Join(t, "b", func(o *cluster.Options) { o.Operator = []byte("the operator's hash") })
	heard := make(chan string, 16)
	a.OnNotice("tokens/", func(_ context.Context, key string) { heard <- key })
	clustertest.Await(t, a, b)
	client, prefix := etcdClient(t, c), "/hob/"+c.Keys.ID()+"/"
	lease := clientv3.WithLease(must(client.Grant(t.Context(), 600))(t).ID)

	genuine := string(must(client.Get(t.Context(), prefix+"nodes/b"))(t).Kvs[0].Value)
	if strings.Contains(genuine, "127.0.0.1") || strings.Contains(genuine, "operator") {
		t.Errorf("a record can be read: %q", genuine)
	}
	_, foreign := c.Join(t, "x", withOtherKeys).RecordAs("foreign", time.Now())
	_, stale := b.RecordAs("stale", time.Now().Add(-time.Hour))
	for key, value := range map[string]string{
		"nodes/plain": `{"format":1,"id":"plain","name":"plain"}`, "nodes/foreign": foreign, "nodes/copy": genuine, "nodes/stale": stale,
		"notices/plain": `{"keys":["tokens/forged"]}`, "notices/copy": genuine,
	} {
		must(client.Put(t.Context(), prefix+key, value, lease))(t)
	}
	b.Announce("tokens/real") // which the watch brings after those
	if key := <-heard; key != "tokens/real" || len(heard) > 0 || names(a.Known()) != "a b" || len(a.Operators()) != 1 {
		t.Errorf("it heard %q, and knows %q", key, names(a.Known()))
	}

	must(client.Delete(t.Context(), prefix+"nodes/b"))(t)
	eventually(t, "the record is back", func() bool { return must(client.Get(t.Context(), prefix+"nodes/b"))(t).Count == 1 })
}

func TestANewerNodeIsRefusedByName(t *testing.T) {
	t.Parallel()
	c := clustertest.New(t)
	newer := c.Join(t, "newer", func(o *cluster.Options) { o.Operator = []byte("hash") })
	newer.PretendToBeNewer("9.9.9")
	a := c.Join(t, "a")
	eventually(t, "it is refused", func() bool { n, _ := a.Node("newer"); return n.Problem != "" })
	_, err := a.Dial(t.Context(), "newer", "any")
	wantError(t, err, `"newer"`, "hob 9.9.9", "format 2", "upgrade this node")
	if n, _ := a.Node("newer"); !errors.Is(err, cluster.ErrNewerFormat) || n.TakesWork() || len(a.Operators()) > 0 {
		t.Errorf("got %v for %+v", err, n)
	}
}

func TestMistakesAreRefusedAtTheStart(t *testing.T) {
	t.Parallel()
	c := &clustertest.Cluster{Etcd: etcdtest.Start(t, etcdtest.Options{TLS: true, Auth: true}), Keys: seal.NewRandomKeyring()}
	a, b := c.Join(t, "a"), c.Join(t, "b")
	clustertest.Await(t, a, b)
	var good cluster.Etcd
	for want, mistake := range map[string]func(*cluster.Options){
		"is a copy of the other":     func(o *cluster.Options) { o.ID, good = "a", o.Etcd },
		"choose another --node-name": func(o *cluster.Options) { o.Name = "a" },
		"does not lead to this node": func(o *cluster.Options) { o.Address = a.Self().Address },
		"HOB_ETCD_PASSWORD":          func(o *cluster.Options) { o.Etcd.Password = "wrong" },
	} {
		_, err := c.Try(t, "c", mistake)
		wantError(t, err, want)
	}
	if names(a.Nodes()) != "a b" || names(b.Known()) != "a b" {
		t.Errorf("afterwards they know %q and %q", names(a.Known()), names(b.Known()))
	}
	check(t, good.Check(t.Context()))
	good.CACert = ""
	wantError(t, good.Check(t.Context()), "certificate", "--etcd-ca-cert")
}
