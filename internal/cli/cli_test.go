package cli

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/coder/websocket"
)

// isolate gives the test its own home and working folder, with no server chosen.
func isolate(t *testing.T) {
	t.Helper()
	for _, entry := range os.Environ() {
		if name, _, _ := strings.Cut(entry, "="); strings.HasPrefix(name, "HOB_") || strings.HasPrefix(name, "XDG_") {
			t.Setenv(name, "")
		}
	}
	t.Setenv("HOME", t.TempDir())
	t.Chdir(t.TempDir())
}

func listen(t *testing.T, handler http.HandlerFunc) string {
	t.Helper()
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

// useServer points commands at handler, which plays a server or a sprite that misbehaves.
func useServer(t *testing.T, handler http.HandlerFunc) {
	t.Helper()
	isolate(t)
	t.Setenv("HOB_URL", listen(t, handler))
	t.Setenv("HOB_TOKEN", "secret")
}

type screen struct {
	mu   sync.Mutex
	text strings.Builder
}

func (s *screen) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.Write(p)
}

// hob runs a command line, and checks its exit code and that its output holds want.
func hob(t *testing.T, stdin, line string, code int, want string) string {
	t.Helper()
	var out screen
	got := Main(t.Context(), strings.Fields(line), strings.NewReader(stdin), &out, &out)
	if got != code || !strings.Contains(out.text.String(), want) {
		t.Errorf("hob %s: exit %d, %q; want exit %d and %q", line, got, out.text.String(), code, want)
	}
	return out.text.String()
}

func write(t *testing.T, path, content string) {
	t.Helper()
	if err := replaceFile(path, 0o644, 0o755, strings.NewReader(content)); err != nil {
		t.Fatal(err)
	}
}

func TestMistakesAreNamedBeforeAnyRequest(t *testing.T) {
	useServer(t, func(_ http.ResponseWriter, r *http.Request) { t.Errorf("request for %s", r.URL) })
	for line, want := range map[string]string{
		"crate":                         "Did you mean `hob create`?",
		"rm web":                        "destroy",
		"completion bsah":               `"bsah"`,
		"file pull a web:b":             "hob file push",
		"file shove":                    `"shove"`,
		"sessions kil 1":                `"kil"`,
		"list --nope":                   "--nope",
		"create":                        "name the new sprite",
		"create web --memory lots":      "4G",
		"create web --cpus 0":           "1 or more",
		"create web --env =1":           "NAME=VALUE",
		"create web --env NOT_SET_HERE": "not set here",
		"info web -s api":               "choose one",
		"destroy -f --sprite=":          "empty",
		"restore -s web v1 --path=":     "--path is empty",
		"diff -s web v1 --path=":        "--path is empty",
		"fork -s web new --checkpoint=": "--checkpoint is empty",
		"undelete web --checkpoint=":    "--checkpoint is empty",
		"undelete web --id=":            "--id is empty",
		"undelete web --as=":            "--as is empty",
		"exec -s web":                   "COMMAND",
		"exec -s web -d -t true":        "detach",
		"config update -s web":          "nothing to change",
		"proxy -s web 70000":            "65535",
		"proxy -s web":                  "-W",
		"api http://x.test/v1/info":     "only the path",
		"api /v1/info -- --insecure":    "curl",
	} {
		hob(t, "", line, exitUsage, want)
	}
	hob(t, "", "exec true", exitFailure, "hob use")
	hob(t, "", "exec web -- true", exitFailure, "hob exec -s web --")
}

func TestAServerThatIsStartingIsCalledSo(t *testing.T) {
	useServer(t, func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusServiceUnavailable)
		fmt.Fprint(w, `{"error":"not_ready","message":"storing the image base"}`)
	})
	hob(t, "", "list", exitFailure, "the server is not ready (storing the image base); try again")
}

func TestLoginIsVerifiedAndItsTokenStaysWithItsServer(t *testing.T) {
	isolate(t)
	home := listen(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer good" {
			w.WriteHeader(http.StatusUnauthorized)
		}
		fmt.Fprint(w, `{"organization":"acme"}`)
	})
	path, _ := loginPath()
	hob(t, "bad\n", "login "+home, exitFailure, "refused the token")
	if _, err := os.Stat(path); err == nil {
		t.Fatal("a refused token was saved")
	}
	hob(t, "good\r\n", "login "+strings.TrimPrefix(home, "http://"), 0, "acme")
	if info, err := os.Stat(path); err != nil || info.Mode().Perm() != 0o600 {
		t.Fatalf("saved login: %v, %v", info, err)
	}
	hob(t, "", "api /v1/info", 0, "acme")

	t.Setenv("HOB_URL", listen(t, func(http.ResponseWriter, *http.Request) { t.Error("another server was called") }))
	hob(t, "", "list", exitFailure, "HOB_TOKEN")
	t.Setenv("HOB_URL", home+"/")
	hob(t, "", "api /v1/info", 0, "acme")

	write(t, path, `{"version":2,"url":{}}`)
	hob(t, "", "list", exitFailure, "version 2")
	hob(t, "", "logout", 0, "Logged out")
}

func TestNearestSelectionWins(t *testing.T) {
	useServer(t, func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, `{"name":%q}`, filepath.Base(r.URL.Path))
	})
	write(t, ".sprite", "\ufeff{\"sprite\": \"outer\"}\r\n")
	write(t, "a/.sprite/selected", `{"sprite":"inner"}`)
	write(t, "a/b/file", "")
	t.Chdir("a/b")
	hob(t, "", "info", 0, "inner")
	hob(t, "", "info -s named", 0, "named")
	t.Chdir("..")
	hob(t, "", "use --unset", 0, "")
	hob(t, "", "info", 0, "outer")
	write(t, ".sprite/selected", "web")
	hob(t, "", "info", exitFailure, "hob use")
}

func TestGuestTextCannotDriveTheTerminal(t *testing.T) {
	const hostile = "a\x1b]0;x\a\u009b\r\t\u202eb"
	useServer(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost {
			w.WriteHeader(http.StatusBadRequest)
		}
		_ = json.NewEncoder(w).Encode(map[string]any{"message": hostile, "problem": hostile, "sessions": []any{map[string]any{"command": hostile}}})
	})
	for line, code := range map[string]int{"sessions -s web": 0, "info web": 0, "restart web": exitFailure} {
		hob(t, "", line, code, `a\x1b]0;x\a\u009b\r\t\u202eb`)
	}
	hob(t, "", "sessions -s web --json", 0, `a\u001b]0;x\u0007\u009b\r\t`)
	if plain := "naïve 日本語 می\u200cخواهم"; escape(plain) != plain {
		t.Errorf("escape(%q) = %q", plain, escape(plain))
	}
}

func TestExecRetriesOnlyWhatDidNotStart(t *testing.T) {
	var calls atomic.Int32
	useServer(t, func(w http.ResponseWriter, r *http.Request) {
		switch calls.Add(1) {
		case 1:
			http.Error(w, `{"error":"unavailable","message":"booting"}`, http.StatusServiceUnavailable)
		case 2:
			if conn, err := websocket.Accept(w, r, nil); err == nil {
				_ = conn.Write(r.Context(), websocket.MessageText, []byte(`{"type":"session_info"}`))
				conn.Close(websocket.StatusNormalClosure, "")
			}
		default:
			http.Error(w, "a proxy's page", http.StatusBadGateway)
		}
	})
	hob(t, "", "exec -s web true", exitLost, "connection lost")
	hob(t, "", "exec -s web --detach true", exitLost, "502")
	if calls.Load() != 3 {
		t.Errorf("%d requests, want 3", calls.Load())
	}
}
