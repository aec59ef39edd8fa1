package e2e

import (
	"crypto/tls"
	"net/http"
	"os"
	"path/filepath"
	"strings"

	"github.com/vishvananda/netlink"

	"github.com/hob/hob/internal/certs/certstest"
	"github.com/hob/hob/internal/cluster/etcdtest"
	"github.com/hob/hob/internal/oci/ocitest"
	"github.com/hob/hob/internal/rig"
	"github.com/hob/hob/internal/store/s3/s3test"
)

// base rebuilds the image in a copy of the cache, so that other tests keep theirs.
func (r *reader) base() {
	r.sh(`for entry in "$HOB_IMAGE_CACHE"/{base,kernel}/*.[0-9]*; do
			shelf=~/cache/$(basename "${entry%/*}"); mkdir -p "$shelf"
			cp -al "$entry" "$shelf" 2>/dev/null || cp -a --sparse=always "$entry" "$shelf"
		done; HOB_IMAGE_CACHE=~/cache`)
	const builds = "ls -d ~/cache/base/*.[0-9]*"
	first := r.sh(builds)
	r.through("--if-missing")
	equal(r.t, "the builds", r.sh(builds), first)
	r.finish()
	equal(r.t, "it was built anew", r.sh(builds) != first, true)
}

func (r *reader) builds() {
	r.dockerHub(ocitest.File("usr/bin/pip", 0o755, "#!/bin/sh\ncp $3 /installed\n"))
	r.serve()
	r.write("Dockerfile", "FROM python:3.13\nWORKDIR /app\nCOPY requirements.txt .\nRUN pip install -r requirements.txt\nCOPY main.py .\n", 0o644)
	r.sh("echo flask >requirements.txt; touch main.py; hob image build -f Dockerfile -t app")
	r.write("main.py", strings.Repeat("#", 304), 0o644)
	r.before("/v1/images/build")
	equal(r.t, "what the step installed", r.ok("exec", "-s", "web", "--", "cat", "/installed"), "flask")
	r.set("HOB_URL="+r.host.URL, "HOB_TOKEN="+rig.Token)
	r.prints("/v1/images/build", `"type":"complete"`)
}

func (r *reader) oci() {
	registry, digest := r.dockerHub()
	app := ocitest.Alpine(r.t)
	registry.Push(r.t, "team/app:main", app)
	r.route("ghcr.io:80=" + registry.Host)
	r.serve()
	r.means("DIGEST", digest)
	r.program("docker", `[ "$*" = 'save app:1' ] && cat `+ocitest.Save(r.t, "app:1", app))
	check(r.t, os.Rename(ocitest.Layout(r.t, "", app), r.path("layout")))
}

func (r *reader) care() {
	endpoint := r.amazon("backups")
	r.serve()
	r.sh("hob create demo --auto-checkpoints=false")
	r.host.storeNoise(r.t, "demo", "file")
	r.ok("checkpoint", "create", "-s", "demo")
	packs, _ := r.host.packFiles(r.t, r.host.statusOf(r.t, "demo").ID)
	check(r.t, os.Rename(packs[0], r.path("lost")))
	r.varies(`sprite-\S+|\b(31|212)\b`)
	r.before("hob admin fsck")
	r.runNext(1)
	check(r.t, os.Rename(r.path("lost"), packs[0]))

	r.means("/mnt/backup", r.home)
	r.means("KEY_ID=…", "KEY_ID="+s3test.AccessKey)
	r.means("ACCESS_KEY=…", "ACCESS_KEY="+s3test.SecretKey)
	r.means("https://ACCOUNT.r2.cloudflarestorage.com", endpoint.String())
	r.through("file://")
	must(os.Stat(filepath.Join(r.home, "hob/hob-store.json")))(r.t)
	check(r.t, os.RemoveAll(r.path("hob")))
	r.finish()
	r.sh("cmp <(tr -d '\\n' <new.key) <(tr -d '\\n' <~/.local/share/hob/master.key)")
}

// typesKeys has the reader type the keys of amazon where the page leaves them out.
func (r *reader) typesKeys() {
	r.unset("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")
	r.means("AWS_ACCESS_KEY_ID=…", "AWS_ACCESS_KEY_ID="+s3test.AccessKey)
	r.means("AWS_SECRET_ACCESS_KEY=…", "AWS_SECRET_ACCESS_KEY="+s3test.SecretKey)
}

func (r *reader) s3() {
	r.amazon("my-bucket")
	r.typesKeys()
	r.interrupt(r.openServer("hob serve"))
	r.sh("aws s3 ls s3://my-bucket/hob/hob-store.json")

	// The move is another reader's, who has a folder store and an empty bucket.
	r.amazon("my-bucket")
	r.unset("HOB_STORE", "HOB_MASTER_KEY_FILE")
	r.newData()
	r.serve("demo")
	r.host.sh(r.t, "demo", "echo kept >file")
	r.openServer("hob serve")
	check(r.t, os.RemoveAll(filepath.Join(r.data(), "store")))
	equal(r.t, "the file after the move", r.host.sh(r.t, "demo", "cat file"), "kept")
}

func (r *reader) fleet() {
	loopback := must(netlink.LinkByName("lo"))(r.t)
	for _, address := range []string{"10.0.0.2/32", "10.0.0.5/32"} {
		check(r.t, netlink.AddrReplace(loopback, must(netlink.ParseAddr(address))(r.t)))
	}
	etcdtest.Start(r.t, etcdtest.Options{Host: "10.0.0.2"})
	r.amazon("sprites")
	r.typesKeys()
	r.means("HOB_MASTER_KEY=…", "HOB_MASTER_KEY="+strings.Repeat("5a", 32))
	r.set("HOB_NODE_NAME=node-a")
	node := r.openServer("hob serve")
	r.host.awaitNodes(r.t, 1)
	r.through("drain node-a")
	contains(r.t, "the fleet", r.ok("admin", "nodes"), "draining")
	r.finish()
	r.host.awaitNodes(r.t, 1)
	r.interrupt(node)
}

func (r *reader) tls() {
	const domain = "sprites.example.com"
	authority := certstest.Start(r.t, domain, 30*24*3600)
	authority.Open(80, 443)
	r.set("HOB_ACME_URL="+authority.Directory, "HOB_ACME_CA_CERT="+authority.RootsFile, "HOB_DNS_WAIT=0")
	r.means("HOB_DNS_KEY_SECRET=…", "HOB_DNS_KEY_SECRET='"+certstest.KeySecret+"'")
	r.means("ns1.example.com:53 --dns-key-name hob", authority.DNS.Address+" --dns-key-name "+certstest.KeyName)
	for _, mode := range [][2]string{{"--tls auto", domain}, {"--tls wildcard", "any." + domain}} {
		server := r.openServer(mode[0])
		eventually(r.t, mode[1]+" has a certificate", func() bool {
			conn, err := tls.Dial("tcp", "127.0.0.1:443", &tls.Config{RootCAs: authority.Roots, ServerName: mode[1]})
			return err == nil && conn.Close() == nil
		})
		r.interrupt(server)
	}
	r.openServer("--tls proxy")
	contains(r.t, "the server", r.host.api(r.t, apiRequest{route: "GET /v1/info"}).wantStatus(r.t, http.StatusOK).body, domain)
}
