//go:build full

package e2e

import (
	"net/http"
	"path/filepath"
	"testing"

	"github.com/hob/hob/client"
)

func TestFullE2BSandboxOutlivesItsServerAndItsStore(t *testing.T) {
	h := newHost(t)
	id := h.controlCreate(t, "", `{"templateID":"base","timeout":3600}`).SandboxID
	pid := h.sh(t, id, "setsid sleep 3600 >/dev/null 2>&1 & echo $!")
	backup := "file://" + t.TempDir()
	h.cliUser(t, "").ok("admin", "backup", backup)

	check(t, h.Stop())
	check(t, h.Start(t.Context()))
	eventually(t, "it wakes by itself", func() bool { return must(h.Client.Get(within(t), id))(t).Status == client.StatusRunning })
	equal(t, "its process", h.sh(t, id, "cat /proc/"+pid+"/comm"), "sleep")

	h.control(t, apiRequest{route: "POST /sandboxes/" + id + "/timeout", body: `{"timeout":3}`}).wantStatus(t, http.StatusNoContent)
	h.Kill()
	check(t, h.Start(t.Context()))
	eventually(t, "its deadline purges it", func() bool {
		return h.api(t, apiRequest{route: "GET S", sprite: id}).status == http.StatusNotFound
	})
	equal(t, "in the trash", len(must(h.Client.Deleted(within(t), client.ListOptions{}))(t).Sprites), 0)
	check(t, h.Stop())

	copied := newHost(t, "--store", backup, "--master-key-file", filepath.Join(h.Data, "master.key"))
	equal(t, "its state in the backup", apiJSON[controlBox](t, copied.control(t, apiRequest{route: "GET /sandboxes/" + id}), http.StatusOK).State, "running")
}
