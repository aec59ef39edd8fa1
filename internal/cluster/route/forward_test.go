package route

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"
)

// Each of these must look the same to a client of the owner and to one of another node.
var exchanges = map[string]struct {
	handler http.HandlerFunc
	want    string
}{
	"the visitor": {func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, "%.9s %v %s %s %q", r.RemoteAddr, r.TLS != nil, r.Host, r.URL.RequestURI(), r.Header.Get("Odd"))
	}, `200 127.0.0.1 true app.test /a%2Fb?c=%zz "\xff"`},
	"a long body": {func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, sha256.Sum256(must(io.ReadAll(r.Body))) == sha256.Sum256(longBody))
	}, "200 true"},
	"a refusal with the body unread": {func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusForbidden) }, "403 "},
	"a hint and a trailer": {func(w http.ResponseWriter, r *http.Request) {
		must(io.Copy(io.Discard, r.Body))
		w.WriteHeader(http.StatusEarlyHints)
		w.Header().Set("Trailer", "Sum")
		fmt.Fprint(w, "text")
		w.Header().Set("Sum", " and its sum")
	}, "200 textand its sum"},
	"an answer that breaks off": {func(w http.ResponseWriter, r *http.Request) {
		must(io.Copy(io.Discard, r.Body))
		fmt.Fprint(w, "part")
		check(http.NewResponseController(w).Flush())
		panic(http.ErrAbortHandler)
	}, "200 part broken"},
	"a deadline": {func(w http.ResponseWriter, r *http.Request) {
		check(http.NewResponseController(w).SetReadDeadline(time.Now().Add(-time.Second)))
		_, err := io.Copy(io.Discard, r.Body)
		fmt.Fprint(w, err != nil)
	}, "200 true"},
}

var longBody = bytes.Repeat([]byte("0123456789"), 300_000)

func TestForwardingChangesNothing(t *testing.T) {
	nodes := newNodes(t, "a", "b")
	nodes[0].create("one")
	for _, n := range nodes {
		for _, h2 := range []bool{false, true} {
			server := httptest.NewUnstartedServer(n)
			server.EnableHTTP2, server.Config.ErrorLog = h2, log.New(io.Discard, "", 0)
			server.StartTLS()
			server.Client().Transport.(*http.Transport).ExpectContinueTimeout = time.Minute
			for what, exchange := range exchanges {
				nodes[0].handler = exchange.handler
				req := must(http.NewRequest(http.MethodPost, server.URL+"/a%2Fb?c=%zz", bytes.NewReader(longBody)))
				if req.Host, req.Header = "app.test", (http.Header{"Odd": {"\xff"}, "Expect": {"100-continue"}}); what == "a deadline" {
					pending, _ := io.Pipe()
					defer pending.Close()
					req.Body = struct {
						io.Reader
						io.Closer
					}{pending, pending}
				}
				resp, err := server.Client().Do(req)
				check(err)
				body, err := io.ReadAll(resp.Body)
				got := fmt.Sprint(resp.StatusCode, " ", string(body), strings.TrimSpace(resp.Trailer.Get("Sum")))
				if _ = resp.Body.Close(); err != nil {
					got += " broken"
				}
				want(t, fmt.Sprintf("%s, through %s by %s", what, n.Self, resp.Proto), got, exchange.want)
			}
			server.Close()
		}
	}
}

func TestAHijackedConnectionIsCarriedByteForByte(t *testing.T) {
	nodes := newNodes(t, "a", "b")
	nodes[0].create("one")
	nodes[0].handler = func(w http.ResponseWriter, _ *http.Request) {
		conn, buffered, err := http.NewResponseController(w).Hijack()
		check(err)
		defer conn.Close()
		body := make([]byte, 4)
		must(io.ReadFull(buffered, body))
		fmt.Fprintf(conn, "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n4\r\n%s\r\n", body)
		fmt.Fprint(conn, "1\r\n!\r\n0\r\n\r\n")
	}
	server := httptest.NewServer(nodes[1])
	defer server.Close()
	resp, err := http.Post(server.URL, "text/plain", strings.NewReader("body"))
	check(err)
	defer resp.Body.Close()
	want(t, "the answer", string(must(io.ReadAll(resp.Body))), "body!")
}

func TestAClientThatLeavesEndsTheHandler(t *testing.T) {
	nodes, ended := newNodes(t, "a", "b"), make(chan struct{})
	nodes[0].create("one")
	nodes[0].handler = func(w http.ResponseWriter, r *http.Request) {
		check(http.NewResponseController(w).Flush())
		<-r.Context().Done()
		close(ended)
	}
	server := httptest.NewServer(nodes[1])
	defer server.Close()
	check(must(http.Get(server.URL)).Body.Close()) //nolint:bodyclose // it is closed here
	<-ended
}

func FuzzFrame(f *testing.F) {
	f.Add(appendFrame(nil, kindWork, []byte("\xa1cURIa/")))
	f.Fuzz(func(t *testing.T, data []byte) {
		read, err := readFrame(bytes.NewReader(data))
		if err != nil {
			return
		}
		want(t, "it is written back the same", bytes.HasPrefix(data, appendFrame(nil, read.kind, read.payload)), true)
		if req, _, err := parseRequest(read.payload); err == nil {
			want(t, "a handler can use it", req.URL != nil && req.Header != nil, true)
		}
	})
}
