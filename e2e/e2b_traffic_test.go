package e2e

import (
	"bufio"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/coder/websocket"

	"github.com/hob/hob/client"
	"github.com/hob/hob/internal/auth"
	"github.com/hob/hob/internal/catalog"
	"github.com/hob/hob/internal/certs/certstest"
	"github.com/hob/hob/internal/rig"
)

// trafficServer listens on loopback alone: plainly on 3000, and with TLS on 3443. It answers with the request's headers.
const trafficServer = `
import base64, hashlib, http.server, ssl, threading
class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    def do_GET(self):
        if key := self.headers["Sec-WebSocket-Key"]:
            accept = base64.b64encode(hashlib.sha1(key.encode() + b"258EAFA5-E914-47DA-95CA-C5AB0DC85B11").digest())
            self.wfile.write(b"HTTP/1.1 101 OK\r\nConnection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Accept: " + accept + b"\r\n\r\n")
            frame = self.rfile.read(8)
            self.wfile.write(b"\x81\x02" + bytes(frame[6 + i] ^ frame[2 + i] for i in range(2)))
        else:
            self.wfile.write(b"HTTP/1.1 200 OK\r\nSet-Cookie: a=b\r\nConnection: close\r\n\r\n" + str(self.headers).encode())
            if self.path == "/endless": self.rfile.read(1)
        self.close_connection = True
secure = http.server.ThreadingHTTPServer(("127.0.0.1", 3443), Handler)
context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER); context.load_cert_chain("/tmp/traffic.pem")
secure.socket = context.wrap_socket(secure.socket, server_side=True)
threading.Thread(target=secure.serve_forever).start()
http.server.ThreadingHTTPServer(("127.0.0.1", 3000), Handler).serve_forever()`

type trafficReply struct {
	status int
	header http.Header
	body   string
}

func (r trafficReply) want(t *testing.T, what string, status int, phrases ...string) trafficReply {
	t.Helper()
	if r.status != status {
		t.Fatalf("%s: got %d %.500s, want %d", what, r.status, r.body, status)
	}
	for _, phrase := range phrases {
		contains(t, what, r.body, phrase)
	}
	return r
}

// trafficSend takes headers as "Name: value".
func trafficSend(t *testing.T, by *http.Client, method, url, body string, headers ...string) trafficReply {
	t.Helper()
	req := must(http.NewRequestWithContext(within(t), method, url, strings.NewReader(body)))(t)
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		req.Header.Add(name, value)
	}
	resp, err := by.Do(req)
	check(t, err)
	defer resp.Body.Close()
	return trafficReply{resp.StatusCode, resp.Header, string(must(io.ReadAll(resp.Body))(t))}
}

// trafficControl calls the control plane, as the admin if the token is empty.
func (h *host) trafficControl(t *testing.T, token, route, body string) trafficReply {
	t.Helper()
	method, path, _ := strings.Cut(route, " ")
	return trafficSend(t, &http.Client{Transport: apiTransport}, method, h.URL+path, body, "X-API-Key: "+auth.E2BKey(cmp.Or(token, rig.Token)))
}

type trafficBox struct {
	ID           string `json:"sandboxID"`
	AccessToken  string `json:"envdAccessToken"`
	TrafficToken string `json:"trafficAccessToken"`
	Domain       string `json:"domain"`
}

func (b trafficBox) url(port int) string { return fmt.Sprintf("http://%d-%s.%s", port, b.ID, b.Domain) }
func (b trafficBox) pass() string        { return "E2B-Traffic-Access-Token: " + b.TrafficToken }

func (h *host) trafficCreate(t *testing.T, token, fields string) (box trafficBox) {
	t.Helper()
	made := h.trafficControl(t, token, "POST /v2/sandboxes", `{"templateID":"base","timeout":900,`+fields+`}`).want(t, "create", 201)
	check(t, json.Unmarshal([]byte(made.body), &box))
	return box
}

func (h *host) trafficServe(t *testing.T, sprite string) {
	t.Helper()
	cert, key := certstest.SelfSigned(t, "unrelated.test")
	h.sh(t, sprite, fmt.Sprintf("echo '%s%s' >/tmp/traffic.pem; cat >/tmp/traffic.py <<'END'\n%s\nEND", cert, key, trafficServer))
	h.api(t, apiRequest{route: "PUT S/services/web?duration=0s", sprite: sprite, body: `{"cmd":"python3","args":["/tmp/traffic.py"],"http_port":3000}`}).
		wantStatus(t, http.StatusOK)
}

func TestE2BPorts(t *testing.T) {
	t.Parallel()
	h := shared(t)
	open := h.trafficCreate(t, "", `"network":{"httpsPorts":[3443]}`)
	private := h.trafficCreate(t, "", `"autoPause":true,"autoResume":{"enabled":true},"network":{"allowPublicTraffic":false,"maskRequestHost":"masked.test:${PORT}"}`)
	defer h.trafficControl(t, "", "DELETE /sandboxes/"+private.ID, "")
	h.trafficServe(t, open.ID)
	h.trafficServe(t, private.ID)
	visitor := h.visitor(t)
	get := func(url string, headers ...string) trafficReply {
		return trafficSend(t, visitor, "GET", url, "", headers...)
	}

	byHost := get(open.url(3000), open.pass(), "X-Access-Token: "+open.AccessToken, "X-API-Key: "+auth.E2BKey(rig.Token), "Authorization: Bearer "+rig.Token).
		want(t, "by its host", 200, "Host: 3000-"+open.ID+"."+open.Domain)
	for _, token := range []string{open.TrafficToken, open.AccessToken, rig.Token, auth.E2BKey(rig.Token)} {
		equal(t, "the guest saw a token", strings.Contains(byHost.body, token), false)
	}
	get(open.url(3000), "X-Access-Token: own", "X-API-Key: own").want(t, "the application's own credentials", 200, "X-Access-Token: own", "X-Api-Key: own")
	byHeaders := get(h.URL+"/v1/info", "E2b-Sandbox-Id: "+open.ID, "E2b-Sandbox-Port: 3000").want(t, "by headers", 200, "X-Forwarded-For")
	equal(t, "cookies, on its host and on the server's", byHost.header.Get("Set-Cookie")+"|"+byHeaders.header.Get("Set-Cookie"), "a=b|")
	get(h.URL, "E2b-Sandbox-Id: "+open.ID).want(t, "one routing header", 400, "E2b-Sandbox-Port")
	get(open.url(3443)).want(t, "a port with TLS", 200, "Host: 3443-")
	get(open.url(3001)).want(t, "a closed port", 502, `"port":3001`, "port is not open", open.ID)

	socket, _, err := websocket.Dial(within(t), open.url(3000), &websocket.DialOptions{HTTPClient: visitor}) //nolint:bodyclose // the socket owns it
	check(t, err)
	defer func() { _ = socket.CloseNow() }()
	check(t, socket.Write(within(t), websocket.MessageText, []byte("hi")))
	_, echo, err := socket.Read(within(t))
	check(t, err)
	equal(t, "the socket's echo", string(echo), "hi")

	get(private.url(3000), private.pass()).want(t, "with its token", 200, "Host: masked.test:3000", "X-Forwarded-Host: 3000-"+private.ID)
	h.trafficControl(t, "", "POST /sandboxes/"+private.ID+"/pause", "").want(t, "pause", 204)
	for _, wrong := range []string{"X-None: 1", open.pass(), "E2B-Traffic-Access-Token: " + private.AccessToken, "E2B-Traffic-Access-Token: "} {
		get(private.url(3000), wrong).want(t, wrong, 403, "trafficAccessToken")
		get(h.URL, wrong, "E2b-Sandbox-Id: "+private.ID, "E2b-Sandbox-Port: 3000").want(t, wrong, 403)
	}
	get(private.url(3000), open.pass(), "E2b-Sandbox-Id: "+open.ID, "E2b-Sandbox-Port: 3000").want(t, "with headers for another", 403)
	h.trafficControl(t, "", "GET /sandboxes/"+private.ID, "").want(t, "after refusals", 200, `"state":"paused"`, `"allowPublicTraffic":false`)
	get(private.url(3000), private.pass()).want(t, "resumed by traffic", 200)

	endless, err := visitor.Get(open.url(3000) + "/endless")
	check(t, err)
	defer endless.Body.Close()
	stream := bufio.NewReader(endless.Body)
	must(stream.ReadString('\n'))(t)
	h.trafficControl(t, "", "POST /sandboxes/"+open.ID+"/pause", "").want(t, "pause", 204)
	if _, err := io.ReadAll(stream); err == nil {
		t.Error("a stream that the pause cut looked whole")
	}
	get(open.url(3000)).want(t, "paused", 502, `"message":"The sandbox was not found"`)
	h.trafficControl(t, "", "DELETE /sandboxes/"+open.ID, "").want(t, "kill", 204)
	get(open.url(3000)).want(t, "killed", 502, `"message":"The sandbox was not found"`, `"code":502`, open.ID)

	for _, name := range []string{"3000-" + newName(), "3000-" + private.ID} {
		info := must(h.Client.Create(within(t), client.CreateRequest{Name: name}))(t)
		get(info.URL+"/.hob/none", "E2b-Sandbox-Id: "+private.ID, "E2b-Sandbox-Port: 3000", private.pass()).want(t, "the sprite "+name, 404, "hob's own")
		get(private.url(3000), private.pass()).want(t, "beside the sprite "+name, 200, "masked.test")
		check(t, h.Client.Delete(within(t), name))
	}
}

func TestE2BLetsBrowsersCallOnlyItsOwnRoutes(t *testing.T) {
	t.Parallel()
	h := shared(t)
	visitor, origin := h.visitor(t), "Origin: https://page.test"
	absent := trafficBox{ID: catalog.NewSandboxID(), Domain: strings.Replace(h.URL, "http://127.0.0.1", "localhost", 1)}
	for _, c := range []struct{ url, header, allowed string }{
		{h.URL + "/v2/sandboxes", "x-api-key", "x-api-key"},
		{h.URL + "/process.Process/Start", "connect-timeout-ms,e2b-sandbox-id", "connect-timeout-ms,e2b-sandbox-id"},
		{h.URL + "/files?signature=x", "content-type", "content-type"},
		{absent.url(49983) + "/files", "x-access-token", "x-access-token"},
		{absent.url(3000), "x-own", ""},
		{h.URL + "/v1/sprites", "authorization", ""},
	} {
		reply := trafficSend(t, visitor, "OPTIONS", c.url, "", origin, "Access-Control-Request-Method: POST", "Access-Control-Request-Headers: "+c.header)
		equal(t, "the headers allowed at "+c.url, reply.header.Get("Access-Control-Allow-Headers"), c.allowed)
	}
	list := trafficSend(t, visitor, "GET", h.URL+"/secrets", "", origin, "X-API-Key: "+rig.Token).want(t, "a list", 200)
	contains(t, "the exposed headers", list.header.Get("Access-Control-Expose-Headers"), "X-Next-Token")
	native := trafficSend(t, visitor, "GET", h.URL+"/v1/info", "", origin, "Authorization: Bearer "+rig.Token).want(t, "the native API", 200)
	equal(t, "the origins that may read that", native.header.Get("Access-Control-Allow-Origin"), "")
}
