package e2e

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/hob/hob/client"
	"github.com/hob/hob/internal/rig"
)

func TestE2BTemplatesFromJS(t *testing.T) {
	t.Parallel()
	shared(t).runE2BNode(t, "templates.test.ts")
}

func TestE2BTemplatesFromPython(t *testing.T) {
	t.Parallel()
	shared(t).runE2BPytest(t, "test_templates.py")
}

// templateUser calls the routes for templates with one token.
type templateUser struct {
	t *testing.T
	*host
	key string
}

// templateAnswer has the fields of any of their replies.
type templateAnswer struct {
	TemplateID, BuildID, SandboxID, SnapshotID, URL, Status, Message string

	Present bool
	Reason  struct{ Message, Step string }
}

func (u templateUser) want(status int, method, path, body string) (answer templateAnswer) {
	u.t.Helper()
	request := must(http.NewRequestWithContext(within(u.t), method, u.URL+strings.TrimPrefix(path, u.URL), strings.NewReader(body)))(u.t)
	request.Header.Set("X-API-Key", u.key)
	response, err := http.DefaultClient.Do(request)
	check(u.t, err)
	defer response.Body.Close()
	text := must(io.ReadAll(response.Body))(u.t)
	if response.StatusCode != status {
		u.t.Fatalf("%s %s: got %d, want %d: %s", method, path, response.StatusCode, status, text)
	} else if bytes.HasPrefix(text, []byte("{")) {
		check(u.t, json.Unmarshal(text, &answer))
	}
	return answer
}

// begin returns the path of the build.
func (u templateUser) begin(name, recipe string) string {
	u.t.Helper()
	b := u.want(202, "POST", "/v3/templates", `{"name": "`+name+`"}`)
	path := "/templates/" + b.TemplateID + "/builds/" + b.BuildID
	u.want(202, "POST", "/v2"+path, recipe)
	return path
}

func (u templateUser) await(path string) (answer templateAnswer) {
	u.t.Helper()
	eventually(u.t, "the end of the build", func() bool {
		answer = u.want(200, "GET", path+"/status", "")
		return answer.Status != "building"
	})
	return answer
}

func (u templateUser) build(name, recipe string) templateAnswer {
	u.t.Helper()
	answer := u.await(u.begin(name, recipe))
	if answer.Status != "ready" {
		u.t.Fatalf("the build of %s failed: %+v", name, answer.Reason)
	}
	return answer
}

func TestE2BTemplatesStayWithinATokensPrefix(t *testing.T) {
	t.Parallel()
	h := shared(t)
	admin := templateUser{t, h, rig.Token}
	limited := templateUser{t, h, must(h.Client.CreateToken(within(t), client.TokenRequest{Name: "templates", Prefix: "tpl-"}))(t).Token}
	theirs := admin.build("scoped", `{}`)
	one := "/templates/" + theirs.TemplateID
	waiting := admin.want(202, "POST", "/v3/templates", `{"name": "scoped:next"}`)
	for _, path := range []string{"/v2" + one, one + "/tags", one + "/files/abc", one + "/builds/" + theirs.BuildID + "/status", "/templates/aliases/scoped"} {
		limited.want(404, "GET", path, "")
	}
	limited.want(404, "POST", "/v2"+one+"/builds/"+waiting.BuildID, `{}`)
	limited.want(404, "POST", "/v2/sandboxes", `{"templateID": "`+theirs.TemplateID+`"}`)
	limited.want(404, "DELETE", one, "")
	equal(t, "the step that fails to find it", limited.await(limited.begin("derived", `{"fromTemplate": "scoped"}`)).Reason.Step, "base")

	admin.want(200, "PATCH", "/v2"+one, `{"public": true}`)
	equal(t, "the public one", limited.want(200, "GET", "/templates/aliases/scoped", "").TemplateID, theirs.TemplateID)
	limited.want(403, "DELETE", one, "")
	limited.want(403, "DELETE", "/templates/scoped:default", "")
	limited.want(403, "POST", "/templates/tags", `{"target": "scoped", "tags": ["mine"]}`)
	limited.want(403, "PATCH", one, `{"public": false}`)

	link := admin.want(201, "GET", one+"/files/abc", "").URL
	anybody := templateUser{t, h, ""}
	anybody.want(401, "PUT", link+"x", "no tar")
	anybody.want(200, "PUT", link, "no tar")
	anybody.want(401, "PUT", link, "no tar")
	equal(t, "it is present", admin.want(201, "GET", one+"/files/abc", "").Present, true)
	copying := `{"steps": [{"type": "ENV", "args": ["A", "b"]}, {"type": "COPY", "args": ["a", "b"], "filesHash": "abc"}]}`
	own := limited.await(limited.begin("scoped", copying))
	contains(t, "a copy of another's upload", own.Reason.Step+own.Reason.Message, "2COPY a b: its files have not been uploaded")
	contains(t, "a copy of no tar", admin.await(admin.begin("scoped", copying)).Reason.Message, "as a tar")
	equal(t, "they share an id", own.TemplateID == theirs.TemplateID, false)
	limited.build("scoped", `{}`)
	for reference, want := range map[string]string{"scoped": own.TemplateID, theirs.TemplateID: theirs.TemplateID, "default/scoped": theirs.TemplateID} {
		box := limited.want(201, "POST", "/v2/sandboxes", `{"templateID": "`+reference+`"}`)
		equal(t, "a sandbox of "+reference, box.TemplateID, want)
		limited.want(204, "DELETE", "/sandboxes/"+box.SandboxID, "")
	}
	limited.want(403, "DELETE", "/templates/default%2Fscoped", "")
	limited.want(403, "DELETE", one+":default", "")
	limited.want(204, "DELETE", "/templates/scoped", "")
	limited.want(204, "DELETE", "/templates/derived", "")

	equal(t, "its source", must(h.Client.Image(within(t), "scoped"))(t).Source, "template "+theirs.TemplateID)
	check(t, h.Client.RemoveImage(within(t), "scoped"))
	admin.want(404, "POST", "/v2/sandboxes", `{"templateID": "`+theirs.TemplateID+`"}`)
	admin.want(204, "DELETE", one, "")
	admin.want(404, "GET", "/v2"+one, "")
}
