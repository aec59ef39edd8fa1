//go:build full

package e2e

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hob/hob/client"
	"github.com/hob/hob/internal/checkout"
	"github.com/hob/hob/internal/image"
	"github.com/hob/hob/internal/manual"
	"github.com/hob/hob/internal/rig"
)

// devPatience covers building or storing the image.
const devPatience = 40 * time.Minute

// devWorld is one server that has the image dev, which takes too long to store for each test to have its own.
type devWorld struct {
	*host
	github *services
	model  *devModel
}

func TestFullDev(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), devPatience)
	defer cancel()
	build := exec.CommandContext(ctx, rig.Binary("hob"), "image", "build", "dev", "--if-missing", "--cursor-installer", "none")
	build.Env = rig.Environ(t.TempDir())
	if said, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v:\n%s", err, said)
	}

	// The server starts on a cache that has all but dev.
	cache := t.TempDir()
	for _, shelf := range []string{"base", "kernel", "initrd"} {
		check(t, os.Symlink(filepath.Join(image.DefaultCacheDir(), shelf), filepath.Join(cache, shelf)))
	}
	w := devWorld{github: startServices(t)}
	w.model = startDevModel(t, w.github)
	web := startDevWeb(t)
	w.host = w.github.newHost(t, slices.Concat(registryRoutes(t), []string{
		"--image-cache", cache, "--route", "api.anthropic.com:443=" + w.model.address, "--route", "a.test:80=" + web, "--route", "b.test:80=" + web,
	})...)
	if os.Getenv("HOB_TEST_SEED") == "" { // a kept seed may have it
		w.cliUser(t, "").fails(1, "hob image build dev", "create", newName(), "--image", "dev")
	}
	entry := devCacheEntry(t, "dev")
	copied := filepath.Join(cache, "dev", filepath.Base(entry))
	check(t, errors.Join(os.Mkdir(filepath.Dir(copied), 0o755), os.Symlink(entry, copied)))
	check(t, w.Client.Delete(ctx, must(w.Client.Create(ctx, client.CreateRequest{Name: newName(), Runtime: "dev"}))(t).Name))

	t.Run("first commands", func(t *testing.T) {
		u := w.cliUser(t, "")
		u.env = append(u.env, "HOB_CURSOR_INSTALLER=none")
		w.deleteAfter(t, "work")
		devFollow(u, "docs/dev.md", "")
		equal(t, "Go", w.sh(t, "work", "which go"), "/usr/bin/go")
	})
	t.Run("languages", w.testLanguages)
	t.Run("as a sandbox", w.testSandboxUser)
	t.Run("agents", w.testAgents)
	t.Run("kernel", w.testKernel)
	t.Run("postgresql", w.testPostgreSQL)
	t.Run("docker", w.testDocker)
	t.Run("coding agent recipe", w.testAgentRecipe)
	t.Run("web app recipe", w.testWebRecipe)
	t.Run("forks recipe", w.testForksRecipe)
	t.Run("rebuild", func(t *testing.T) { w.testRebuild(t, copied) })
}

func devCacheEntry(t *testing.T, name string) string {
	t.Helper()
	settings := image.Settings{Mirror: os.Getenv("HOB_MIRROR"), CACerts: strings.FieldsFunc(os.Getenv("HOB_CA_CERT"), func(r rune) bool { return r == ',' })}
	return filepath.Dir(must(image.Ensure(t.Context(), settings, name, nil))(t).Path)
}

// testRebuild lets base's disk stand in for a newer build, which would take minutes.
func (w devWorld) testRebuild(t *testing.T, entry string) {
	earlier := w.create(t)
	record := string(must(os.ReadFile(filepath.Join(entry, "record.json")))(t))
	record = regexp.MustCompile(`"build": "\d+`).ReplaceAllString(record, `"build": "rebuilt`)
	record = regexp.MustCompile(`"created_at": "[^"]+`).ReplaceAllString(record, `"created_at": "`+time.Now().Format(time.RFC3339))
	draft := filepath.Join(filepath.Dir(entry), "draft")
	check(t, errors.Join(
		os.Mkdir(draft, 0o755), os.WriteFile(filepath.Join(draft, "record.json"), []byte(record), 0o644),
		os.Symlink(filepath.Join(devCacheEntry(t, "base"), "disk.ext4"), filepath.Join(draft, "disk.ext4")), os.Rename(draft, entry+"0"),
	))
	eventually(t, "the server has the new build", func() bool {
		return strings.HasPrefix(must(w.Client.Image(t.Context(), "dev"))(t).Build, "rebuilt")
	})
	equal(t, "Go in a new sprite", w.sh(t, w.create(t), "which go || true"), "")
	equal(t, "Go in an earlier one", w.sh(t, earlier, "which go"), "/usr/bin/go")
}

func (w devWorld) create(t *testing.T) string {
	t.Helper()
	name := must(w.Client.Create(within(t), client.CreateRequest{Name: newName(), Image: "dev"}))(t).Name
	w.deleteAfter(t, name)
	return name
}

func (w devWorld) deleteAfter(t *testing.T, name string) {
	t.Cleanup(func() { _ = w.Client.Delete(context.Background(), name) })
}

// sh is the host's with more patience, since compilers and Docker are slow under emulation.
func (w devWorld) sh(t *testing.T, sprite, script string) string {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 3*patience)
	defer cancel()
	var stdout, stderr strings.Builder
	if exit, err := w.Client.Run(ctx, sprite, bash(script), client.Streams{Stdout: &stdout, Stderr: &stderr}); err != nil || exit.Code != 0 {
		t.Fatalf("%s: exit %d, %v\n%s%s", script, exit.Code, err, &stdout, &stderr)
	}
	return strings.TrimSpace(stdout.String())
}

// devCommands returns the shell commands in a section of a Markdown file.
func devCommands(t *testing.T, file, heading string) (script string) {
	t.Helper()
	for _, command := range commandsUnder(t, manual.Parse(file, must(os.ReadFile(checkout.Path(file)))(t)), heading) {
		script += command.Text + "\n"
	}
	if script == "" {
		t.Fatalf("%s has no commands under %q", file, heading)
	}
	return script
}

func (w devWorld) testLanguages(t *testing.T) {
	sprite := w.create(t)
	for _, c := range []struct{ language, file, source, run string }{
		{"C", "a.c", `#include <stdio.h>` + "\n" + `int main() { printf("%d", 6*7); }`, "make -s a && ./a"},
		{"C++", "b.cc", `#include <cstdio>` + "\n" + `int main() { std::printf("%d", *new int(6*7)); }`, "g++ b.cc -o b && ./b"},
		{"Go", "c.go", `package main; func main() { print(6*7) }`, "go run c.go 2>&1"},
		{"Rust", "d.rs", `fn main() { print!("{}", 6*7) }`, "cargo new -q d && mv d.rs d/src/main.rs && cd d && cargo run -q"},
		{"Java", "E.java", `class E { public static void main(String[] a) { System.out.print(6*7); } }`, "javac E.java && java E"},
		{"Ruby", "f.rb", `print 6*7`, "ruby f.rb"},
		{"Elixir", "g.exs", `IO.write(6*7)`, "elixir g.exs"},
		{"Node", "h.ts", `const n: number = 6*7; console.log(n)`, "node h.ts"}, // which Debian's Node cannot run
		{"Python", "i.py", `import six; print(6*7)`, "uv run -q --no-project --with six==1.16.0 i.py"},
	} {
		t.Run(c.language, func(t *testing.T) {
			equal(t, "its output", w.sh(t, sprite, "cat >"+c.file+" <<'END'\n"+c.source+"\nEND\n"+c.run), "42")
		})
	}
	equal(t, "tools", w.sh(t, sprite, `set -e; gh --version >/dev/null; tmux new -d -s t cat; tmux ls -F '#S'; rg -l IO.write g.exs; npm prefix -g; go env GOBIN`),
		"t\ng.exs\n/home/sprite/.local\n/home/sprite/.local/bin")
}

func (w devWorld) testAgents(t *testing.T) {
	sprite := w.create(t)
	for _, agent := range []string{"claude", "codex", "gemini"} {
		if said := w.sh(t, sprite, agent+" --version"); !regexp.MustCompile(`\d+\.\d+\.\d+`).MatchString(said) {
			t.Errorf("the version of %s: %q", agent, said)
		}
	}
	contains(t, "Gemini's skills", w.sh(t, sprite, "gemini skills list 2>&1"), ".agents/skills/sprite/SKILL.md")
	contains(t, "Codex's prompt", w.sh(t, sprite, "codex debug prompt-input"), "sprite/SKILL.md")
	for _, topic := range []string{"Services", "Checkpoints", "Connectors"} {
		w.sh(t, sprite, "set -e\n"+devCommands(t, "internal/image/layers/dev/SKILL.md", topic))
	}
}

func (w devWorld) testKernel(t *testing.T) {
	sprite := w.create(t)
	equal(t, "FUSE, with no sudo", w.sh(t, sprite, `set -e; sudo apt-get install -y bindfs >&2
		mkdir real seen; bindfs --no-allow-other real seen; echo through >seen/file; stat -fc %T seen; fusermount3 -u seen; cat real/file`), "fuse\nthrough")

	equal(t, "WireGuard, then nftables", w.sh(t, sprite, `sudo bash -e <<'END'
		umask 077; wg genkey >a.key; wg genkey >b.key
		ip netns add far; ip link add name a type wireguard; ip link add name b type wireguard; ip link set dev b netns far
		far() { ip netns exec far "$@"; }
		wg set a listen-port 51821 private-key a.key peer $(wg pubkey <b.key) allowed-ips 192.0.2.2 endpoint 127.0.0.1:51822
		far wg set b listen-port 51822 private-key b.key peer $(wg pubkey <a.key) allowed-ips 192.0.2.1
		ip addr add 192.0.2.1/24 dev a; ip link set dev a up; far ip addr add 192.0.2.2/24 dev b; far ip link set dev b up
		echo tunnelled | far nc -Nl 7000 >/dev/null 2>&1 &
		until nc -d 192.0.2.2 7000; do sleep 1; done
		nft 'table ip t { chain out { type filter hook output priority 0; oifname "a" counter reject; }; }'
		! nc -z 192.0.2.2 7000
		nft list table ip t | grep -c 'packets [1-9]'
END`), "tunnelled\n1")
}

func (w devWorld) testPostgreSQL(t *testing.T) {
	u := w.cliUser(t, w.create(t))
	contains(t, "the manual's commands", devFollow(u, "docs/dev.md", "PostgreSQL"), "PostgreSQL 17")
	u.ok("exec", "--", "psql", "-c", "create table kept as select 42 as n")
	u.ok("restart")
	eventually(t, "the database is back", func() bool { return u.run(nil, "exec", "--", "psql", "-Atc", "table kept").stdout == "42\n" })
}
