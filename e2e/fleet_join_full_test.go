//go:build full

package e2e

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/hob/hob/client"
	"github.com/hob/hob/internal/cluster/etcdtest"
)

const startCounting = `setsid sh -c 'while :; do echo >>/tmp/ticks; sleep 0.2; done' >/dev/null 2>&1 </dev/null & echo $!`

func TestFullASingleHostJoinsWithNoMigration(t *testing.T) {
	t.Parallel()
	f := &fleet{etcd: etcdtest.Start(t, etcdtest.Options{})}
	first := newHost(t)
	name := must(first.Client.Create(within(t), client.CreateRequest{Name: newName()}))(t).Name
	pid := first.sh(t, name, "echo kept >~/note; "+startCounting)
	token := must(first.Client.CreateToken(within(t), client.TokenRequest{Name: "old"}))(t).Token
	if list := first.awaitNodes(t, 1); list.Fleet || list.Nodes[0].Name != must(os.Hostname())(t) || list.Nodes[0].Running != 1 {
		t.Errorf("alone, it lists %+v", list)
	}

	check(t, first.Stop())
	first.Args, f.store = append(first.Args, "--etcd", f.etcd.URL), "file://"+filepath.Join(first.Data, "store")
	check(t, first.Start(t.Context()))
	second := f.add(t)
	second.awaitNodes(t, 2)
	must(second.holding(t, token).Get(within(t), name))(t)
	equal(t, "its file and process", second.sh(t, name, "kill -0 "+pid+" && cat ~/note"), "kept")
}

func TestFullANodeWithNeitherStoreNorEtcdPausesItsSprites(t *testing.T) {
	t.Parallel()
	f := newFleet(t, 1)
	node, folder := f.nodes[0], strings.TrimPrefix(f.store, "file://")
	name := node.newSprite(t)
	pid := node.sh(t, name, startCounting)
	f.etcd.Stop()
	time.Sleep(12 * time.Second)
	equal(t, "without etcd", node.sh(t, name, "echo awake"), "awake")

	check(t, os.Rename(folder, folder+".away"))
	eventually(t, "it is paused", func() bool { return strings.Contains(node.statusOf(t, name).Problem, "neither the store nor etcd") })
	eventually(t, "its VMM has stopped", func() bool { return stoppedChildren(node.PID()) == 1 })
	check(t, os.Rename(folder+".away", folder))
	equal(t, "afterwards", node.sh(t, name, "kill -0 "+pid+" && echo alive"), "alive")
	equal(t, "stopped VMMs", stoppedChildren(node.PID()), 0)
}

func stoppedChildren(parent int) (count int) {
	paths, _ := filepath.Glob("/proc/[0-9]*/stat")
	for _, path := range paths {
		if stat, _ := os.ReadFile(path); strings.Contains(string(stat), ") T "+strconv.Itoa(parent)+" ") {
			count++
		}
	}
	return count
}
