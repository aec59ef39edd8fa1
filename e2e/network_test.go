package e2e

import (
	"flag"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/miekg/dns"
	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netns"
	"golang.org/x/sys/unix"
)

const (
	isolatedVariable = "HOB_TEST_INHERITED_SEED" // set only in a test that has its own network
	farAddress       = "198.51.100.2"
)

// inOwnNetwork runs the test again in an empty network namespace, and returns true only there.
func inOwnNetwork(t *testing.T) bool {
	if os.Getenv(isolatedVariable) != "" {
		return true
	}
	_, subtests, _ := strings.Cut(flag.Lookup("test.run").Value.String(), "/")
	again := exec.CommandContext(t.Context(), must(os.Executable())(t), "-test.v", "-test.run=^"+t.Name()+"$/"+subtests)
	again.Env = append(os.Environ(), isolatedVariable+"="+must(seed())(t))
	again.SysProcAttr = &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWNET}
	if attr, uid, gid := again.SysProcAttr, os.Getuid(), os.Getgid(); uid != 0 {
		attr.Cloneflags |= unix.CLONE_NEWUSER
		attr.UidMappings = []syscall.SysProcIDMap{{ContainerID: uid, HostID: uid, Size: 1}}
		attr.GidMappings = []syscall.SysProcIDMap{{ContainerID: gid, HostID: gid, Size: 1}}
		attr.AmbientCaps = []uintptr{unix.CAP_NET_ADMIN, unix.CAP_SYS_ADMIN, unix.CAP_NET_BIND_SERVICE}
	}
	said, err := again.CombinedOutput()
	if err != nil {
		t.Fatalf("%v:\n%s", err, said)
	}
	t.Logf("in its own network:\n%s", said)
	contains(t, "its output", string(said), "--- PASS: "+t.Name())
	return false
}

// onFarHost runs listen on another host, which is this namespace's whole internet.
func onFarHost(t *testing.T, listen func()) {
	up := func(name, address string) {
		link := must(netlink.LinkByName(name))(t)
		if address != "" {
			check(t, netlink.AddrAdd(link, must(netlink.ParseAddr(address+"/24"))(t)))
		}
		check(t, netlink.LinkSetUp(link))
	}
	runtime.LockOSThread()
	near, far := must(netns.Get())(t), must(netns.New())(t)
	check(t, netlink.LinkAdd(&netlink.Veth{LinkAttrs: netlink.LinkAttrs{Name: "far"}, PeerName: "near", PeerNamespace: netlink.NsFd(near)}))
	up("far", farAddress)
	listen()
	check(t, netns.Set(near))
	runtime.UnlockOSThread()
	up("near", "198.51.100.1")
	up("lo", "")
	t.Cleanup(func() { _, _ = near.Close(), far.Close() })
}

// serveWebAndEcho answers HTTP with a greeting or, for a POST, its body; and UDP with the datagram.
func serveWebAndEcho(t *testing.T, address, greeting string) {
	web, echo := must(net.Listen("tcp", address))(t), must(net.ListenPacket("udp", address))(t)
	t.Cleanup(func() { _, _ = web.Close(), echo.Close() })
	go func() {
		_ = http.Serve(web, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if body, _ := io.ReadAll(r.Body); len(body) > 0 {
				_, _ = w.Write(body)
			} else {
				_, _ = fmt.Fprint(w, greeting, " ", r.Host)
			}
		}))
	}()
	go func() {
		for datagram := make([]byte, 1<<16); ; {
			n, from, err := echo.ReadFrom(datagram)
			if err != nil {
				return
			}
			_, _ = echo.WriteTo(datagram[:n], from)
		}
	}()
}

func serveNames(t *testing.T, address string, queries *atomic.Int64) {
	socket := must(net.ListenPacket("udp", address))(t)
	t.Cleanup(func() { _ = socket.Close() })
	go func() {
		_ = dns.ActivateAndServe(nil, socket, dns.HandlerFunc(func(w dns.ResponseWriter, query *dns.Msg) {
			queries.Add(1)
			reply, question := new(dns.Msg).SetReply(query), query.Question[0]
			if question.Name != "far.example." {
				reply.Rcode = dns.RcodeNameError
			} else if question.Qtype == dns.TypeA {
				reply.Answer = []dns.RR{&dns.A{Hdr: dns.RR_Header{Name: question.Name, Rrtype: dns.TypeA, Class: dns.ClassINET}, A: net.ParseIP(farAddress)}}
			}
			reply.RecursionAvailable = true
			_ = w.WriteMsg(reply)
		}))
	}()
}

func udpEcho(host string, port int) string {
	return fmt.Sprintf(`python3 -c '
import os, socket
s = socket.socket(type=socket.SOCK_DGRAM); s.settimeout(60); s.connect((%q, %d))
for size in 1, 1400, 9000:
    sent = os.urandom(size); s.send(sent); print(s.recv(65536) == sent, end=" ")'`, host, port)
}

func TestOutboundNetwork(t *testing.T) {
	if !inOwnNetwork(t) {
		return
	}
	var queries atomic.Int64
	onFarHost(t, func() {
		serveWebAndEcho(t, farAddress+":8080", "far")
		serveNames(t, farAddress+":5353", &queries)
	})
	serveWebAndEcho(t, "127.0.0.1:9090", "near")
	flags := []string{"--resolver", farAddress + ":5353", "--route", "model.internal:80=127.0.0.1:9090"}
	h := newHost(t, append(flags, "--outbound", "open")...)
	name := h.newSprite(t)

	equal(t, "TCP by name", h.sh(t, name, "curl -sS far.example:8080"), "far far.example:8080")
	equal(t, "UDP by name", h.sh(t, name, udpEcho("far.example", 8080)), "True True True")
	h.sh(t, name, "head -c 20M /dev/urandom > sent && curl -sS --data-binary @sent far.example:8080 | cmp - sent")
	h.sh(t, name, "! getent hosts absent.example")
	wantRoute := func() {
		t.Helper()
		equal(t, "TCP by route", h.sh(t, name, "curl -sS model.internal"), "near model.internal")
		equal(t, "UDP by route", h.sh(t, name, udpEcho("model.internal", 80)), "True True True")
	}
	wantRoute()

	check(t, h.Stop())
	h.Args = append(h.Args, "--outbound", "routes")
	check(t, h.Start(t.Context()))
	before := queries.Load()
	wantRoute()
	h.sh(t, name, "! getent hosts far.example && ! curl -sS "+farAddress+":8080")
	equal(t, "queries that left the host", queries.Load()-before, 0)
}
