package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/gorilla/websocket"

	"github.com/hob/hob/client"
	"github.com/hob/hob/internal/rig"
)

// apiSocket is a WebSocket with no SDK in between.
type apiSocket struct {
	*websocket.Conn
	t *testing.T
}

func (h *host) apiDial(t *testing.T, sprite, path, userAgent string) apiSocket {
	t.Helper()
	header := http.Header{"Authorization": {"Bearer " + rig.Token}, "User-Agent": {userAgent}}
	conn, resp, err := new(websocket.Dialer).DialContext(within(t), "ws"+strings.TrimPrefix(h.URL, "http")+"/v1/sprites/"+sprite+path, header)
	check(t, err)
	defer resp.Body.Close()
	t.Cleanup(func() { _ = conn.Close() })
	equal(t, "capabilities", resp.Header.Get("X-Sprite-Capabilities"), "signal")
	equal(t, "version", resp.Header.Get("Sprite-Version"), client.Version)
	check(t, conn.SetReadDeadline(time.Now().Add(patience)))
	return apiSocket{conn, t}
}

func (s apiSocket) send(kind int, message string) { check(s.t, s.WriteMessage(kind, []byte(message))) }

// next returns the next message but a keepalive, or "close" and the code.
func (s apiSocket) next() string {
	for {
		_, message, err := s.ReadMessage()
		if closed, ok := errors.AsType[*websocket.CloseError](err); ok {
			return fmt.Sprint("close ", closed.Code)
		}
		if check(s.t, err); len(message) > 0 {
			return string(message)
		}
	}
}

func (s apiSocket) expect(messages ...string) {
	s.t.Helper()
	for _, want := range messages {
		equal(s.t, "message", s.next(), want)
	}
}

func (s apiSocket) sessionInfo() (info client.SessionInfo) {
	check(s.t, json.Unmarshal([]byte(s.next()), &info))
	equal(s.t, "the first message", info.Type, "session_info")
	return info
}

func apiExit(code int) string {
	return fmt.Sprintf(`{"type":"exit","exit_code":%d,"code":%d}`, code, code)
}

// These are what Fly's Go and Elixir SDKs and its CLI rely on, which no suite here runs.
func TestAPISockets(t *testing.T) {
	h := shared(t)
	sprite := h.newSprite(t)
	start := func(t *testing.T, query, script string) (s apiSocket, id string) {
		s = h.apiDial(t, sprite, "/exec?"+query+"&"+apiScript(script), "curl")
		return s, s.sessionInfo().SessionID
	}

	t.Run("an exit is said in every way", func(t *testing.T) {
		s, _ := start(t, "", "cat; printf out; exit 3")
		s.expect("\x01out", "\x03\x03", apiExit(3), "close 1000")
		s, _ = start(t, "tty=true", "exit 3")
		s.expect(apiExit(3), "close 4000")
		h.api(t, apiRequest{route: "HEAD S/exec", sprite: sprite}).wantStatus(t, http.StatusOK)
	})

	t.Run("unknown messages are ignored", func(t *testing.T) {
		s, _ := start(t, "stdin=true&cc=true&newer=1", "cat")
		for _, text := range []string{"", "nonsense", `{"type":"newer"}`, `{"type":"signal","signal":"NOPE"}`, `{"type":"resize","rows":-1}`, strings.Repeat("[", 1<<20)} {
			s.send(websocket.TextMessage, text)
		}
		for _, binary := range []string{"", "\x00", "\x09lost", "\x00kept", "\x04", "\x04", "\x00late"} {
			s.send(websocket.BinaryMessage, binary)
		}
		s.expect("\x01kept", "\x03\x00")
	})

	t.Run("every spelling of attach", func(t *testing.T) {
		owner, id := start(t, "stdin=true", "printf abcdef; cat")
		owner.expect("\x01abcdef")
		for path, replayed := range map[string]string{"/exec/" + id: "abcdef", "/exec?cmd=false&id=" + id: "abcdef", "/exec?output_offset=4&session_id=" + id: "ef"} {
			s := h.apiDial(t, sprite, path, "curl")
			info := s.sessionInfo()
			equal(t, path, info.SessionID, id)
			equal(t, "replayed_bytes", info.ReplayedBytes, len(replayed))
			s.expect("\x01" + replayed)
		}
	})

	t.Run("replayed_bytes counts only what the agent has kept", func(t *testing.T) {
		owner, id := start(t, "stdin=true", "head -c 300000 /dev/zero; cat")
		for seen := 0; seen < 300_000; {
			seen += len(owner.next()) - 1
		}
		s := h.apiDial(t, sprite, "/exec/"+id, "curl")
		left := s.sessionInfo().ReplayedBytes
		equal(t, "replayed_bytes", left, 256<<10)
		for left > 0 {
			left -= len(s.next()) - 1
		}
		owner.send(websocket.BinaryMessage, "\x00new")
		s.expect("\x01new")
	})

	t.Run("Go's SDK gets a terminal in frames, and its opening end of input is dropped", func(t *testing.T) {
		owner, id := start(t, "tty=true", "stty -echo; printf up; read line && exit 5")
		owner.expect("up")
		s := h.apiDial(t, sprite, "/exec/"+id, "Go-http-client/1.1")
		s.send(websocket.BinaryMessage, "\x04")
		equal(t, "tty", s.sessionInfo().TTY, false)
		s.send(websocket.BinaryMessage, "\x00\n")
		s.expect("\x01up", "\x03\x05", apiExit(5), "close 1000")
	})

	t.Run("a kill with no timeout only signals", func(t *testing.T) {
		s, id := start(t, "", `trap "printf hup" HUP; printf up; while :; do sleep 1 & wait; done 2>/dev/null`)
		s.expect("\x01up")
		reply := h.api(t, apiRequest{route: "POST S/exec/" + id + "/kill?signal=hup&timeout=0s", sprite: sprite}).wantStatus(t, http.StatusOK)
		contains(t, "the kill's reply", reply.body, "}\n"+`{"type":"complete"}`+"\n")
		s.expect("\x01hup")
		s.send(websocket.TextMessage, `{"type":"signal","signal":"KILL"}`)
		s.expect("\x03\x89")
	})

	t.Run("a bad first message is explained", func(t *testing.T) {
		for _, bad := range []struct{ path, message, cause string }{
			{"/proxy", "nonsense", "not valid JSON"},
			{"/proxy", `{"port":"80"}`, "whole number"},
			{"/proxy", `{"port":65536}`, "1 to 65535"},
			{"/proxy", `{"port":7001}`, "refused"},
			{"/proxy", `{"host":"` + strings.Repeat("a", 64<<10) + `"}`, "64 KiB"},
			{"/fs/watch", "nonsense", "not valid JSON"},
			{"/fs/watch", `{"type":"subscribe","paths":[]}`, "1 to 64 paths"},
			{"/fs/watch", `{"type":"subscribe","paths":["a\u0000"]}`, "NUL"},
			{"/fs/watch", `{"type":"subscribe","paths":["` + strings.Repeat("a", 64<<10) + `"]}`, "64 KiB"},
		} {
			s := h.apiDial(t, sprite, bad.path, "curl")
			s.send(websocket.TextMessage, bad.message)
			reply := s.next()
			contains(t, bad.path, reply, `:"error",`)
			contains(t, bad.path, reply, bad.cause)
			s.expect("close 1011")
		}
	})
}
