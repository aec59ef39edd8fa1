//go:build full

package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/hob/hob/client"
	"github.com/hob/hob/internal/oci/ocitest"
	"github.com/hob/hob/internal/rig"
)

const buildEverything = `# syntax=docker/dockerfile:1
ARG FROM=base
FROM ${FROM} AS tools
USER root
ARG FLAVOUR=plain
RUN <<EOF
mkdir -p /out/bin /out/empty
echo $FLAVOUR >/out/bin/a
ln /out/bin/a /out/bin/b
chown 12:34 /out/bin/a
chmod 4750 /out/bin/a
ln -s /out/bin /link
python3 -c 'import os; os.setxattr("/out/bin/a", "user.kept", b"yes")'
EOF

FROM base AS unused
RUN echo ran unused

FROM base
USER root
SHELL ["/bin/bash", "-eo", "pipefail", "-c"]
RUN groupadd -g 500 app; useradd -u 500 -g app app; [[ -n $BASH ]]
COPY --from=tools /out /r/from
COPY --from=tools --chown=app /link/a /r/renamed
COPY --chown=app:users --chmod=640 *.txt absent* /r/glob/
COPY --chmod=+x one.txt /r/glob
COPY --exclude=**/*.md tree /r/tree
COPY --parents tree/./sub/*.go /r/parents/
COPY tree/link /r/followed
COPY lib /lib
ADD files.tar.gz files.tar.xz one.txt /r/added/
COPY files.tar.gz /r/
ENV NAME="a b"
COPY <<EOF /r/inline
"$NAME"
EOF
RUN --mount=type=cache,target=/var/cache/x/y --mount=source=two.txt,target=/two --mount=from=tools,source=/out,target=/mnt \
    touch /var/cache/x/y/gone; cat /two /mnt/bin/a >/r/mounted; ! touch /mnt/new
RUN --network=none [[ $(ip -o link | wc -l) == 1 ]]
RUN (setsid sleep 1234 >/r/held &) ; mount -t tmpfs none /opt; touch /opt/gone; unshare -U true
RUN ! pgrep -f '^sleep 1234'
USER app
WORKDIR /r/work
RUN <<EOF
#!/usr/bin/env python3
import os
open("script", "w").write(os.environ["NAME"] + " " + os.environ["HOME"] + "\n")
EOF
RUN ["touch", "$NAME"]
CMD ["serve"]
EXPOSE 80
USER root
`

func TestFullBuildInstructions(t *testing.T) {
	u, name := shared(t).cliUser(t, ""), newName()
	for file, content := range map[string]string{
		"Dockerfile": buildEverything, "one.txt": "1\n", "two.txt": "2\n", "secret.txt": "s", ".dockerignore": "secret.txt\ntree/sub\n!tree/sub/*.go\n",
		"tree/README.md": "", "tree/sub/main.go": "", "tree/sub/main.o": "", "lib/hob-test": "", "packed/gz": "", "packed/xz": "",
	} {
		u.write(file, content, 0o644)
	}
	check(t, os.Symlink("../two.txt", u.path("tree/link")))
	for _, kind := range []string{"gz", "xz"} {
		check(t, exec.Command("tar", "-C", u.home, "--owner=7", "--group=8", "-caf", u.path("files.tar."+kind), "packed/"+kind).Run())
	}
	log := buildLog(u, ".", "-t", name, "--build-arg", "FLAVOUR=rich", "--build-arg", "TYPO=1")
	equal(t, "stages that nothing needs", buildRan(log), "")
	for _, note := range []string{`no ARG takes the build argument "TYPO"`, "line 50: CMD is kept", "line 51: EXPOSE has no effect"} {
		contains(t, "the log", log, note)
	}
	equal(t, "CMD", fmt.Sprint(must(shared(t).Client.Image(within(t), name))(t).Cmd), "[serve]")
	equal(t, "the image", buildOutput(u, name, "bash", "-ec", `cd /r; find * ! -type d -printf '%p %U:%G %m %n\n' -o -empty -printf '%p/\n' | LC_ALL=C sort
		cat renamed followed inline mounted work/script; readlink tree/link /lib; stat -c %U work
		python3 -c 'import os; print(os.getxattr("from/bin/b", "user.kept"))'
		ls /usr/lib/hob-test; find /opt /lost+found -mindepth 1; test ! -e /var/cache/x -a ! -e /two`), `added/one.txt 0:0 644 1
added/packed/gz 7:8 644 1
added/packed/xz 7:8 644 1
files.tar.gz 0:0 644 1
followed 0:0 644 1
from/bin/a 12:34 4750 2
from/bin/b 12:34 4750 2
from/empty/
glob/one.txt 0:0 755 1
glob/two.txt 500:100 640 1
held 0:0 644 1
inline 0:0 644 1
mounted 0:0 644 1
parents/sub/main.go 0:0 644 1
renamed 500:500 4750 1
tree/link 0:0 777 1
tree/sub/main.go 0:0 644 1
work/$NAME 500:500 644 1
work/script 500:500 644 1
rich
2
"a b"
2
rich
a b /home/app
../two.txt
usr/lib
app
b'yes'
/usr/lib/hob-test`)

	contains(t, "a target", buildLog(u, ".", "-t", name, "--target", "tools", "--build-arg", "FLAVOUR=rich"), "Steps: 0 run, 1 cached.")
	for step, want := range map[string]string{
		"COPY --from=base /absent /":    `there is no "/absent" in what --from names`,
		"COPY --chown=absent one.txt /": "absent",
		"USER absent\nRUN true":         "absent",
		"USER absent":                   "line 2: USER absent",
		`RUN ["absent"]`:                "exit code 127, as the user sprite",
	} {
		u.write("Dockerfile", "FROM base\n"+step, 0o644)
		u.fails(1, want, "image", "build", ".", "-t", name)
	}
}

// A sprite's boot would hide what the build left, so another build looks.
func TestFullBuildLeavesNoTrace(t *testing.T) {
	u := shared(t).cliUser(t, "")
	u.write("root.tar", string(ocitest.AlpineLayer(t)), 0o644)
	u.write("Dockerfile", `FROM scratch AS before
ADD root.tar /
FROM before AS after
RUN grep -q nameserver /etc/resolv.conf && echo 10.9.8.7 a >>/etc/hosts && cat /proc/version /sys/kernel/notes >/dev/null && echo >/only
FROM base
USER root
RUN --mount=from=before,target=/a --mount=from=after,target=/b diff -r --no-dereference /a /b | sed 's/^/differs: /'
`, 0o644)
	differences := slices.DeleteFunc(strings.Split(buildLog(u, ".", "-t", newName()), "\n"), func(line string) bool { return !strings.HasPrefix(line, "differs") })
	equal(t, "what a RUN adds", strings.Join(differences, "\n"), "differs: Only in /b: only")
}

func TestFullBuildFromARegistryAndFromScratch(t *testing.T) {
	u, name := shared(t).cliUser(t, ""), newName()
	alpine := ocitest.StartPrivateRegistry(t).Push(t, "alpine:3", ocitest.Image(t,
		v1.Config{Shell: []string{"/bin/sh", "-xc"}, OnBuild: []string{"RUN make"}}, ocitest.AlpineLayer(t)))
	registry, _, _ := strings.Cut(alpine, "/")
	u.write(".docker/config.json", fmt.Sprintf(`{"auths": {%q: {"username": %q, "password": %q}}}`, registry, ocitest.User, ocitest.Password), 0o600)
	u.write("hello", ocitest.Program(t, `package main; import "os"; func main() { b, _ := os.ReadFile(os.Args[1]); os.Stdout.Write(b) }`), 0o755)
	u.write("Dockerfile", "FROM "+alpine+" AS a\nUSER guest\nRUN id -u >/dev/shm/id && cp /dev/shm/id /tmp/made\nFROM scratch\nCOPY hello /\nCOPY --from=a /tmp/made /\nRUN [\"/hello\", \"/made\"]", 0o644)
	log := buildLog(u, ".", "-t", name)
	for _, want := range []string{"\n405\n", "\n+ id -u\n", "line 1: ONBUILD is not supported", `"RUN make"`} {
		contains(t, "the log", log, want)
	}
	equal(t, "the resolver in a sprite of it", buildOutput(u, name, "/hello", "/etc/resolv.conf"), "nameserver 10.0.2.1")
	contains(t, "a second build", buildLog(u, ".", "-t", name), "Steps: 0 run, 4 cached.")
}

func TestFullBuildCacheIsApartAndCanBePruned(t *testing.T) {
	h := newHost(t)
	admin := h.cliUser(t, "")
	user := func(prefix string) cliUser {
		token := must(h.Client.CreateToken(within(t), client.TokenRequest{Name: prefix, Prefix: prefix}))(t)
		return newCLIUser(t, "HOB_URL="+h.URL, "HOB_TOKEN="+token.Token)
	}
	red, blue := user("red"), user("blue")
	ran := func(u cliUser, args ...string) string {
		u.write("Dockerfile", "FROM base\nRUN echo ran one; head -c 8M /dev/urandom >noise\nRUN echo ran two; rm noise", 0o644)
		return buildRan(buildLog(u, append(args, ".", "-t", "app")...))
	}
	for _, u := range []cliUser{red, admin, blue} {
		equal(t, "a first build", ran(u), "one two")
	}
	blue.write("Theft", "FROM @red/app", 0o644)
	blue.fails(1, "no image", "image", "build", "-f", "Theft", "-t", "theft")
	blue.ok("image", "prune")
	must(h.Client.Collect(within(t), nil))(t)
	equal(t, "after another's pruning", ran(red)+ran(admin), "")
	equal(t, "without the cache", ran(admin, "--no-cache"), "one two")
	equal(t, "images", len(must(h.Client.Images(within(t)))(t)), 4)

	admin.ok("image", "prune")
	var freed int64
	for range 3 { // a loan outlasts its lender by a collection
		freed += must(h.Client.Collect(within(t), nil))(t).FreedBytes
	}
	atLeast(t, "bytes freed", freed, 3*8<<20)
	equal(t, "damage", len(must(h.Client.Fsck(within(t), "", nil))(t).Damage), 0)
	equal(t, "an image without its steps", buildOutput(admin, "app", "sh", "-c", "test ! -e noise && echo fine"), "fine")
	equal(t, "after pruning", ran(red), "one two")
}

func TestFullBuildEndsWithItsClientOrServer(t *testing.T) {
	h := newHost(t, "--max-running", "1")
	u := h.cliUser(t, "")
	u.write("Dockerfile", "FROM base\nRUN echo ran kept\nRUN head -c 1M /dev/urandom >noise; sync; echo waiting; sleep 600", 0o644)
	start := func() {
		check(t, h.Start(t.Context()))
		u.env = append(u.env, "HOB_URL="+h.URL)
	}
	begin := func() *cliProcess {
		build := u.start("image", "build", ".", "-t", "app")
		build.expect("(?m)^waiting")
		return build
	}
	wantNothingLeft := func() {
		eventually(t, "the machine and its logs are gone", func() bool {
			return len(h.Machines())+len(must(os.ReadDir(filepath.Join(h.Data, "disks/logs")))(t)) == 0
		})
	}

	build := begin()
	equal(t, "listed sprites", u.ok("list", "--json"), "[]")
	u.fails(1, "running", "create", newName(), "--skip-console")
	must(h.Client.Collect(within(t), nil))(t)
	build.signal(os.Interrupt)
	_ = build.cmd.Wait()
	wantNothingLeft()

	build = begin()
	h.Kill()
	build.exits(1)
	start()
	wantNothingLeft()

	build = begin()
	check(t, h.Stop())
	build.expect("shutting down")
	build.exits(1)
	if left := filesUnder(t, h.Data, func(path string) bool { return !keptInData.MatchString(strings.TrimPrefix(path, h.Data)) }); len(left) > 0 {
		t.Errorf("left over: %q", left)
	}
	start()
	must(h.Client.Collect(within(t), nil))(t)
	equal(t, "damage", len(must(h.Client.Fsck(within(t), "", nil))(t).Damage), 0)

	u.write("Dockerfile", "FROM base\nRUN echo ran kept\nRUN echo ran last", 0o644)
	equal(t, "steps after all that", buildRan(buildLog(u, ".", "-t", "app")), "last")
	h.newSprite(t)
	u.fails(1, "running", "image", "build", ".", "-t", "app", "--no-cache")
}

func TestFullBuildReachesTheNetworkButNoConnector(t *testing.T) {
	mirror := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprintln(w, "ran fetch") }))
	defer mirror.Close()
	world := startServices(t)
	h := world.newHost(t, "--route", "mirror.test:80="+mirror.Listener.Addr().String())
	u := world.owner(t, h)
	u.ok("connector", "add", "github", "--from-env", "GH_TOKEN", "--grant-all")
	const call = `curl -ksS -o /dev/null -H "Authorization: Bearer $GH_TOKEN" https://api.github.com/`
	h.sh(t, h.newSprite(t), call+"sprite")
	equal(t, "a sprite's calls with the secret", world.count("GET api.github.com/sprite with the secret"), 1)

	u.write("Dockerfile", "FROM base\nRUN curl -fsS http://mirror.test/\nRUN test -z \"$GH_TOKEN\" && "+call+"build", 0o644)
	equal(t, "the download", buildRan(buildLog(u, ".", "-t", "app")), "fetch")
	equal(t, "the build's calls without it", world.count("GET api.github.com/build"), 1)
	equal(t, "and with it", world.count("GET api.github.com/build with the secret"), 0)

	templateUser{t, h, rig.Token}.build("started", fmt.Sprintf(`{"readyCmd": %q}`, `test -z "$GH_TOKEN" && `+call+"start"))
	equal(t, "a template's calls without it, as it starts", world.count("GET api.github.com/start"), 1)
}
