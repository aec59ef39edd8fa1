package e2e

import (
	"context"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/hob/hob/client"
)

// awaitNodes waits until a node sees so many that are ready, and returns what it sees.
func (h *host) awaitNodes(t *testing.T, count int) (list client.NodeList) {
	t.Helper()
	eventually(t, "the nodes see each other", func() bool {
		list = must(h.Client.Nodes(within(t)))(t)
		return len(list.Nodes) == count && !slices.ContainsFunc(list.Nodes, func(n client.Node) bool { return n.State != client.NodeReady })
	})
	return list
}

func (h *host) holding(t *testing.T, token string) *client.Client {
	return must(client.New(client.Options{URL: h.URL, Token: token}))(t)
}

// openWatch returns a function that waits for the server to end the stream.
func (h *host) openWatch(t *testing.T, token string) (awaitEnd func()) {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	request := must(http.NewRequestWithContext(ctx, http.MethodGet, h.URL+"/v1/sprites", nil))(t)
	request.Header = http.Header{"Authorization": {"Bearer " + token}, "Accept": {"application/x-ndjson"}}
	reply, err := http.DefaultClient.Do(request) //nolint:bodyclose // by awaitEnd
	check(t, err)
	equal(t, "the watch", reply.Header.Get("Content-Type"), "application/x-ndjson")
	return func() {
		defer cancel()
		defer reply.Body.Close()
		for err == nil {
			_, err = reply.Body.Read(make([]byte, 4096))
		}
		check(t, ctx.Err())
	}
}

func TestAFleetSharesItsOperatorsAndRevocations(t *testing.T) {
	t.Parallel()
	f := newFleet(t, 0)
	a, b := f.add(t), f.add(t, "--region", "eu", "--advertise", spareAddress(t))
	for _, node := range f.nodes {
		list := node.awaitNodes(t, 2)
		if !list.Fleet || list.Problem != "" || list.Nodes[0].Name == list.Nodes[1].Name || list.Nodes[0].Self == list.Nodes[1].Self {
			t.Errorf("it sees %+v", list)
		}
	}
	eventually(t, "the first node leads", func() bool {
		return slices.ContainsFunc(b.awaitNodes(t, 2).Nodes, func(n client.Node) bool { return !n.Self && slices.Contains(n.Leads, "alarms") })
	})

	revoke := func() {
		token := must(a.Client.CreateToken(within(t), client.TokenRequest{Name: "ci"}))(t)
		awaitEnd := b.openWatch(t, token.Token)
		check(t, a.Client.RevokeToken(within(t), token.ID))
		if _, err := b.holding(t, token.Token).Nodes(within(t)); err == nil || !strings.Contains(err.Error(), "revoked") {
			t.Errorf("the other node's answer to a revoked token: %v", err)
		}
		awaitEnd()
	}
	revoke()
	f.etcd.Stop()
	revoke()
	eventually(t, "it says that etcd is away", func() bool { return b.awaitNodes(t, 2).Problem != "" })
	check(t, f.etcd.RestartEmpty())

	own := f.prepare(t)
	own.Env = []string{"HOB_ADMIN_TOKEN=of-the-third"}
	own.startForTest(t)
	a.awaitNodes(t, 3)
	must(a.holding(t, "of-the-third").Nodes(within(t)))(t)
	check(t, own.Stop())
	a.awaitNodes(t, 2)
	if _, err := a.holding(t, "of-the-third").Nodes(within(t)); err == nil {
		t.Error("the token of a node that has left still works")
	}

	twin := f.prepare(t)
	check(t, os.WriteFile(filepath.Join(twin.Data, "host.json"), must(os.ReadFile(filepath.Join(a.Data, "host.json")))(t), 0o600))
	if err := twin.Start(within(t)); err == nil || !strings.Contains(err.Error(), "is a copy of the other") {
		t.Errorf("a copied data folder: %v", err)
		twin.Kill()
	}
}

func spareAddress(t *testing.T) string {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))(t)
	defer listener.Close()
	return listener.Addr().String()
}
