package e2e

import (
	"net/http"
	"os"
	"regexp"
	"strings"

	"github.com/hob/hob/internal/checkout"
	"github.com/hob/hob/internal/connector/providertest"
	"github.com/hob/hob/internal/rig"
	"github.com/hob/hob/internal/store/s3/s3test"
)

func (r *reader) approvals() {
	r.gitHub()
	r.serve("demo")
	r.sh("hob connector add github --from-env GH_TOKEN --grant-all --ask DELETE")
	follow := r.open("hob approvals -f")
	request := r.start("exec", "-s", "demo", "--", "curl", "-fsS", "-X", "DELETE", "https://api.github.com/repos/a/b")
	r.means("k3xq7mz2ab", follow.expect(`\b([a-z0-9]{10})\b.*DELETE`))
	r.prints("approvals show", "/repos/a/b")
	r.finish()
	request.expect("done")
	follow.expect("allowed")
	r.interrupt(follow)
}

func (r *reader) buckets() {
	r.amazonByName("acme-photos")
	r.serve()
	r.ok("create", "demo", "--label", "dev")
	r.before("aws ")
	r.sh(`tar -cC "` + os.Getenv(awsVariable) + `" --exclude=examples --exclude=__pycache__ . | hob exec -s demo -- sh -c 'mkdir aws; tar -xC aws'`)
	r.programIn("demo", ".local/bin/aws", `PYTHONPATH=~/aws exec python3 -m awscli "$@"`)
	r.sprite = "demo"
	r.sh("echo meow >/mnt/photos/cat.jpg")
	r.prints("s3://photos/", "cat.jpg")
	r.prints("s3://acme-photos/", "cat.jpg")
	equal(r.t, "the key is in the sprite", strings.Contains(r.sh("env"), s3test.SecretKey), false)
}

func (r *reader) connectors() {
	r.gitHub()
	r.serve()
	r.ok("create", "demo", "--label", "dev")
	r.before("curl")
	r.sprite = "demo"
	r.prints("https://api.github.com/user", `"login"`)
	r.prints("/v1/gateway/github/", `"login"`)
	r.prints("/v1/gateway/list", `"github"`)
	r.sprite = ""
	r.before("sprite-env")
	r.sprite = "demo"
}

func (r *reader) grants() {
	r.serve("cache")
	r.means("ID", regexp.MustCompile(`(\S+) .*db\.corp\.example`).FindStringSubmatch(r.through("hob net grants"))[1])
}

func (r *reader) network() {
	r.listen("127.0.0.1:11434", "the models")
	server := r.openServer("hob serve")
	r.ok("create", "demo")
	r.prints("curl", "the models")
	r.ok("destroy", "demo", "--force")
	r.interrupt(server)
	r.interrupt(r.openServer("hob serve"))
}

func (r *reader) networkPolicy() {
	r.route("needed.example.net:80=" + r.listen("127.0.0.1:0", "what the job needs"))
	r.serve()
	log := r.open("hob net log")
	r.programIn("demo", ".local/bin/make", "curl -fsS http://needed.example.net/")
	r.fails(6, "resolve", "exec", "-s", "demo", "--", "make")
	log.expect("needed.example.net")
	r.interrupt(log)
	r.prints("make test", "what the job needs")
	r.finish()
	r.write("example.json", r.block("json"), 0o644)
	r.sh("hob exec -s demo -- make; hob net set -s demo example.json")
}

func (r *reader) providers() {
	world, h := providertest.Listen(r.t), &host{new(rig.Server)}
	h.routeTo(r.t, world)
	r.route(h.Args...)
	r.set(append(h.Env, "GH_TOKEN="+world.Issue(), "STRIPE_KEY=sk_test_of_the_reader", "SEARCH_KEY="+world.Issue())...)
	r.serve()
	r.write("key.txt", world.Issue()+"\n", 0o600)
	r.means("https://mcp.example.com/mcp", providertest.MCPServer)
	for _, command := range []string{"openrouter --oauth", "mcp tracker"} {
		p := r.open(command)
		r.browse(world.Visit(r.t, p.expect(`(https://\S+)\n`)))
		p.exits(0)
	}
}

func (r *reader) webhooks() {
	// The page's receiver is built with this module's dependencies, which are in the caches of the test's own user.
	r.write("main.go", r.block("go"), 0o644)
	r.sh(`cp "` + checkout.Path("go.mod") + `" "` + checkout.Path("go.sum") + `" .
		eval "$(HOME="` + os.Getenv("HOME") + `" go env | grep -E '^(GOMODCACHE|GOCACHE|GOFLAGS)=')"; GOPROXY=off`)
	r.website(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}), "example.com")
	r.serve()
	r.before("webhook test")
	id := regexp.MustCompile(`wh-\w+`)
	r.means("wh-k3xq7mz2ab4c", id.FindString(r.ok("webhook", "list")))
	r.before("hob serve")
	r.sh("for id in " + strings.Join(id.FindAllString(r.ok("webhook", "list"), -1), " ") + "; do hob webhook rm $id; done")
	check(r.t, r.host.Stop())

	r.openServer("hob serve")
	receiver := r.open("go run")
	eventually(r.t, "the receiver listens", func() bool { _, code := r.try("curl -s 127.0.0.1:9000"); return code == 0 })
	r.ok("webhook", "test", id.FindString(r.ok("webhook", "list")))
	receiver.expect(`webhook\.test`)
}
