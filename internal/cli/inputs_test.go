package cli

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/hob/hob/internal/typed/typedtest"
)

// useRecorder returns a function that gives all that the server was sent since its last call.
func useRecorder(t *testing.T) (serverURL string, sent func() string) {
	var requests screen
	isolate(t)
	serverURL = listen(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		_, _ = io.WriteString(&requests, r.Method+" "+r.URL.Path+" "+r.Header.Get("Authorization")+" "+string(body)+"\n")
		_, _ = io.WriteString(w, `{"type": "complete", "providers": [{"provider": "openai", "methods": ["api_key"], "hosts": ["h"]}]}`)
	})
	return serverURL, func() string {
		requests.mu.Lock()
		defer requests.mu.Unlock()
		defer requests.text.Reset()
		return requests.text.String()
	}
}

func TestEveryTypedFileMeansTheSameHoweverItWasSaved(t *testing.T) {
	serverURL, sent := useRecorder(t)
	loginFile, _ := loginPath()
	saved := "{\n\"version\": 1,\n\"url\": \"" + serverURL + "\",\n\"token\": \"saved\"\n}"
	const policy = "{\"rules\": [\n{\"domain\": \"a.test\", \"action\": \"allow\"}\n],\n\"block_all\": true}"
	key := strings.Repeat("ab", 32)
	for _, file := range []struct{ path, text, comment, line, want string }{
		{"policy", policy, "//", "net set -s web policy", `"domain":"a.test"`},
		{"policy", policy, "#", "create web --network-policy policy", `"block_all":true`},
		{"-", policy, "//", "net set -s web -", `"domain":"a.test"`},
		{".env", "A=1\nexport B='x y'", "#", "create web --env-file .env", `{"A":"1","B":"x y"}`},
		{".sprite", "{\n\"sprite\": \"web\"\n}", "//", "info", "/v1/sprites/web "},
		{loginFile, saved, "//", "info web", "Bearer saved "},
		{"-", "typed", "#", "login " + serverURL, "Bearer typed "},
		{"key", "sk-1", "#", "connector add openai --from-file key", `"sk-1"`},
		{"-", "sk-1", "#", "connector add openai", `"sk-1"`},
		{"key", "s-1", "#", "org sso set --issuer https://a.test --client-id c --client-secret-from-file key", `"s-1"`},
		{"key", key, "#", "admin rotate-key --new-key-file key", `"` + key + `"`},
	} {
		var first string
		for name, text := range typedtest.Variants(file.text, file.comment) {
			write(t, loginFile, saved)
			stdin := text
			if file.path != "-" {
				stdin = ""
				write(t, file.path, text)
			}
			hob(t, stdin, file.line, 0, "")
			got := sent()
			if first == "" {
				first = got
			}
			if got != first || !strings.Contains(got, file.want) {
				t.Errorf("hob %s, %s: it sent %q; want %q, and the same as %q", file.line, name, got, file.want, first)
			}
		}
	}
}

func TestAnUnknownKeyIsNamedWithTheNearest(t *testing.T) {
	serverURL, _ := useRecorder(t)
	loginFile, _ := loginPath()
	write(t, loginFile, `{"version": 1, "url": "`+serverURL+`", "tokn": "hunter2"}`)
	if shown := hob(t, "", "list", exitFailure, `unknown key "tokn": did you mean token?`); strings.Contains(shown, "hunter2") {
		t.Errorf("the token is in %q", shown)
	}
	write(t, loginFile, `{"version": 1, "url": "`+serverURL+`", "token": "t", "of_a_later_release": 1}`)

	for policy, want := range map[string][2]string{
		`{"rules": [], "blockAll": true}`:                   {`"blockAll" is unknown`, "Did you mean block_all?"},
		`{"rules": [{"domain": "a.test", "port": [443]}]}`:  {`rule 1 of "rules": the field "port"`, "Did you mean ports?"},
		`{"rules": [{"domian": "a.test"}] /* a comment */}`: {`"domian" is unknown`, "Did you mean domain?"},
		`{"rules": [], "colour": 1}`:                        {`"colour" is unknown`, "rules, block_all, report_only\n"},
	} {
		if shown := hob(t, policy, "net set -s web -", exitFailure, want[0]); !strings.Contains(shown, want[1]) {
			t.Errorf("%s: %q lacks %q", policy, shown, want[1])
		}
	}

	write(t, ".sprite", `{"sprit": "web"}`)
	hob(t, "", "info", exitFailure, `unknown key "sprit": did you mean sprite?`)
	write(t, ".sprite", `{"sprite": "web", "organisation": "acme"}`)
	hob(t, "", "info", 0, `unknown key "organisation": did you mean organization?`)
}
