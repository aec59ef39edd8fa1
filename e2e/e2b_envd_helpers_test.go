package e2e

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/hob/hob/internal/auth"
	"github.com/hob/hob/internal/rig"
)

// envdBox speaks to a sandbox in bytes, as no SDK can be made to.
type envdBox struct {
	host  *host
	ID    string `json:"sandboxID"`
	Token string `json:"envdAccessToken"`
}

// envdFrame is any message of a process's stream, or the last frame.
type envdFrame struct {
	Event struct {
		Start *struct{ PID int }
		Data  *struct{ Stdout, Stderr []byte }
		End   *struct {
			ExitCode int
			Exited   bool
			Status   string
		}
		Keepalive *struct{}
	}
	Error struct{ Code, Message string }
	last  bool
}

func envdControl(ctx context.Context, h *host, method, path, body string) (status int, answer []byte, err error) {
	request, err := http.NewRequestWithContext(ctx, method, h.URL+path, strings.NewReader(body))
	if err != nil {
		return 0, nil, err
	}
	request.Header = http.Header{"X-Api-Key": {auth.E2BKey(rig.Token)}, "Content-Type": {"application/json"}}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0, nil, err
	}
	defer response.Body.Close()
	answer, err = io.ReadAll(response.Body)
	return response.StatusCode, answer, err
}

// newEnvdBox creates a sandbox from the fields of a request.
func (h *host) newEnvdBox(t *testing.T, fields string) envdBox {
	t.Helper()
	b := envdBox{host: h}
	check(t, json.Unmarshal(b.control(t, http.MethodPost, "/sandboxes", `{"timeout":900,`+fields+`}`), &b))
	t.Cleanup(func() { _, _, _ = envdControl(context.Background(), h, http.MethodDelete, "/sandboxes/"+b.ID, "") })
	return b
}

// control makes a request that must succeed. ID in its path stands for the sandbox's.
func (b envdBox) control(t *testing.T, method, path, body string) []byte {
	t.Helper()
	status, answer, err := envdControl(within(t), b.host, method, strings.Replace(path, "ID", b.ID, 1), body)
	if err != nil || status >= 300 {
		t.Fatalf("%s %s: %d %s %v", method, path, status, answer, err)
	}
	return answer
}

// open sends a request to envd, with the names and values of any further headers.
func (b envdBox) open(t *testing.T, method, path string, body []byte, headers ...string) (int, io.Reader) {
	t.Helper()
	request := must(http.NewRequestWithContext(within(t), method, b.host.URL+path, bytes.NewReader(body)))(t)
	request.Header = http.Header{"E2b-Sandbox-Id": {b.ID}, "E2b-Sandbox-Port": {"49983"}, "X-Access-Token": {b.Token}}
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	response, err := http.DefaultClient.Do(request)
	check(t, err)
	t.Cleanup(func() { _ = response.Body.Close() })
	return response.StatusCode, response.Body
}

func (b envdBox) get(t *testing.T, path string) (int, string) {
	t.Helper()
	status, body := b.open(t, http.MethodGet, path, nil)
	return status, string(must(io.ReadAll(body))(t))
}

func (b envdBox) ask(t *testing.T, method, message string) (int, string) {
	t.Helper()
	status, body := b.open(t, http.MethodPost, "/process.Process/"+method, []byte(message), "Content-Type", "application/json")
	return status, string(must(io.ReadAll(body))(t))
}

func (b envdBox) tell(t *testing.T, method, message string) {
	t.Helper()
	if status, answer := b.ask(t, method, message); status != http.StatusOK {
		t.Fatalf("%s: %d %s", method, status, answer)
	}
}

func envdFramed(message string) []byte {
	return append(binary.BigEndian.AppendUint32([]byte{0}, uint32(len(message))), message...)
}

type envdStream struct{ io.Reader }

func (b envdBox) stream(t *testing.T, method string, frames []byte, headers ...string) envdStream {
	t.Helper()
	status, body := b.open(t, http.MethodPost, "/process.Process/"+method, frames, append(headers, "Content-Type", "application/connect+json")...)
	equal(t, "the status of "+method, status, http.StatusOK)
	return envdStream{body}
}

// start runs a script as the SDKs do, with a tag and with stdin.
func (b envdBox) start(t *testing.T, tag, script string, headers ...string) envdStream {
	t.Helper()
	message := must(json.Marshal(map[string]any{"tag": tag, "process": map[string]any{"cmd": "/bin/bash", "args": []string{"-l", "-c", script}}}))(t)
	return b.stream(t, "Start", envdFramed(string(message)), headers...).begun(t)
}

func (b envdBox) join(t *testing.T, tag string) envdStream {
	t.Helper()
	return b.stream(t, "Connect", envdFramed(`{"process":{"tag":"`+tag+`"}}`)).begun(t)
}

// sh runs a script that must succeed, and returns its output without the space around it.
func (b envdBox) sh(t *testing.T, script string) string {
	t.Helper()
	output, ending := b.start(t, "", script).rest(t)
	if ending != "exit status 0" {
		t.Fatalf("%s: %s\n%s", script, ending, output)
	}
	return strings.TrimSpace(output)
}

func (s envdStream) next() (f envdFrame, err error) {
	var header [5]byte
	if _, err := io.ReadFull(s, header[:]); err != nil {
		return f, err
	}
	payload := make([]byte, binary.BigEndian.Uint32(header[1:]))
	if _, err := io.ReadFull(s, payload); err != nil {
		return f, err
	}
	f.last = header[0] == 2
	err = json.Unmarshal(payload, &f)
	return f, err
}

func (s envdStream) begun(t *testing.T) envdStream {
	t.Helper()
	if f := must(s.next())(t); f.Event.Start == nil || f.Event.Start.PID <= 1 {
		t.Fatalf("the first frame is %+v", f)
	}
	return s
}

// rest returns the remaining output, and the process's status or else the stream's error.
func (s envdStream) rest(t *testing.T) (output, ending string) {
	t.Helper()
	var text strings.Builder
	for {
		switch f := must(s.next())(t); {
		case f.Event.Data != nil:
			text.Write(f.Event.Data.Stdout)
			text.Write(f.Event.Data.Stderr)
		case f.Event.End != nil:
			ending = f.Event.End.Status
		case f.Error.Code != "":
			return text.String(), f.Error.Code + ": " + f.Error.Message
		case f.last:
			return text.String(), ending
		}
	}
}

// wantAborted fails if the stream has a last frame, or its connection ends in good order.
func (s envdStream) wantAborted(t *testing.T) {
	t.Helper()
	rest, err := io.ReadAll(s)
	for s = (envdStream{bytes.NewReader(rest)}); ; {
		f, cut := s.next()
		if cut != nil {
			break
		} else if f.last || f.Event.End != nil {
			t.Errorf("the stream had an end: %+v", f)
		}
	}
	if err == nil || errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("the connection was not aborted: %v", err)
	}
}
