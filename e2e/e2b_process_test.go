package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
)

func TestE2BCommandsFromJS(t *testing.T) {
	t.Parallel()
	shared(t).runE2BNode(t, "commands.test.ts")
}

func TestE2BCommandsFromPython(t *testing.T) {
	t.Parallel()
	shared(t).runE2BPytest(t, "test_commands.py")
}

func TestEnvd(t *testing.T) {
	t.Parallel()
	box := shared(t).newEnvdBox(t, `"templateID":"base","envVars":{"A":"b=c"},"autoPause":true,"autoResume":{"enabled":true}`)
	other := shared(t).newEnvdBox(t, `"templateID":"base"`)
	t.Run("bad requests", box.testBadRequests)
	t.Run("tags, signals and late readers", box.testTags)
	t.Run("pause", func(t *testing.T) { box.testPause(t, other.Token) })
	t.Run("kill", other.testKill)
}

func (b envdBox) testBadRequests(t *testing.T) {
	start := func(config string) []byte { return envdFramed(`{"process":` + config + `}`) }
	good := start(`{"cmd":"true"}`)
	for what, c := range map[string]struct {
		method string
		frames []byte
		want   string
	}{
		"no frame":           {"Start", nil, "zero messages"},
		"half a header":      {"Start", good[:3], "protocol error: incomplete envelope"},
		"half a message":     {"Start", good[:9], "protocol error: promised 26 bytes"},
		"unknown flags":      {"Start", slices.Concat([]byte{0x40}, good[1:]), "invalid envelope flags"},
		"two messages":       {"Start", slices.Concat(good, good), "multiple messages"},
		"no JSON":            {"Start", envdFramed("{"), "invalid_argument: unmarshal"},
		"a huge message":     {"Start", envdFramed(strings.Repeat(" ", 4<<20+1)), "resource_exhausted: message size 4194305 is larger than configured max 4194304"},
		"no program":         {"Start", start(`{}`), "invalid_argument: process.cmd"},
		"a zero byte":        {"Start", start(`{"cmd":"echo","args":["\u0000"]}`), "invalid_argument: a command, its variables"},
		"a variable's name":  {"Start", start(`{"cmd":"true","envs":{"A=B":"c"}}`), `invalid_argument: "A=B"`},
		"a long argument":    {"Start", start(`{"cmd":"echo","args":["` + strings.Repeat("x", 128<<10) + `"]}`), "write it to a file"},
		"too many arguments": {"Start", start(`{"cmd":"echo","args":[` + strings.Repeat(`"x",`, 20000) + `"x"]}`), "invalid_argument: the request is malformed or too long"},
		"a huge terminal":    {"Start", envdFramed(`{"process":{"cmd":"true"},"pty":{"size":{"cols":65536}}}`), "up to 65535"},
		"no selector":        {"Connect", envdFramed(`{}`), "invalid_argument: process must have a pid"},
		"pid 0":              {"Connect", envdFramed(`{"process":{"pid":0}}`), "not_found"},
		"input with no aim":  {"StreamInput", envdFramed(`{"data":{"input":{"stdin":"eA=="}}}`), "must begin with start"},
	} {
		_, ending := b.stream(t, c.method, c.frames).rest(t)
		contains(t, what, ending, c.want)
	}
	for _, c := range []struct{ method, message, want string }{
		{"SendInput", strings.Repeat(" ", 4<<20+1), "larger than configured max 4194304"},
		{"SendSignal", `{"process":{"pid":1},"signal":"SIGNAL_SIGKILL"}`, "not_found"},
		{"SendSignal", `{"process":{"pid":1}}`, "invalid_argument"},
		{"Freeze", `{}`, "does not serve"},
	} {
		_, answer := b.ask(t, c.method, c.message)
		contains(t, c.method, answer, c.want)
	}
	_, variables := b.get(t, "/envs")
	contains(t, "/envs", variables, `"A":"b=c"`)
}

func (b envdBox) testTags(t *testing.T) {
	started := b.start(t, "trap", "trap 'echo caught; exit 4' TERM; echo ready; read", "Keepalive-Ping-Interval", "1")
	var isReady, wasPinged bool
	for !isReady || !wasPinged {
		event := must(started.next())(t).Event
		isReady, wasPinged = isReady || event.Data != nil, wasPinged || event.Keepalive != nil
	}
	_, list := b.ask(t, "List", "{}")
	contains(t, "the list", strings.ReplaceAll(list, " ", ""), `"tag":"trap"`)
	_, answer := b.ask(t, "SendInput", `{"process":{"tag":"trap"},"input":{"pty":"eA=="}}`)
	contains(t, "keys for a process with no terminal", answer, "has no terminal")

	b.tell(t, "SendSignal", `{"process":{"tag":"trap"},"signal":"SIGNAL_SIGTERM"}`)
	equal(t, "the first reader", fmt.Sprint(started.rest(t)), "caught\nexit status 4")
	equal(t, "a reader after the exit", fmt.Sprint(b.join(t, "trap").rest(t)), "exit status 4")
}

func (b envdBox) testPause(t *testing.T, othersToken string) {
	wantRefusals := func() {
		t.Helper()
		for _, token := range []string{othersToken, "", b.Token[1:]} {
			stranger := envdBox{b.host, b.ID, token}
			status, _ := stranger.ask(t, "List", "{}")
			equal(t, "a list with the token "+token, status, http.StatusUnauthorized)
			status, _ = stranger.get(t, "/envs")
			equal(t, "/envs with the token "+token, status, http.StatusUnauthorized)
		}
		status, _ := b.get(t, "/init")
		equal(t, "a route that is not served", status, http.StatusNotFound)
	}
	wantRefusals()
	started := b.start(t, "cat", "cat")
	b.control(t, http.MethodPost, "/sandboxes/ID/pause", "{}")
	started.wantAborted(t)

	wantRefusals()
	for range 2 {
		status, _ := b.get(t, "/health")
		equal(t, "the health of a paused sandbox, which none of that has woken", status, http.StatusBadGateway)
	}
	b.finishCat(t)
	status, _ := b.get(t, "/health")
	equal(t, "the health after a call has resumed it", status, http.StatusNoContent)
}

// finishCat checks that the process with the tag "cat" can still be read, fed and ended.
func (b envdBox) finishCat(t *testing.T) {
	t.Helper()
	joined := b.join(t, "cat")
	b.tell(t, "SendInput", `{"process":{"tag":"cat"},"input":{"stdin":"aGkK"}}`)
	b.tell(t, "CloseStdin", `{"process":{"tag":"cat"}}`)
	equal(t, "the end of cat", fmt.Sprint(joined.rest(t)), "hi\nexit status 0")
}

func (b envdBox) testKill(t *testing.T) {
	quiet, unread := b.start(t, "", "sleep 600"), b.start(t, "", "yes")
	must(unread.next())(t)
	killed := make(chan error, 1)
	go func() {
		_, _, err := envdControl(t.Context(), b.host, http.MethodDelete, "/sandboxes/"+b.ID, "")
		killed <- err
	}()
	quiet.wantAborted(t)
	status, _ := b.get(t, "/health")
	equal(t, "the health as soon as a stream has broken", status, http.StatusBadGateway)
	check(t, <-killed)
	unread.wantAborted(t)
}
