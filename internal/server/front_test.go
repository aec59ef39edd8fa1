package server

import (
	"bufio"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/hob/hob/internal/catalog"
	"github.com/hob/hob/internal/certs/certstest"
	"github.com/hob/hob/internal/door/sprites"
	"github.com/hob/hob/internal/ingress"
	"github.com/hob/hob/internal/reqlog"
	"github.com/hob/hob/internal/sprite"
)

func listenQuietly(config Config) (*front, error) {
	log := slog.New(slog.DiscardHandler)
	return listen(config, reqlog.NewAccess(log, func(reqlog.Answer) {}), log)
}

func TestOnePortSpeaksEveryProtocol(t *testing.T) {
	f, err := listenQuietly(Config{Listen: "127.0.0.1:0", TLS: TLSConfig{Mode: "files"}})
	cert, key := certstest.SelfSigned(t, "*.hob.test")
	pair, pairErr := tls.X509KeyPair(cert, key)
	if err := errors.Join(err, pairErr); err != nil {
		t.Fatal(err)
	}
	defer f.close()
	f.setCertificates(func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return &pair, nil })
	f.open(insistOnTLS(ingress.Site{Domain: "hob.test", Scheme: "https", Port: 443}, withHealth(nil)))
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(cert)

	for _, c := range []struct {
		url   string
		allow func(*http.Protocols, bool)
		want  string
	}{
		{"https://web.hob.test/healthz", (*http.Protocols).SetHTTP1, "HTTP/1.1 200 OK "},
		{"https://web.hob.test/healthz", (*http.Protocols).SetHTTP2, "HTTP/2.0 200 OK "},
		{"http://127.0.0.1/healthz", (*http.Protocols).SetHTTP1, "HTTP/1.1 200 OK "},
		{"http://127.0.0.1/healthz", (*http.Protocols).SetUnencryptedHTTP2, "HTTP/2.0 200 OK "},
		{"http://web.hob.test/a%2Fb?c", (*http.Protocols).SetHTTP1, "HTTP/1.1 308 Permanent Redirect https://web.hob.test/a%2Fb?c"},
	} {
		transport := &http.Transport{
			Protocols: new(http.Protocols), TLSClientConfig: &tls.Config{RootCAs: roots},
			Dial: func(string, string) (net.Conn, error) { return net.Dial("tcp", f.address.String()) },
		}
		c.allow(transport.Protocols, true)
		req, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, c.url, nil)
		resp, err := transport.RoundTrip(req)
		if err != nil {
			t.Fatalf("%s: %v", c.url, err)
		}
		if got := resp.Proto + " " + resp.Status + " " + resp.Header.Get("Location"); got != c.want {
			t.Errorf("%s: got %q, want %q", c.url, got, c.want)
		}
		resp.Body.Close()
	}
}

func TestWaitingConnectionsMakeWayForNewOnes(t *testing.T) {
	l := &lobby{limit: 2}
	connect := func() (*lobbyConn, net.Conn) {
		ours, theirs := net.Pipe()
		_ = theirs.SetDeadline(time.Now().Add(time.Minute))
		return l.admit(ours), theirs
	}
	wantClosed := func(what string, conn net.Conn) {
		if _, err := conn.Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
			t.Errorf("%s: %v", what, err)
		}
	}
	busy, busyPeer := connect()
	busy.count(1)
	_, stalled := connect()
	next, _ := connect()
	wantClosed("the one that only waited", stalled)
	next.count(1)
	if refused, _ := connect(); refused != nil {
		t.Error("a connection displaced one with a request in hand")
	}
	busy.count(-1)
	last, _ := connect()
	wantClosed("the one that had been answered", busyPeer)
	if err := errors.Join(busy.Close(), next.Close(), last.Close()); err != nil || l.open != 0 || l.waiting.Len() != 0 {
		t.Errorf("%d are left: %v", l.open, err)
	}
}

func TestFewConnectionsMayHoldALongUnfinishedRequest(t *testing.T) {
	l := &lobby{limit: 10, heavyLimit: 1}
	send := func(size, requests int) *lobbyConn {
		ours, theirs := net.Pipe()
		c := l.admit(ours)
		c.count(requests)
		go func() { _, _ = theirs.Write(make([]byte, size)) }()
		if _, err := io.ReadFull(c, make([]byte, size)); err != nil {
			t.Fatal(err)
		}
		return c
	}
	short, upload, finished := send(heavyBytes, 0), send(2*heavyBytes, 1), send(2*heavyBytes, 0)
	finished.count(1)
	first, second := send(2*heavyBytes, 0), send(2*heavyBytes, 0)
	if !first.closed || short.closed || upload.closed || finished.closed || second.closed {
		t.Errorf("closed: %v", []bool{short.closed, upload.closed, finished.closed, first.closed, second.closed})
	}
	if err := second.Close(); err != nil || l.heavy.Len() != 0 {
		t.Errorf("%d are left: %v", l.heavy.Len(), err)
	}
}

func TestARefusedRequestDoesNotHoldItsConnection(t *testing.T) {
	f, err := listenQuietly(Config{Listen: "127.0.0.1:0"})
	if err != nil {
		t.Fatal(err)
	}
	defer f.close()
	held := make(chan int, 1)
	f.open(withHealth(sprites.New(sprites.Options{Refusing: func(w http.ResponseWriter, r *http.Request) func() {
		done, c := dismiss(w, r), r.Context().Value(connKey{}).(*lobbyConn)
		c.lobby.mu.Lock()
		defer c.lobby.mu.Unlock()
		held <- c.requests
		return done
	}})))
	for path, status := range map[string]int{"/v1/sprites": http.StatusUnauthorized, "/healthz": http.StatusOK} {
		conn, err := net.Dial("tcp", f.address.String())
		if err != nil {
			t.Fatal(err)
		}
		defer conn.Close()
		_ = conn.SetDeadline(time.Now().Add(time.Minute))
		_, _ = io.WriteString(conn, "POST "+path+" HTTP/1.1\r\nHost: localhost\r\nContent-Length: 100\r\n\r\nsome")
		resp, err := http.ReadResponse(bufio.NewReader(conn), nil)
		if err != nil || resp.StatusCode != status || !resp.Close {
			t.Fatalf("%s, with a body that stalls: %+v, %v", path, resp, err)
		}
		resp.Body.Close()
	}
	if len(held) != 1 || <-held != 0 {
		t.Error("the refused request counted as one in hand")
	}
}

func TestTLSSettingsMustFitTogether(t *testing.T) {
	configHome(t, "")
	for args, want := range map[string]string{
		"--tls auto":                       "set domain",
		"--tls files":                      "set both",
		"--tls-cert " + os.Args[0]:         "no effect",
		"--listen-http :80":                "needs tls",
		"--tls wildcard --domain hob.test": "set dns-server",
		"--tls wildcard --domain hob.test --dns-server 127.0.0.1:5353 --dns-key-name k": "HOB_DNS_KEY_SECRET must",
		"--trusted-proxy proxy.example.com":                                             "give an IP address",
		"--acme-url http://ca.test":                                                     "https URL",
	} {
		if _, err := loadConfigArgs(strings.Fields(args)...); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v", args, err)
		}
	}
	for args, want := range map[string]string{
		"--domain hob.test":                                "http://web.hob.test:7788",
		"--domain hob.test --tls proxy":                    "https://web.hob.test",
		"--domain hob.test --tls proxy --public-port 8443": "https://web.hob.test:8443",
		"--public-port 80":                                 "http://web.localhost",
	} {
		config, err := loadConfigArgs(strings.Fields(args)...)
		if got := (&server{config: config, front: &front{address: &net.TCPAddr{Port: 7788}}}).spriteURL(sprite.Ref{Org: catalog.DefaultOrg, Name: "web"}); got != want {
			t.Errorf("%s: got %s, %v", args, got, err)
		}
	}
}
