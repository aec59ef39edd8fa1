package e2e

import (
	"os"
	"path/filepath"
	"strings"

	"github.com/hob/hob/client"
	"github.com/hob/hob/internal/checkout"
	"github.com/hob/hob/internal/rig"
)

// fixtures has one for each page with commands. TestFullManual runs it, and then what is left of the page.
var fixtures = map[string]func(*reader){
	"README.md":                (*reader).readme,
	"docs/approvals.md":        (*reader).approvals,
	"docs/audit.md":            (*reader).audit,
	"docs/base.md":             (*reader).base,
	"docs/browsing.md":         (*reader).browsing,
	"docs/buckets.md":          (*reader).buckets,
	"docs/builds.md":           (*reader).builds,
	"docs/capacity.md":         func(r *reader) { r.serve() },
	"docs/care.md":             (*reader).care,
	"docs/checkpoints.md":      (*reader).checkpoints,
	"docs/ci.md":               (*reader).ci,
	"docs/cli.md":              (*reader).cli,
	"docs/code-interpreter.md": func(*reader) {}, // with a server running, the build would have it store the image
	"docs/connectors.md":       (*reader).connectors,
	"docs/dashboard.md":        (*reader).dashboard,
	"docs/e2b.md":              (*reader).e2b,
	"docs/fleet.md":            (*reader).fleet,
	"docs/grants.md":           (*reader).grants,
	"docs/images.md":           func(r *reader) { r.dockerHub(); r.serve() },
	"docs/inside.md":           (*reader).inside,
	"docs/mcp.md":              (*reader).mcp,
	"docs/monitoring.md":       (*reader).monitoring,
	"docs/network-policy.md":   (*reader).networkPolicy,
	"docs/network.md":          (*reader).network,
	"docs/oci.md":              (*reader).oci,
	"docs/policies.md":         func(r *reader) { r.using("demo"); r.prints("privileges show", "minimal") },
	"docs/providers.md":        (*reader).providers,
	"docs/quotas.md":           (*reader).quotas,
	"docs/s3.md":               (*reader).s3,
	"docs/schedules.md":        (*reader).schedules,
	"docs/services.md":         (*reader).services,
	"docs/sign-in.md":          (*reader).signIn,
	"docs/sprites-clients.md":  (*reader).spritesClients,
	"docs/ssh.md":              (*reader).ssh,
	"docs/teams.md":            (*reader).teams,
	"docs/tls.md":              (*reader).tls,
	"docs/tokens.md":           (*reader).tokens,
	"docs/upgrades.md":         func(r *reader) { r.serve("web") },
	"docs/urls.md":             (*reader).urls,
	"docs/usage.md":            func(r *reader) { r.serve("web"); r.prints("--since 30d", "web") },
	"docs/volumes.md":          (*reader).volumes,
	"docs/webhooks.md":         (*reader).webhooks,
}

func (r *reader) readme() {
	github := r.gitHub()
	repository := filepath.Join(github.repository, "../../you/private-repo")
	r.sh("git init -q --bare " + repository)
	r.route(registryRoutes(r.t)...)
	r.serve()
	r.means(":7788", strings.TrimPrefix(r.host.URL, "http://127.0.0.1"))
	r.finish()
	atLeast(r.t, "clones", int64(github.count("GET github.com/you/private-repo/info/refs with the secret")), 1)
}

func (r *reader) browsing() {
	r.using("demo")
	r.sh(`hob exec -- sh -c 'mkdir project; echo old >project/main.go; echo kept >project/notes.txt'
		for _ in 1 2 3; do hob checkpoint create; done
		hob exec -- sh -c 'echo new >project/main.go; rm project/notes.txt'`)
	r.prints("cat /.sprite/checkpoints", "kept")
	r.finish()
	equal(r.t, "the files", r.host.sh(r.t, "demo", "cat project/*"), "new\nkept")
}

func (r *reader) checkpoints() {
	r.dockerHub() // whose image is quick to export
	r.serve()
	r.sh("hob create demo --image python:3.13; hob use demo; hob exec -- sh -c 'mkdir app; echo kept >app/file'")
	other := newHost(r.t)
	r.means("HOB_URL=…", "HOB_URL="+other.URL)
	r.means("HOB_TOKEN=…", "HOB_TOKEN="+rig.Token)
	r.finish()
	equal(r.t, "the file on the other server", other.cliUser(r.t, "demo").ociShell("cat app/file"), "kept")
}

func (r *reader) cli() {
	r.serve()
	r.varies(`\d\.\ds`)
	r.write(".env", r.block("dotenv"), 0o600)
	r.sh("mkdir src app; echo one >src/a; echo two >app/b; echo notes >notes.txt; echo 'c: 3' >config.yaml")
	r.before("npm test")
	r.host.sh(r.t, "demo", `mkdir app; echo update-notifier=false >.npmrc; printf 'fine\nERROR here\n' >app.log
		echo '{"scripts": {"test": "printenv PLAIN SINGLE DOUBLE && cat config.yaml ../src/a"}}' >app/package.json`)
	r.prints("npm test", "taken as it is, $ included\nno escapes\n\n, \", \\ and $ are escapes;\neither kind of quote may span lines\nc: 3\none")

	top := r.openInTerminal("top")
	top.expect("PID")
	top.press("q")
	top.exits(0)

	r.programIn("demo", ".local/bin/make", "echo testing; exec sleep 600")
	logs := r.open("hob logs -f")
	logs.expect("testing")
	r.through("hob sessions kill")
	logs.exits(143)

	r.prints("grep ERROR", "ERROR here")
	equal(r.t, "the folder that was pulled", r.sh("cat here/b"), "two")
	for _, port := range []string{"3000", "5432", "6379"} {
		r.ok("service", "create", "on-"+port, "--no-stream", "--", "perl", "-e", countingServer, port)
	}
	r.host.sh(r.t, "demo", "for port in 3000 5432 6379; do until nc -z 127.0.0.1 $port; do sleep 0.2; done; done")
	proxy := r.open("hob proxy 3000")
	proxy.expect("15432")
	equal(r.t, "answers", strings.Count(r.sh("curl -fsS 127.0.0.1:3000 127.0.0.1:15432"), "on demo"), 2)
	r.interrupt(proxy)
	proxy = r.open("hob proxy -W")
	proxy.press("PING\r\n")
	proxy.expect("on demo\nPING")
	r.interrupt(proxy)
}

func (r *reader) e2b() {
	r.serve()
	r.finish()
	r.write("example.py", r.block("python"), 0o644)
	said := strings.Fields(r.sh(checkout.Path(".tools/venv/bin/python") + " example.py"))
	equal(r.t, "the example's output", said[0], "hello")
	r.ok("keep", said[1])
}

func (r *reader) spritesClients() {
	r.serve()
	r.finish()
	contains(r.t, "the list", r.sh(`curl -fsS -H "Authorization: Bearer $SPRITE_TOKEN" "$SPRITES_API_URL/v1/sprites"`), `"sprites":[]`)
}

func (r *reader) inside() {
	r.using("demo")
	r.sprite = "demo"
	r.before("hob hook add")
	r.sprite = ""
	r.prints("hob hook list", "new-id")
	contains(r.t, "the checkpoints", r.ok("checkpoint", "list"), "it works")
}

func (r *reader) schedules() {
	r.serve("demo")
	r.programIn("demo", "report.sh", "echo all is well")
	r.prints("schedule run ", "all is well")
	r.prints("schedule logs", "all is well")
	r.ok("config", "update", "demo", "--label", "ci")
	destroy := r.openInTerminal("hob destroy")
	destroy.expect(`Destroy 1 sprite`)
	destroy.press("y\r")
	destroy.expect("Destroyed demo")
	destroy.exits(0)
}

func (r *reader) services() {
	r.serve("demo")
	logs := r.open("service logs")
	logs.expect("Serving HTTP")
	r.interrupt(logs)
}

func (r *reader) ssh() {
	r.serve("demo")
	for _, name := range []string{"ssh", "scp"} { // which take the home folder from /etc/passwd
		r.program(name, `exec `+r.sh("command -v "+name)+` -F "$(test -e ~/.ssh/config && echo ~/.ssh/config || echo none)" "$@"`)
	}
	r.sh(`mkdir -m 700 src ~/.ssh; echo one >src/a; echo notes >notes.txt; for key in ~/.ssh/id_ed25519 guest ci; do ssh-keygen -qt ed25519 -N '' -f $key; done`)
	r.host.sh(r.t, "demo", "git init -q project; git -C project -c user.name=test -c user.email=test@example.com commit -qm first --allow-empty")
	r.ok("service", "create", "db", "-s", "demo", "--no-stream", "--", "perl", "-e", countingServer, "5432")
	session := func(command string, meanwhile func()) {
		p := r.openInTerminal(command)
		p.expect(`sprite@demo`)
		meanwhile()
		p.press("exit\r")
		p.exits(0)
	}
	session("hob ssh demo", func() {})
	r.prints("uname", "Linux demo")
	session("ssh -L", func() { contains(r.t, "the forward", r.browse("http://127.0.0.1:5432"), "on demo") })
	equal(r.t, "the copies", r.host.sh(r.t, "demo", "cat notes.txt src/a"), "notes\none")
	r.before("key remove")
	r.means("ID", cliJSON[[]client.SSHKey](r.cliUser, "ssh", "key", "list")[0].ID)
}

func (r *reader) urls() {
	r.serve("demo", "web")
	check(r.t, os.WriteFile(r.path("event.json"), []byte("{}"), 0o644))
	r.prints("hob url -s demo", "http://demo.localhost:")
	r.prints("curl -d", "Unsupported method ('POST')") // which is Python's answer
	r.prints("domain list", "web-2")
}

func (r *reader) volumes() {
	r.serve("loader", "worker")
	r.finish()
	equal(r.t, "the note", r.host.sh(r.t, "worker-3", "cat /data/note"), "hello")
}
