package e2e

import (
	"cmp"
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"strings"

	"golang.org/x/crypto/ssh"

	"github.com/hob/hob/internal/auth"
)

type accessReply struct {
	status int
	header http.Header
	body   string
	asked  string // the request, whose words the reply may repeat
}

// field is the first JSON string of that name, at any depth.
func (r accessReply) field(name string) (value string) {
	if found := regexp.MustCompile(`"` + name + `":("[^"]*")`).FindStringSubmatch(r.body); found != nil {
		_ = json.Unmarshal([]byte(found[1]), &value)
	}
	return value
}

var (
	wildcardValue  = regexp.MustCompile(`\{([^={}]+)=([^}]*)\}`)
	accessAcronyms = strings.NewReplacer(" S", " /v1/sprites/{name=$SPRITE}", " B", " /sandboxes/{id=$BOX}")
)

// pattern is the route as its door registers it.
func (row accessRow) pattern() string {
	route, _, _ := strings.Cut(wildcardValue.ReplaceAllString(accessAcronyms.Replace(row.route), "{$1}"), "?")
	return strings.Replace(route, "WS ", "GET ", 1)
}

func (w *accessWorld) expand(c *accessCaller, text string) string {
	own := map[string]string{"OWN_TOKEN": url.QueryEscape(c.token), "OWN_PREFIX": c.prefix, "OWN_LINK": c.link}
	return os.Expand(text, func(name string) string { return cmp.Or(own[name], w.values[name]) })
}

func (w *accessWorld) target(c *accessCaller, row accessRow) (method, path string) {
	method, path, _ = strings.Cut(w.expand(c, wildcardValue.ReplaceAllString(accessAcronyms.Replace(row.route), "$2")), " ")
	return method, path
}

// overHTTP reads no more of an answer than could tell of a leak, since an export is long.
func (w *accessWorld) overHTTP(c *accessCaller, row accessRow, header map[string]string) accessReply {
	method, path := w.target(c, row)
	body := w.expand(c, row.body)
	headers := map[string]string{"Authorization": "", "Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
	if strings.Contains(body, "token=") || strings.Contains(body, "code=") {
		headers["Content-Type"] = "application/x-www-form-urlencoded"
	} else if body == "text" {
		headers["Content-Type"] = "application/octet-stream"
	}
	maps.Copy(headers, header)
	resp, err := apiTransport.RoundTrip(w.apiBuild(w.t, apiRequest{route: method + " " + path, body: body, header: headers}))
	check(w.t, err)
	defer resp.Body.Close()
	reply := accessReply{status: resp.StatusCode, header: resp.Header, asked: path + " " + body + " " + header["Host"] + header["E2b-Sandbox-Id"]}
	if reply.status != http.StatusSwitchingProtocols {
		reply.body = string(must(io.ReadAll(io.LimitReader(resp.Body, 64<<10)))(w.t))
	}
	return reply
}

func bearing(token string) map[string]string {
	if token == "" {
		return map[string]string{}
	}
	return map[string]string{"Authorization": "Bearer " + token}
}

func (w *accessWorld) overAPI(c *accessCaller, row accessRow) accessReply {
	reply := w.overHTTP(c, row, bearing(c.token))
	w.wantAsDescribed(c, row, reply)
	return reply
}

func (w *accessWorld) overE2B(c *accessCaller, row accessRow) accessReply {
	return w.overHTTP(c, row, map[string]string{"X-API-Key": auth.E2BKey(c.token)})
}

func (w *accessWorld) overVolume(c *accessCaller, row accessRow) accessReply {
	return w.overHTTP(c, row, bearing(c.volumeToken))
}

// overPort goes to a port of the sandbox's, with both of its tokens if the caller got them.
func (w *accessWorld) overPort(port string) func(*accessCaller, accessRow) accessReply {
	return func(c *accessCaller, row accessRow) accessReply {
		header := bearing(c.token)
		header["E2b-Sandbox-Id"], header["E2b-Sandbox-Port"] = w.values["BOX"], port
		header["X-Access-Token"], header["E2b-Traffic-Access-Token"] = c.accessToken, c.trafficToken
		return w.overHTTP(c, row, header)
	}
}

func (w *accessWorld) overURL(c *accessCaller, row accessRow) accessReply {
	header := bearing(c.token)
	if strings.Contains(row.route, "/.hob/") {
		clear(header)
	}
	header["Host"] = w.values["HOST"]
	return w.overHTTP(c, row, header)
}

func (w *accessWorld) overBrowser(c *accessCaller, row accessRow) accessReply {
	browser := w.visitor(w.t)
	form, err := browser.Get("http://" + w.values["HOST"] + "/.hob/sign-in?to=" + strings.TrimPrefix(row.route, "GET "))
	check(w.t, err)
	check(w.t, form.Body.Close())
	page, err := browser.PostForm(form.Request.URL.String(), url.Values{"token": {c.token}})
	check(w.t, err)
	defer page.Body.Close()
	return accessReply{status: page.StatusCode, body: string(must(io.ReadAll(page.Body))(w.t)), asked: w.values["HOST"]}
}

func (w *accessWorld) overSSH(c *accessCaller, row accessRow) accessReply {
	reply := accessReply{status: http.StatusOK, asked: w.expand(c, row.route)}
	conn, err := ssh.Dial("tcp", strings.TrimPrefix(w.URL, "http://"), &ssh.ClientConfig{
		User: reply.asked, Auth: []ssh.AuthMethod{ssh.PublicKeys(c.key)}, HostKeyCallback: ssh.InsecureIgnoreHostKey(),
		BannerCallback: func(text string) error { reply.body += text; return nil },
	})
	if err != nil {
		reply.status = http.StatusForbidden
	} else {
		_ = conn.Close()
	}
	return reply
}

func (w *accessWorld) callMCP(c *accessCaller, token, method, params string) accessReply {
	return w.overHTTP(c, accessRow{route: "POST /mcp", body: `{"jsonrpc":"2.0","id":1,"method":"` + method + `","params":` + params + `}`}, bearing(token))
}

func (w *accessWorld) callTool(c *accessCaller, token string, row accessRow) accessReply {
	reply := w.callMCP(c, token, "tools/call", `{"name":"`+row.route+`","arguments":`+row.body+`}`)
	if strings.Contains(reply.body, `"isError":true`) || reply.status == http.StatusOK && !strings.Contains(reply.body, `"result":`) {
		reply.status = http.StatusForbidden
	}
	return reply
}

func (w *accessWorld) overMCP(c *accessCaller, row accessRow) accessReply {
	return w.callTool(c, c.token, row)
}

func (w *accessWorld) overSignIn(c *accessCaller, row accessRow) accessReply {
	return w.callTool(c, c.signIn, row)
}
