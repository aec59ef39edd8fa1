package e2e

import (
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	awss3 "github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/hob/hob/internal/certs/certstest"
	"github.com/hob/hob/internal/checkout"
	"github.com/hob/hob/internal/oci/ocitest"
	"github.com/hob/hob/internal/store/s3/s3test"
)

// route has the reader's servers take these flags, which are all --route.
func (r *reader) route(flags ...string) {
	routes := slices.DeleteFunc(slices.Clone(flags), func(flag string) bool { return flag == "--route" })
	r.set("HOB_ROUTE=" + strings.Join(append(strings.Fields(r.sh(`echo "$HOB_ROUTE"`)), routes...), ","))
}

// website has a handler answer HTTPS for some names, to the reader's servers and sprites.
func (r *reader) website(handler http.Handler, names ...string) {
	site := httptest.NewUnstartedServer(handler)
	cert, key := certstest.SelfSigned(r.t, names...)
	site.TLS = &tls.Config{Certificates: []tls.Certificate{must(tls.X509KeyPair(cert, key))(r.t)}}
	site.StartTLS()
	r.t.Cleanup(site.Close)
	r.write("../roots.pem", string(cert), 0o644)
	r.set("SSL_CERT_FILE=" + r.path("../roots.pem"))
	for _, name := range names {
		r.route(name + ":443=" + site.Listener.Addr().String())
	}
}

// listen answers plain HTTP at an address with a greeting, and returns the address.
func (r *reader) listen(address, greeting string) string {
	listener := must(net.Listen("tcp", address))(r.t)
	r.t.Cleanup(func() { _ = listener.Close() })
	go func() {
		_ = http.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, greeting) }))
	}()
	return listener.Addr().String()
}

// browse follows a link to loopback, as the reader's browser would, and returns the page.
func (r *reader) browse(link string) string {
	return r.sh("curl -fsS -H 'Accept: text/html' '" + link + "'")
}

// gitHub gives the reader a token for it in GH_TOKEN.
func (r *reader) gitHub() *services {
	s := startServices(r.t)
	r.route(s.args...)
	r.set(append(s.env, "GH_TOKEN="+s.secret)...)
	return s
}

// dockerHub has python:3.13, which is BusyBox and some more files. It returns that image's digest.
func (r *reader) dockerHub(more ...ocitest.Entry) (*ocitest.Registry, string) {
	registry, python := ocitest.StartRegistry(r.t), ocitest.Alpine(r.t, ocitest.Layer(r.t, more...))
	registry.Push(r.t, "library/python:3.13", python)
	r.route("index.docker.io:80=" + registry.Host)
	return registry, must(python.Digest())(r.t).Hex
}

// program puts a script on the reader's PATH, in front of a third party's program or in its place.
func (r *reader) program(name, script string) {
	r.write("../bin/"+name, "#!/bin/bash\n"+script+"\n", 0o755)
}

// programIn does the same in a sprite, for a project's own tools.
func (r *reader) programIn(sprite, path, script string) {
	r.host.sh(r.t, sprite, fmt.Sprintf("install -D /dev/stdin %s <<'END'\n#!/bin/sh\n%s\nEND", path, script))
}

const amazonsDomain = "s3.eu-west-1.amazonaws.com"

// amazon is a MinIO with one bucket, which takes any region. The reader has its keys, and its address in AWS_ENDPOINT_URL.
func (r *reader) amazon(bucket string) *url.URL {
	place := s3test.Place{Host: "127.0.0.1", Env: []string{"MINIO_SITE_REGION=", "MINIO_DOMAIN=" + amazonsDomain}}
	s3 := must(s3test.StartIn(within(r.t), s3test.MinIO, scratch, place))(r.t)
	r.t.Cleanup(func() { _ = s3.Close() })
	must(s3.Client().CreateBucket(within(r.t), &awss3.CreateBucketInput{Bucket: &bucket}))(r.t)
	r.set(append(s3test.Env(), "AWS_ENDPOINT_URL="+string(s3.Endpoint))...)
	r.program("aws", fmt.Sprintf(`PYTHONPATH=%q exec %q -m awscli "$@"`, os.Getenv(awsVariable), checkout.Path(".tools/venv/bin/python")))
	return must(url.Parse(string(s3.Endpoint)))(r.t)
}

// amazonByName also serves the bucket at AWS's own name for it.
func (r *reader) amazonByName(bucket string) {
	r.website(httputil.NewSingleHostReverseProxy(r.amazon(bucket)), bucket+"."+amazonsDomain)
}

// awsVariable names the folder that has the AWS CLI, for a test that cannot reach PyPI.
const awsVariable = "HOB_TEST_AWS_CLI"

func installAWS(t *testing.T) (folder string) {
	folder = t.TempDir()
	pip := exec.CommandContext(within(t), checkout.Path(".tools/venv/bin/pip"), "install", "-q", "--no-compile", "--target", folder, "awscli==1.46.3")
	if said, err := pip.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, said)
	}
	return folder
}

// inAcme makes the reader the first admin of the organization acme, and returns that token.
func (r *reader) inAcme() string {
	token := r.ok("org", "create", "acme")
	r.set("HOB_TOKEN=" + token)
	return token
}
