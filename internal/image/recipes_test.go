//go:build linux

package image

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestDevIsBaseAndItsLayers(t *testing.T) {
	dev := must(Settings{}.plan("dev"))
	packages := strings.Fields(string(dev.inputs["packages"]))
	for name, want := range map[string]bool{"git": true, "docker.io": true, "nodejs": false} {
		if slices.Contains(packages, name) != want {
			t.Errorf("has %s: want %v", name, want)
		}
	}
	if dev.inputs["guest/layers/dev/files/home/sprite/.gemrc"] == nil {
		t.Error("files whose names start with a dot are missing")
	}
	if dev.key != must(Settings{Origins: Origins{CursorInstaller: NoInstaller, NPMRegistry: "http://npm.test"}}.plan("dev")).key {
		t.Error("a server without the build's origins would not find it")
	}
	_, _, err := Find(Settings{}, "../kernel")
	wantError(t, err, "no recipe", "base or dev or code-interpreter")
}

func TestOriginsTakeNoLogin(t *testing.T) {
	for value, want := range map[string]string{
		"https://me:hunter2@npm.test": "without a login", "npm.test": "http or https", "file:///etc": "http or https",
		"--script": "http or https", "http://npm.test/a\nb": "http or https", "http://npm.test/a b": "http or https",
	} {
		t.Setenv("npm_config_registry", value)
		_, err := must(Settings{}.plan("dev")).hostInputs(t.Context(), &reporter{})
		if wantError(t, err, "--npm-registry", want); strings.Contains(fmt.Sprint(err), "hunter2") {
			t.Errorf("the password is shown: %v", err)
		}
	}
}

func TestMicromambaComesFromItsSettingOrPath(t *testing.T) {
	dir := t.TempDir()
	check(t, os.WriteFile(filepath.Join(dir, "micromamba"), []byte("installed"), 0o755))
	t.Setenv("PATH", dir)
	maker := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if body, ok := map[string]string{"program": "\x7fELF", "page": "<html>"}[filepath.Base(r.URL.Path)]; ok {
			fmt.Fprint(w, body)
		} else {
			http.NotFound(w, r)
		}
	})
	get := func(url string) ([]byte, error) {
		return must(Settings{Origins: Origins{Micromamba: url}}.plan("dev")).micromamba(t.Context(), &reporter{})
	}
	for url, want := range map[string]string{"": "installed", maker + "/program": "\x7fELF"} {
		if got := must(get(url)); string(got) != want {
			t.Errorf("from %q: got %q", url, got)
		}
	}
	for path, want := range map[string]string{"/page": "not a Linux program", "/gone": "404"} {
		_, err := get(maker + path)
		wantError(t, err, want, "--micromamba")
	}
}
