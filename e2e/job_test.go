package e2e

import (
	"cmp"
	"net"
	"net/http/cgi"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/hob/hob/internal/image"
)

func debianMirror() string { return cmp.Or(os.Getenv("HOB_MIRROR"), image.DefaultMirror) }

// registryRoutes lets sprites reach Debian's, Python's and Node's packages.
func registryRoutes(t *testing.T) (args []string) {
	for _, registry := range []string{debianMirror(), "https://pypi.org", "https://files.pythonhosted.org", "https://registry.npmjs.org"} {
		u := must(url.Parse(registry))(t)
		address := net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), map[string]string{"http": "80", "https": "443"}[u.Scheme]))
		args = append(args, "--route", address+"="+address)
	}
	return args
}

// serveRepository serves a git repository of those files at /app, and returns its address.
func serveRepository(t *testing.T, files map[string]string) string {
	root := t.TempDir()
	dir := filepath.Join(root, "app")
	check(t, os.Mkdir(dir, 0o755))
	for name, text := range files {
		check(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o644))
	}
	commit := exec.Command("sh", "-c", "git init -q && git add . && git -c user.name=test -c user.email=test@example.com commit -qm first")
	commit.Dir, commit.Env = dir, append(os.Environ(), "GIT_CONFIG_GLOBAL=/dev/null")
	if said, err := commit.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, said)
	}
	server := httptest.NewServer(&cgi.Handler{
		Path: must(exec.LookPath("git"))(t), Args: []string{"http-backend"}, Env: []string{"GIT_PROJECT_ROOT=" + root, "GIT_HTTP_EXPORT_ALL=1"},
	})
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

func TestInstallCloneRunAndFindItAllAfterARestart(t *testing.T) {
	repository := serveRepository(t, map[string]string{
		"run.sh": `hello; .venv/bin/python -c 'import six; print(six.__version__)'; node -p 'require("is-number")(7)'; echo run >> runs; wc -l < runs`,
	})
	h := newHost(t, append(registryRoutes(t), "--route", "git.test:80="+repository)...)
	name := h.newSprite(t)
	for _, step := range []string{
		"git clone http://git.test/app",
		"sudo apt-get install -y hello",
		"cd app && python3 -m venv --without-pip .venv && pip --python .venv/bin/python install six==1.16.0",
		"cd app && npm install --no-audit is-number@7.0.0",
	} {
		h.sh(t, name, step)
	}
	const run, output = "cd app && sh -e run.sh", "Hello, world!\n1.16.0\ntrue\n"
	equal(t, "the first run", h.sh(t, name, run), output+"1")

	check(t, h.Stop())
	// After a clean stop the store has it all, so the host's own files can go.
	check(t, os.RemoveAll(filepath.Join(h.Data, "disks")))
	check(t, h.Start(t.Context()))
	equal(t, "problem", h.awaitCold(t, name).Problem, "")
	equal(t, "the second run", h.sh(t, name, run), output+"2")
	equal(t, "the repository", h.sh(t, name, "cd app && git fsck --strict && git log --format=%s"), "first")
}
