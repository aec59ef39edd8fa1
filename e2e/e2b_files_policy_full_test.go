//go:build full

package e2e

import (
	"io"
	"net/http"
	"testing"

	"github.com/hob/hob/client"
	"github.com/hob/hob/internal/rig"
)

func TestFullE2BFilesKeepToThePrivilegesPolicy(t *testing.T) {
	t.Parallel()
	h := shared(t)
	volume := h.newE2BVolume(t, rig.Token, newName())
	box := h.newEnvdBox(t, `"templateID":"base","volumeMounts":[{"name":"`+volume.Name+`","path":"/mnt/data"}]`)
	post := func(want int, path, kind, body string) string {
		t.Helper()
		status, rest := box.open(t, http.MethodPost, path, []byte(body), "Content-Type", kind, "X-Metadata-Kind", "note")
		answer := string(must(io.ReadAll(rest))(t))
		equal(t, path+": "+answer, status, want)
		return answer
	}
	write := func(want int, path string) string {
		t.Helper()
		return post(want, "/files?path="+path, "application/octet-stream", "new")
	}
	ask := func(want int, method, message string) string {
		t.Helper()
		return post(want, "/filesystem.Filesystem/"+method, "application/json", message)
	}

	check(t, h.Client.SetPrivileges(within(t), box.ID, client.PrivilegesPolicy{Profile: "minimal"}))
	write(http.StatusOK, "/etc/own&username=root")
	write(http.StatusForbidden, "/proc/sys/vm/swappiness&username=root")

	check(t, h.Client.SetPrivileges(within(t), box.ID, client.PrivilegesPolicy{Profile: "minimal", NoNewPrivileges: true}))
	watcher := ask(http.StatusOK, "CreateWatcher", `{"path":"~","recursive":true,"includeEntry":true}`)
	write(http.StatusOK, "a/b")
	write(http.StatusOK, "a/b")
	contains(t, "the metadata", ask(http.StatusOK, "Move", `{"source":"a/b","destination":"c/d"}`), `"note"`)
	contains(t, "the events", ask(http.StatusOK, "GetWatcherEvents", watcher), `"c/d"`)
	equal(t, "the owners", box.sh(t, "stat -c %U a c c/d"), "user\nuser\nuser")

	write(http.StatusForbidden, "/etc/own")
	contains(t, "a write as root", write(http.StatusForbidden, "/etc/own&username=root"), "noNewPrivileges")
	status, _ := box.get(t, "/files?path=/etc/shadow")
	equal(t, "a read of root's file", status, http.StatusForbidden)
	for method, path := range map[string]string{"Remove": "/etc/own", "MakeDir": "/etc/more", "ListDir": "/root", "CreateWatcher": "/root"} {
		ask(http.StatusForbidden, method, `{"path":"`+path+`"}`)
	}

	h.e2bVolumeWants(t, http.StatusCreated, volume.Token, "PUT", volume.file("f"), "from outside")
	equal(t, "the volume's file", box.sh(t, "cat /mnt/data/f; ln -s /etc/shadow /mnt/data/link"), "from outside")
	h.e2bVolumeWants(t, http.StatusNotFound, volume.Token, "GET", volume.file("link"), "")
}
