//go:build full

package e2e

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/hob/hob/client"
	"github.com/hob/hob/internal/rig"
)

func TestFullE2BVolumeKeepsWhatItAcknowledgedThroughKillNine(t *testing.T) {
	h := newHost(t)
	alone, mounted := h.newE2BVolume(t, rig.Token, "alone"), h.newE2BVolume(t, rig.Token, "mounted")
	must(h.Client.AttachVolume(within(t), h.newSprite(t), "mounted", client.AttachRequest{}))(t)
	for _, v := range []e2bVolume{mounted, alone} {
		h.e2bVolumeWants(t, http.StatusCreated, v.Token, "PUT", v.file("kept"), "contents")
		h.e2bVolumeWants(t, http.StatusCreated, v.Token, "PUT", v.file("removed"), "x")
		h.e2bVolumeWants(t, http.StatusNoContent, v.Token, "DELETE", "/volumecontent/"+v.VolumeID+"/path?path=removed", "")
	}
	h.Kill()
	check(t, h.Start(t.Context()))
	for _, v := range []e2bVolume{mounted, alone} {
		equal(t, "the file in "+v.Name, h.e2bVolumeWants(t, http.StatusOK, v.Token, "GET", v.file("kept"), ""), "contents")
		h.e2bVolumeWants(t, http.StatusNotFound, v.Token, "GET", v.file("removed"), "")
	}
}

func TestFullE2BVolumeGoesToAReaderDespiteAStalledUpload(t *testing.T) {
	h := newHost(t)
	v, reader := h.newE2BVolume(t, rig.Token, "data"), h.newSprite(t)
	h.e2bVolumeWants(t, http.StatusCreated, v.Token, "PUT", v.file("f"), "old")

	body, feed := io.Pipe()
	defer feed.Close()
	stalled := must(http.NewRequestWithContext(within(t), http.MethodPut, h.URL+v.file("f&force=true"), body))(t)
	stalled.Header.Set("Authorization", "Bearer "+v.Token)
	status := make(chan int, 1)
	go func() {
		defer close(status)
		if response, err := http.DefaultClient.Do(stalled); err == nil {
			status <- response.StatusCode
			_ = response.Body.Close()
		}
	}()
	must(io.Copy(feed, strings.NewReader(strings.Repeat("x", 16<<20))))(t) // more than the sockets hold, so the write has begun

	must(h.Client.AttachVolume(within(t), reader, "data", client.AttachRequest{ReadOnly: true}))(t)
	equal(t, "the stalled upload's status", <-status, http.StatusConflict)
	equal(t, "what the reader has", h.sh(t, reader, "cat /mnt/data/*"), "old")
	equal(t, "what is read from outside", h.e2bVolumeWants(t, http.StatusOK, v.Token, "GET", v.file("f"), ""), "old")
	contains(t, "a write", h.e2bVolumeWants(t, http.StatusConflict, v.Token, "PUT", v.file("g"), "x"), "read-only")
	eventually(t, "only the reader's machine is left", func() bool { return len(h.Machines()) == 1 })
}
