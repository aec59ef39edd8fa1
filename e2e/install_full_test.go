//go:build full

package e2e

import (
	"archive/zip"
	"debug/macho"
	"debug/pe"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/hob/hob/client"
	"github.com/hob/hob/internal/checkout"
)

const installDeb = "hob_" + client.Version + "_amd64.deb"

// TestFullInstall follows the manual on fresh hosts. It clones the last commit, so it does not see uncommitted changes.
func TestFullInstall(t *testing.T) {
	work := t.TempDir()
	clone := filepath.Join(work, "hob")
	dist := filepath.Join(clone, "dist")
	installRun(t, work, nil, "git", "clone", "--depth", "1", "file://"+checkout.Path(""), "hob")
	installRun(t, clone, nil, "bash", "-ec", devCommands(t, "docs/install.md", "Making the packages"))
	installRun(t, clone, nil, "env", "-u", "HOB_CA_CERT", "bin/hob", "image", "build", "base", "--if-missing")
	root := bareDebian(t, filepath.Join(dist, installDeb))

	t.Run("archives", func(t *testing.T) { testArchives(t, clone) })
	t.Run("deb", func(t *testing.T) {
		h := bootFreshHost(t, root)
		h.lendMirror()
		h.receive("newcomer", "~", dist, installDeb)
		for _, step := range []func(*testing.T, freshHost){testDebInstalls, testDebUpgrades, testDebPurges, testBackupRestores} {
			step(t, h)
		}
	})
	t.Run("tarball", func(t *testing.T) {
		h := bootFreshHost(t, root)
		h.receive("newcomer", "~", dist, "hob-"+client.Version+"-linux-amd64.tar.gz")
		h.sh(devCommands(t, "docs/install.md", "The tarball"))
		contains(t, "with the service", h.sh(devCommands(t, "docs/install.md", "The first sprite")), "Hello from demo")
		h.sh("sudo systemctl stop hob; sudo rm -r /var/lib/hob")
		contains(t, "without it", h.sh(devCommands(t, "docs/install.md", "Without the service")), "Hello from mine")
		testOwnScope(t, h)
		testFirecrackerIsFound(t, h)
		h.sh(devCommands(t, "docs/install.md", "Removing the tarball"))
		equal(t, "what is left", h.sh("find /usr/local -name '*hob*' ! -type d"), "")
	})
	t.Run("clone", func(t *testing.T) {
		h := bootFreshHost(t, root)
		h.receive("newcomer", "~", work, "--exclude=dist", "--exclude=node_modules", "hob")
		// The clone has been built, where there is a compiler and a network.
		contains(t, "make run", h.sh("cd hob; make run MAKE=true; bin/hob down"), "Hello from sprite@hello")
	})
}

func testOwnScope(t *testing.T, h freshHost) {
	const session = "export XDG_RUNTIME_DIR=/run/user/$(id -u)\n"
	h.sh("sudo systemctl start user@$(id -u)")
	h.sh(session + "{ " + devCommands(t, "docs/isolation.md", "What the host needs") + "} >serve.log 2>&1 &")
	eventually(t, "it serves", func() bool { return strings.Contains(h.sh("cat serve.log"), "msg=ready") })
	equal(t, "a sprite", h.sh("hob exec -s mine -- hostname"), "mine")
	equal(t, "its scope is delegated", h.sh(session+"systemctl --user show -P Delegate 'run-*.scope'"), "yes")
	h.sh("hob down")
}

// testFirecrackerIsFound has a script in an archive that is laid out as Firecracker's releases are.
func testFirecrackerIsFound(t *testing.T, h freshHost) {
	h.sh(`mkdir release-v1.16.1-x86_64; cd release-*
		printf '#!/bin/sh\necho Firecracker v1.16.1\n' >firecracker-v1.16.1-x86_64
		touch firecracker-v1.16.1-x86_64.debug jailer-v1.16.1-x86_64 firecracker_spec-v1.16.1.yaml
		cd; tar czf firecracker-v1.16.1-x86_64.tgz release-*; rm -r release-*`)
	report := h.sh(devCommands(t, "docs/firecracker.md", "Installing"))
	equal(t, "doctor finds it in\n"+report, regexp.MustCompile(`(?m)^ok +Firecracker +.*1\.16\.1`).MatchString(report), true)
}

func testArchives(t *testing.T, clone string) {
	dist, unpacked := filepath.Join(clone, "dist"), t.TempDir()
	name := func(target string) string { return "hob-" + client.Version + "-" + target }
	for target, cpu := range map[string]macho.Cpu{"darwin-arm64": macho.CpuArm64, "darwin-amd64": macho.CpuAmd64} {
		installRun(t, unpacked, nil, "tar", "-xf", filepath.Join(dist, name(target)+".tar.gz"))
		program := must(macho.Open(filepath.Join(unpacked, name(target), "hob")))(t)
		equal(t, target, program.Cpu, cpu)
		program.Close()
	}
	windows := must(zip.OpenReader(filepath.Join(dist, name("windows-amd64")+".zip")))(t)
	defer windows.Close()
	exe := must(fs.ReadFile(windows, name("windows-amd64")+"/hob.exe"))(t)
	equal(t, "hob.exe", must(pe.NewFile(strings.NewReader(string(exe))))(t).Machine, pe.IMAGE_FILE_MACHINE_AMD64)

	again := t.TempDir()
	installRun(t, clone, nil, "scripts/dist", again, "linux/amd64", "windows/amd64")
	sums := string(must(os.ReadFile(filepath.Join(dist, "SHA256SUMS")))(t))
	for line := range strings.Lines(string(must(os.ReadFile(filepath.Join(again, "SHA256SUMS")))(t))) {
		contains(t, "a second packing", sums, line)
	}
}

func testDebInstalls(t *testing.T, h freshHost) {
	// A first start takes much longer than this, so it shows that the server extends its time.
	h.as("root", nil, `mkdir /etc/systemd/system/hob.service.d; printf '[Service]\nTimeoutSec=5\n' >/etc/systemd/system/hob.service.d/short.conf`)
	h.as("root", nil, "mkdir /var/lib/hob; touch /var/lib/hob/host.json")
	contains(t, "over root's data folder", h.sh("sudo apt install ./hob_*.deb 2>&1"), "/var/lib/hob is another user's")
	equal(t, "its owner, and the service", h.sh("stat -c %U /var/lib/hob; systemctl show -P UnitFileState hob"), "root\ndisabled")
	h.as("root", nil, "apt purge hob; rm -r /var/lib/hob")

	contains(t, "apt", h.sh(devCommands(t, "docs/install.md", "The .deb")), "hob is running")
	equal(t, "systemd's remarks", h.sh("systemd-analyze verify hob.service 2>&1"), "")
	h.refuses("hob list", "hob login http://127.0.0.1:7788")
	h.refuses("sudo hob down", "systemctl stop hob")
	contains(t, "the first sprite", h.sh(devCommands(t, "docs/install.md", "The first sprite")), "Hello from demo")
	equal(t, "the server's user", h.sh("stat -c %U /proc/$(systemctl show -P MainPID hob)"), "hob")
	contains(t, "the user's doctor", h.sh("hob doctor"), "hob-as-service")
	contains(t, "the service's doctor", h.sh(devCommands(t, "docs/production.md", "Changing a setting")), "a build can make its own")
	contains(t, "a build for the service", h.sh("sudo hob-as-service image build base --if-missing 2>&1"), "/var/cache/hob/images")
}

func testDebUpgrades(t *testing.T, h freshHost) {
	// A restart must keep the awake sprite's processes, and a changed setting: here a port that needs a capability.
	const sleeper, server = "hob exec -s demo -- pgrep -x sleep", "systemctl show -P MainPID hob"
	h.sh(`hob exec -s demo --detach -- sleep infinity
		echo 'ssh_listen = "127.0.0.1:22"' | sudo tee -a /etc/hob/server.toml
		mkdir new; dpkg-deb --raw-extract hob_*.deb tree; sed -i '/^Version/s/$/.1/' tree/DEBIAN/control
		dpkg-deb --root-owner-group -Znone --build tree new; rm -r tree`)
	process := h.sh(sleeper)
	for _, c := range []struct{ script, version string }{
		{"cd new\n" + devCommands(t, "docs/upgrades.md", "Packages"), client.Version + ".1"},
		{devCommands(t, "docs/upgrades.md", "Rolling back"), client.Version},
	} {
		before := h.sh(server)
		h.sh(c.script)
		equal(t, "the package", h.sh("dpkg-query --show --showformat '${Version}' hob"), c.version)
		equal(t, "the server is the same", h.sh(server) == before, false)
		equal(t, "the sprite's process", h.sh(sleeper), process)
		contains(t, "port 22", h.sh(`exec 3<>/dev/tcp/127.0.0.1/22; head -n 1 <&3`), "SSH-2.0")
	}

	h.sh("rm -r new; hob exec -s demo -- sh -c 'echo precious >note; sync'")
	killed := h.sh(server)
	h.as("root", nil, "kill -9 "+killed)
	eventually(t, "systemd has started it again", func() bool {
		return h.sh(server) != killed && h.sh("systemctl show -P ActiveState hob") == "active"
	})
	equal(t, "the file", h.sh("hob exec -s demo -- cat note"), "precious")
	h.sh(devCommands(t, "docs/keys.md", "Backing up"))

	h.as("root", nil, `printf '\xef\xbb\xbf# From Windows\r\n\r\n HOB_LOG_FORMAT = json \r\nHOB_MASTERKEY=0\r\n' >/etc/hob/secrets.env; systemctl restart hob`)
	contains(t, "the log", h.sh("sudo journalctl --unit hob"), `"msg":"the variable HOB_MASTERKEY is unknown, and ignored: did you mean HOB_MASTER_KEY?"`)

	h.sh("sudo systemctl stop hob")
	equal(t, "how it stopped", h.sh("systemctl show -P Result hob"), "success")
	h.refuses("sudo hob list", "systemctl start hob")
}

func testDebPurges(t *testing.T, h freshHost) {
	const kept = "sudo sha256sum /var/lib/hob/master.key /var/lib/hob/store/hob-store.json /etc/hob/secrets.env"
	before := h.sh("sudo systemctl start hob; " + kept)
	contains(t, "the purge", h.sh(devCommands(t, "docs/install.md", "Removing it")), "sprites and keys are kept")
	equal(t, "the service", h.sh("systemctl show -P ActiveState hob"), "inactive")
	h.refuses("hob version", "not found")
	equal(t, "the keys and the store", h.sh(kept), before)
	h.sh(devCommands(t, "docs/install.md", "The .deb"))
	equal(t, "after a new install", h.sh("hob exec -s demo -- cat note"), "precious")
}

func testBackupRestores(t *testing.T, h freshHost) {
	h.sh("sudo systemctl stop hob; sudo rm -r /var/lib/hob/{store,disks,kits,templates}")
	contains(t, "the rehearsal", h.sh(devCommands(t, "docs/keys.md", "Rehearsing a restore")), "note")
	h.sh(devCommands(t, "docs/keys.md", "Restoring"))
	equal(t, "the keys that it set aside", h.as("root", nil, "ls /var/lib/hob/replaced-*/master.key | wc -l"), "1")
	equal(t, "the restored file, by the old token", h.sh("hob exec -s demo -- cat note"), "precious")
}
