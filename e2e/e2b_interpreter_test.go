package e2e

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hob/hob/client"
	"github.com/hob/hob/internal/auth"
	"github.com/hob/hob/internal/image"
	"github.com/hob/hob/internal/rig"
)

const (
	interpreterPatience = 30 * time.Minute
	interpreterWarming  = "making the code interpreter's template"
)

type interpreterBox struct{ SandboxID, EnvdAccessToken, TrafficAccessToken string }

func (b interpreterBox) route(more ...string) []string {
	return append([]string{"E2b-Sandbox-Id", b.SandboxID, "E2b-Sandbox-Port", "49999"}, more...)
}

// interpreterPost takes headers as names and values in turn. Its status is 0 if there was no answer.
func (h *host) interpreterPost(ctx context.Context, path, body string, headers ...string) (status int, answer string) {
	request, _ := http.NewRequestWithContext(ctx, http.MethodPost, h.URL+path, strings.NewReader(body))
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	request.Host = request.Header.Get("Host")
	reply, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0, err.Error()
	}
	defer reply.Body.Close()
	text, _ := io.ReadAll(reply.Body)
	return reply.StatusCode, string(text)
}

func (h *host) askForInterpreter(ctx context.Context, token string) (status int, answer string) {
	return h.interpreterPost(ctx, "/v2/sandboxes", `{"templateID": "code-interpreter-v1", "timeout": 1800}`, "X-API-Key", auth.E2BKey(token))
}

func (h *host) newInterpreter(t *testing.T, token string) (box interpreterBox) {
	ctx, cancel := context.WithTimeout(t.Context(), interpreterPatience)
	defer cancel()
	if status, answer := h.askForInterpreter(ctx, token); status != http.StatusCreated || json.Unmarshal([]byte(answer), &box) != nil {
		t.Errorf("create: %d %s", status, answer)
	}
	return box
}

// interpret returns the whole answer.
func (h *host) interpret(t *testing.T, box interpreterBox, code string) string {
	t.Helper()
	body := must(json.Marshal(map[string]string{"code": code}))(t)
	_, answer := h.interpreterPost(within(t), "/execute", string(body), box.route("E2b-Traffic-Access-Token", box.TrafficAccessToken)...)
	return answer
}

func buildInterpreter(t *testing.T) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), interpreterPatience)
	defer cancel()
	build := exec.CommandContext(ctx, rig.Binary("hob"), "image", "build", image.CodeInterpreter, "--if-missing")
	build.Env = rig.Environ(t.TempDir())
	if said, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v:\n%s", err, said)
	}
}

func TestE2BInterpreter(t *testing.T) {
	buildInterpreter(t)
	cache := t.TempDir()
	offer := func(shelves ...string) {
		for _, shelf := range shelves {
			check(t, os.Symlink(filepath.Join(image.DefaultCacheDir(), shelf), filepath.Join(cache, shelf)))
		}
	}
	offer("base", "kernel", "initrd")
	h := newHost(t, "--image-cache", cache)
	status, answer := h.askForInterpreter(within(t), rig.Token)
	equal(t, "the status before a build", status, http.StatusNotFound)
	contains(t, "the remedy", answer, "hob image build code-interpreter")
	offer(image.CodeInterpreter)

	impatient, giveUp := context.WithTimeout(t.Context(), time.Second)
	defer giveUp()
	h.askForInterpreter(impatient, rig.Token)
	limited := must(h.Client.CreateToken(within(t), client.TokenRequest{Name: "limited", Prefix: "ci-"}))(t)
	var one, other interpreterBox
	var creating sync.WaitGroup
	creating.Go(func() { one = h.newInterpreter(t, rig.Token) })
	creating.Go(func() { other = h.newInterpreter(t, limited.Token) })
	if creating.Wait(); t.Failed() {
		return
	}

	t.Run("the kernel was started once, before the sandboxes", func(t *testing.T) {
		const started = `print("started", open("/proc/self/stat").read().split()[21], "ticks")`
		began := func(box interpreterBox) string {
			_, rest, _ := strings.Cut(h.interpret(t, box, started), `"text":"started `)
			ticks, _, _ := strings.Cut(rest, " ")
			return ticks
		}
		if a, b := began(one), began(other); a == "" || a != b {
			t.Errorf("the kernels began at the ticks %q and %q", a, b)
		}
	})
	t.Run("only its own tokens open the port", func(t *testing.T) {
		byHost := "49999-" + one.SandboxID + ".localhost:" + must(url.Parse(h.URL))(t).Port()
		for _, way := range [][]string{one.route(), {"Host", byHost}} {
			for _, c := range []struct {
				header, token string
				want          int
			}{
				{"X-API-Key", auth.E2BKey(rig.Token), 401}, {"X-Access-Token", "", 401},
				{"X-Access-Token", other.EnvdAccessToken, 401}, {"E2b-Traffic-Access-Token", other.TrafficAccessToken, 401},
				{"X-Access-Token", one.EnvdAccessToken, 200}, {"E2b-Traffic-Access-Token", one.TrafficAccessToken, 200},
			} {
				if status, answer := h.interpreterPost(within(t), "/execute", `{"code": ""}`, append(way, c.header, c.token)...); status != c.want {
					t.Errorf("by %s with %s: %d %s, want %d", way[0], c.header, status, answer, c.want)
				}
			}
		}
	})
	t.Run("bad requests are told why", func(t *testing.T) {
		for body, want := range map[string]string{
			`{"code"`: "not JSON", `[]`: "object", `{}`: "code is missing", `{"code": 1}`: "string", `{"code": "\ud800"}`: "surrogate",
			`{"code": "", "language": "r"}`: "language 'r'", `{"code": "", "language": "bash", "context_id": "a"}`: "not both",
			`{"code": "", "env_vars": {"A=B": ""}}`: "'A=B'", `{"code": "", "context_id": "a"}`: "no context",
			`{"code": "` + strings.Repeat("#", 16<<20) + `"}`: "16 MiB",
		} {
			status, answer := h.interpreterPost(within(t), "/execute", body, one.route("X-Access-Token", one.EnvdAccessToken)...)
			if status/100 != 4 || !strings.Contains(answer, want) {
				t.Errorf("%.60s: %d %s, want %q", body, status, answer, want)
			}
		}
	})
	t.Run("the answer is ASCII", func(t *testing.T) { contains(t, "the answer", h.interpret(t, one, `"é😀"`), `"\u00e9\ud83d\ude00"`) })

	t.Run("JavaScript", func(t *testing.T) { h.runE2BNode(t, "interpreter.test.ts") })
	t.Run("Python", func(t *testing.T) { h.runE2BPytest(t, "test_interpreter.py", "SANDBOX="+one.SandboxID) })
	t.Run("MCP", func(t *testing.T) { h.runNode(t, "js", "mcp_code.suite.ts", nil) })
	equal(t, "warmings", strings.Count(h.Log(), interpreterWarming), 1)
}
