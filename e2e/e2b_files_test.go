package e2e

import (
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/hob/hob/client"
	"github.com/hob/hob/internal/auth"
	"github.com/hob/hob/internal/rig"
)

func TestE2BFilesFromJS(t *testing.T) {
	t.Parallel()
	shared(t).runE2BNode(t, "files.test.ts")
}

func TestE2BFilesFromPython(t *testing.T) {
	t.Parallel()
	shared(t).runE2BPytest(t, "test_files.py")
}

func TestE2BVolumesFromJS(t *testing.T) {
	t.Parallel()
	shared(t).runE2BNode(t, "volumes.test.ts")
}

type e2bVolume struct{ VolumeID, Name, Token string }

// e2bVolumeCall sends a token as an API key, or on a content route as a bearer.
func (h *host) e2bVolumeCall(t *testing.T, token, method, path, body string) (status int, answer string) {
	t.Helper()
	request := must(http.NewRequestWithContext(within(t), method, h.URL+path, strings.NewReader(body)))(t)
	if strings.HasPrefix(path, "/volumecontent/") {
		request.Header.Set("Authorization", "Bearer "+token)
	} else {
		request.Header.Set("X-API-Key", auth.E2BKey(token))
	}
	response, err := http.DefaultClient.Do(request)
	check(t, err)
	defer response.Body.Close()
	return response.StatusCode, string(must(io.ReadAll(response.Body))(t))
}

func (h *host) e2bVolumeWants(t *testing.T, want int, token, method, path, body string) string {
	t.Helper()
	status, answer := h.e2bVolumeCall(t, token, method, path, body)
	equal(t, method+" "+path+": "+answer, status, want)
	return answer
}

func (h *host) newE2BVolume(t *testing.T, token, name string) (v e2bVolume) {
	t.Helper()
	check(t, json.Unmarshal([]byte(h.e2bVolumeWants(t, http.StatusCreated, token, "POST", "/volumes", `{"name":"`+name+`"}`)), &v))
	return v
}

func (v e2bVolume) file(path string) string {
	return "/volumecontent/" + v.VolumeID + "/file?path=" + path
}

func TestE2BVolumeTokensStayWithinTheirVolumeAndTheirKey(t *testing.T) {
	t.Parallel()
	h, prefix := shared(t), newName()+"-"
	key := must(h.Client.CreateToken(within(t), client.TokenRequest{Name: newName(), Prefix: prefix}))(t)
	own, foreign := h.newE2BVolume(t, key.Token, "data"), h.newE2BVolume(t, rig.Token, strings.ToUpper(prefix)+"data")
	equal(t, "the volume as hob names it", must(h.Client.Volume(within(t), prefix+"data"))(t).ID, own.VolumeID)

	listed := h.e2bVolumeWants(t, http.StatusOK, key.Token, "GET", "/volumes", "")
	equal(t, "what the key lists", strings.TrimSpace(listed), `[{"volumeID":"`+own.VolumeID+`","name":"data"}]`)
	h.e2bVolumeWants(t, http.StatusNotFound, key.Token, "GET", "/volumes/"+foreign.VolumeID, "")
	h.e2bVolumeWants(t, http.StatusNotFound, key.Token, "DELETE", "/volumes/"+foreign.VolumeID, "")
	h.e2bVolumeWants(t, http.StatusUnauthorized, own.Token, "GET", "/volumes", "")
	for _, token := range []string{"", foreign.Token, key.Token, own.Token[:len(own.Token)-2]} {
		h.e2bVolumeWants(t, http.StatusUnauthorized, token, "PUT", own.file("f"), "x")
	}

	h.e2bVolumeWants(t, http.StatusBadRequest, own.Token, "PUT", own.file("f&uid=-1"), "x")
	check(t, h.Client.RevokeToken(within(t), key.ID))
	h.e2bVolumeWants(t, http.StatusUnauthorized, own.Token, "PUT", own.file("f&uid=-1"), "x")
	for _, v := range []e2bVolume{own, foreign} {
		h.e2bVolumeWants(t, http.StatusNoContent, rig.Token, "DELETE", "/volumes/"+v.VolumeID, "")
	}
}
