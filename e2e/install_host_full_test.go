//go:build full

package e2e

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/hob/hob/internal/checkout"
	"github.com/hob/hob/internal/image"
)

// installPatience covers a first compilation for other systems.
const installPatience = 30 * time.Minute

// installRun runs a program of the real host that must succeed, and returns its stdout without the space around it.
func installRun(t *testing.T, dir string, stdin io.Reader, args ...string) string {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), installPatience) // cleanups call this too
	defer cancel()
	var stderr strings.Builder
	cmd := exec.CommandContext(ctx, args[0], args[1:]...)
	cmd.Dir, cmd.Stdin, cmd.Stderr, cmd.WaitDelay = dir, stdin, &stderr, 10*time.Second
	stdout, err := cmd.Output()
	if err != nil {
		t.Fatalf("%q: %v\n%s\n%s", args, err, stdout, &stderr)
	}
	return strings.TrimSpace(string(stdout))
}

func viaRoot(args ...string) []string {
	if os.Geteuid() != 0 {
		return append([]string{"sudo"}, args...)
	}
	return args
}

// bareDebian returns a minimal Debian 12 with what the package depends on, so that a dependency it fails to declare is
// missing. HOB_TEST_ROOT names a folder that keeps it for later runs.
func bareDebian(t *testing.T, deb string) string {
	root := os.Getenv("HOB_TEST_ROOT")
	if root == "" {
		root = filepath.Join(scratch, "debian")
		t.Cleanup(func() { installRun(t, "", nil, viaRoot("rm", "-rf", "--one-file-system", root)...) })
	} else if _, err := os.Stat(root); err == nil {
		return root
	}
	depends := regexp.MustCompile(`\(.*?\)| `).ReplaceAllString(installRun(t, "", nil, "dpkg-deb", "--field", deb, "Depends"), "")
	installRun(t, "", nil, viaRoot("unshare", "--mount", "mmdebstrap", "--variant=minbase", "--include=systemd,dbus,dbus-user-session,sudo,make,"+depends,
		"bookworm", root, debianMirror())...)
	return root
}

// freshHost is a machine with systemd as its first process, no network, and nothing of the checkout.
// Its user, newcomer, has sudo.
type freshHost struct {
	t            *testing.T
	pid, sockets string
}

// settleFreshHost lends the image cache to both kinds of server, which would otherwise need a network to fill theirs.
const settleFreshHost = `systemctl is-system-running --wait || true
	useradd --create-home --shell /bin/bash newcomer
	echo 'newcomer ALL=NOPASSWD: ALL' >/etc/sudoers.d/newcomer
	echo "127.0.0.1 localhost $(hostname)" >/etc/hosts
	echo 'APT::Get::Assume-Yes "true";' >/etc/apt/apt.conf.d/yes
	for cache in /var/cache/hob/images ~newcomer/.cache/hob/images; do
		mkdir -p $cache && ln -s /mnt/images/base /mnt/images/kernel $cache
	done
	chown -Rh newcomer: ~newcomer
	systemctl set-environment HOB_POOL=0 "HOB_MIRROR=$HOB_MIRROR"`

func bootFreshHost(t *testing.T, root string) freshHost {
	sockets := t.TempDir()
	args := viaRoot(checkout.Path("e2e/testdata/boot-systemd"), root, filepath.Join(t.TempDir(), "host"), image.DefaultCacheDir(), sockets)
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Stderr = os.Stderr
	power, output := must(cmd.StdinPipe())(t), must(cmd.StdoutPipe())(t)
	check(t, cmd.Start())
	t.Cleanup(func() { power.Close(); check(t, cmd.Wait()) })
	h := freshHost{t, strings.TrimSpace(must(bufio.NewReader(output).ReadString('\n'))(t)), sockets}
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(h.as("root", nil, "journalctl --no-pager --lines 80 --unit hob"))
		}
	})
	h.as("root", nil, settleFreshHost)
	// The cache's key covers the certificates that the host adds.
	if _, err := os.Stat("/usr/local/share/ca-certificates"); err == nil {
		h.receive("root", "/usr/local/share", "/usr/local/share", "--dereference", "ca-certificates")
	}
	return h
}

// lendMirror takes the built images from the service, and gives it a way to Debian's archive and to nothing else.
func (h freshHost) lendMirror() {
	archive := must(url.Parse(debianMirror()))(h.t)
	relay := &http.Server{Handler: &httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(&url.URL{Scheme: archive.Scheme, Host: archive.Host}) }}}
	listener := must(net.Listen("unix", filepath.Join(h.sockets, "mirror")))(h.t)
	go func() { _ = relay.Serve(listener) }()
	h.t.Cleanup(func() { relay.Close() })
	h.as("root", nil, `rm -r /var/cache/hob
		systemd-run --socket-property ListenStream=127.0.0.1:3142 /lib/systemd/systemd-socket-proxyd /mnt/sockets/mirror
		systemctl set-environment HOB_MIRROR=http://127.0.0.1:3142`+archive.Path)
}

func (h freshHost) as(user string, stdin io.Reader, script string) string {
	h.t.Helper()
	return installRun(h.t, "", stdin, viaRoot("nsenter", "--target", h.pid, "--mount", "--pid", "--net", "--ipc", "--uts", "--cgroup",
		"setpriv", "--reuid", user, "--regid", user, "--init-groups", "--reset-env",
		"env", "HOB_POOL=0", "HOB_MIRROR="+os.Getenv("HOB_MIRROR"), "bash", "-o", "pipefail", "-ec", "cd\n"+script)...)
}

// sh runs a script that must succeed, as newcomer, and returns its stdout.
func (h freshHost) sh(script string) string {
	h.t.Helper()
	return h.as("newcomer", nil, script)
}

// refuses runs a command that must fail, and say so much.
func (h freshHost) refuses(command, message string) {
	h.t.Helper()
	contains(h.t, command, h.sh(fmt.Sprintf("if %s 2>&1; then exit 1; fi", command)), message)
}

// receive copies files from a folder of the real host.
func (h freshHost) receive(user, to, from string, names ...string) {
	h.t.Helper()
	tar := exec.Command("tar", append([]string{"-C", from, "-c"}, names...)...)
	archive := must(tar.StdoutPipe())(h.t)
	check(h.t, tar.Start())
	h.as(user, archive, "tar -x -C "+to)
	check(h.t, tar.Wait())
}
