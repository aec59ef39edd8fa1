package broker

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/hob/hob/internal/approval"
	"github.com/hob/hob/internal/connector"
	"github.com/hob/hob/internal/egress"
	"github.com/hob/hob/internal/policy"
)

const (
	apiHost     = "api.example.com"
	api         = "https://" + apiHost
	gateway     = "http://" + policy.GatewayName + "/v1/gateway/custom_api/"
	secret      = "sk-Real/Secret+0123456789=="
	placeholder = "placeholder-of-main"
)

var (
	bearer = connector.Placement{In: connector.InHeader, Key: "Authorization", Prefix: "Bearer "}
	forDev = policy.Audience{Labels: []string{"dev"}}
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func poolOf(a *Authority) *x509.CertPool {
	pool := x509.NewCertPool()
	pool.AppendCertsFromPEM(a.pem())
	return pool
}

// seen is a request as the provider got it.
type seen struct {
	*http.Request
	body string
}

// world is a broker between a guest and providers on loopback. It plays the connectors and the approver.
type world struct {
	t             *testing.T
	broker        *Broker
	caller        *caller
	secure, plain *httptest.Server
	h1, h2        *http.Transport // the guest's
	flows         sync.WaitGroup

	mu          sync.Mutex
	moved       *sync.Cond
	handler     http.HandlerFunc
	asker       func(context.Context, approval.Request) policy.Verdict
	connections []*connector.Connection
	secrets     map[string]string
	changed     chan struct{}
	requests    []seen
	rejected    []string
	events      []egress.Event
}

// newWorld has the connector "main" for apiHost, granted to the guest.
func newWorld(t *testing.T) *world {
	w := &world{t: t, secrets: map[string]string{}, changed: make(chan struct{})}
	w.moved = sync.NewCond(&w.mu)
	public := must(NewAuthority())
	provider := http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		w.mu.Lock()
		handler := w.handler
		w.mu.Unlock()
		if handler != nil {
			handler(rw, r)
		} else if body, err := io.ReadAll(r.Body); err == nil {
			w.change(func() { w.requests = append(w.requests, seen{r, string(body)}) })
		}
	})
	w.plain, w.secure = httptest.NewUnstartedServer(provider), httptest.NewUnstartedServer(provider)
	w.plain.Config.Protocols = new(http.Protocols)
	w.plain.Config.Protocols.SetHTTP1(true)
	w.plain.Config.Protocols.SetUnencryptedHTTP2(true)
	w.plain.Start()
	w.secure.EnableHTTP2, w.secure.Config.ErrorLog = true, quiet
	w.secure.TLS = &tls.Config{NextProtos: []string{"h2", "http/1.1"}, GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
		return public.leaf(strings.TrimPrefix(hello.ServerName, "impostor."))
	}}
	w.secure.StartTLS()
	w.broker = New(Options{
		Connections: w, Asker: w, Authority: must(NewAuthority()), Roots: poolOf(public),
		List: func(sprite policy.Subject, rw http.ResponseWriter, _ *http.Request) {
			fmt.Fprint(rw, "list for ", sprite.Name)
		},
	})
	w.broker.limits.unanswered = w.broker.limits.silence // so that a slow machine logs no more than a fast one
	w.caller = w.boot("one")
	w.h1, w.h2 = w.guest(w.caller, false), w.guest(w.caller, true)
	w.add("main", secret, connector.Host{Name: apiHost, Port: 443, Placement: bearer})
	t.Cleanup(func() {
		w.flows.Wait()
		w.secure.CloseClientConnections()
		w.secure.Close()
		w.plain.Close()
	})
	return w
}

func (w *world) change(change func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	change()
	w.moved.Broadcast()
}

func (w *world) await(isSo func() bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for !isSo() {
		w.moved.Wait()
	}
}

func (w *world) answer(handler http.HandlerFunc) { w.change(func() { w.handler = handler }) }

func (w *world) publish(change func([]*connector.Connection) []*connector.Connection) {
	w.change(func() {
		w.connections = change(slices.Clone(w.connections))
		close(w.changed)
		w.changed = make(chan struct{})
	})
}

func (w *world) add(name, secret string, hosts ...connector.Host) {
	w.publish(func(all []*connector.Connection) []*connector.Connection {
		w.secrets["id-"+name] = secret
		return append(all, &connector.Connection{
			ID: "id-" + name, Provider: "custom_api", Name: name, Hosts: hosts, Placeholder: "placeholder-of-" + name, Access: policy.Access{Audience: forDev},
		})
	})
}

func (w *world) edit(name string, change func(*connector.Connection)) {
	w.publish(func(all []*connector.Connection) []*connector.Connection {
		at := slices.IndexFunc(all, func(c *connector.Connection) bool { return c.Name == name })
		edited := *all[at]
		edited.Hosts = slices.Clone(edited.Hosts)
		change(&edited)
		all[at] = &edited
		return all
	})
}

func (w *world) setRules(rules policy.Access) {
	rules.Audience = forDev
	w.edit("main", func(c *connector.Connection) { c.Access = must(rules.Normal()) })
}

func (w *world) Connections(string) ([]*connector.Connection, <-chan struct{}) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.connections, w.changed
}

func (w *world) Secret(_ context.Context, _, id string) (connector.Secret, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.secrets[id] == "" {
		return connector.Secret{}, fmt.Errorf("sign in to %s again", id)
	}
	return connector.NewSecret(w.secrets[id]), nil
}

func (w *world) Rejected(_, id string, secret connector.Secret) {
	w.change(func() { w.rejected = append(w.rejected, id+" "+secret.Reveal()) })
}

func (w *world) Ask(ctx context.Context, request approval.Request) policy.Verdict {
	w.mu.Lock()
	asker := w.asker
	w.mu.Unlock()
	return asker(ctx, request)
}

// caller is a machine. It dials only the world's two servers.
type caller struct {
	injections policy.Injections

	*world
	subject       policy.Subject
	moves, done   chan struct{}
	halt          func()
	isRouted      atomic.Bool
	dials, opened int
}

func (w *world) boot(name string) *caller {
	c := &caller{world: w, moves: make(chan struct{}), done: make(chan struct{})}
	c.subject = policy.Subject{Org: "org", ID: "id-" + name, Name: name, VouchedName: name, Labels: []string{"dev"}}
	c.halt = sync.OnceFunc(func() { close(c.done) })
	context.AfterFunc(w.t.Context(), c.halt)
	return c
}

func (c *caller) relabel(labels ...string) {
	c.change(func() {
		close(c.moves)
		c.subject.Labels, c.moves = labels, make(chan struct{})
	})
}

func (c *caller) Dial(_ context.Context, host string, port uint16) (net.Conn, error) {
	server := c.secure
	if port == 80 {
		server = c.plain
	} else if host == "closed.example.com" {
		return nil, &egress.Refusal{Why: "no rule allows it"}
	}
	conn, err := net.Dial("tcp", server.Listener.Addr().String())
	c.change(func() { c.dials, c.opened = c.dials+1, c.opened+1 })
	return &watchedConn{conn, sync.OnceFunc(func() { c.change(func() { c.opened-- }) })}, err
}

func (c *caller) Subject() policy.Subject {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.subject
}

func (c *caller) Changed() <-chan struct{} {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.moves
}

func (c *caller) Injections() policy.Injections { return c.injections }
func (c *caller) IsRouted(string, uint16) bool  { return c.isRouted.Load() }
func (c *caller) Done() <-chan struct{}         { return c.done }
func (c *caller) Record(event egress.Event)     { c.change(func() { c.events = append(c.events, event) }) }

// connect opens a flow from the guest, as egress would hand it over.
func (c *caller) connect(address string, isTLS bool) net.Conn {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	defer listener.Close()
	guest, host := must(net.Dial("tcp", listener.Addr().String())), must(listener.Accept())
	to := url.URL{Host: address}
	c.flows.Go(func() {
		c.broker.Serve(c.t.Context(), c, egress.Flow{Conn: host, Host: to.Hostname(), Port: uint16(must(strconv.Atoi(to.Port()))), TLS: isTLS})
	})
	context.AfterFunc(c.t.Context(), func() { guest.Close() })
	return guest
}

func (c *caller) connectTLS(address, serverName string, protocols ...string) (*tls.Conn, error) {
	conn := tls.Client(c.connect(address, true), &tls.Config{ServerName: serverName, RootCAs: poolOf(c.broker.opts.Authority), NextProtos: protocols})
	return conn, conn.Handshake()
}

func (w *world) guest(c *caller, isHTTP2 bool) *http.Transport {
	protocol := map[bool]string{false: "http/1.1", true: "h2"}[isHTTP2]
	return &http.Transport{
		ForceAttemptHTTP2: isHTTP2, DisableCompression: true,
		DialContext: func(_ context.Context, _, address string) (net.Conn, error) { return c.connect(address, false), nil },
		DialTLSContext: func(_ context.Context, _, address string) (net.Conn, error) {
			return c.connectTLS(address, (&url.URL{Host: address}).Hostname(), protocol)
		},
	}
}

// eachWay runs a test through the gateway, and in passing over both versions of HTTP.
func eachWay(t *testing.T, test func(t *testing.T, w *world, base string)) {
	t.Run("gateway", func(t *testing.T) { test(t, newWorld(t), gateway+"main") })
	t.Run("http1", func(t *testing.T) { test(t, newWorld(t), api) })
	t.Run("http2", func(t *testing.T) {
		w := newWorld(t)
		w.h1 = w.h2
		test(t, w, api)
	})
}

// request takes headers as "Name: value".
func request(method, target string, body io.Reader, headers ...string) *http.Request {
	r := must(http.NewRequest(method, target, body))
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		r.Header.Add(name, value)
	}
	return r
}

type reply struct {
	status          int
	header, trailer http.Header
	body            string
}

func (w *world) sendBy(guest *http.Transport, r *http.Request) reply {
	w.t.Helper()
	resp, err := guest.RoundTrip(r)
	if err != nil {
		w.t.Fatalf("%s %s: %v", r.Method, r.URL, err)
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if err != nil {
		w.t.Fatalf("%s %s: %v", r.Method, r.URL, err)
	}
	return reply{resp.StatusCode, resp.Header, resp.Trailer, string(body)}
}

func (w *world) get(target string, headers ...string) reply {
	w.t.Helper()
	return w.sendBy(w.h1, request("GET", target, nil, headers...))
}

func (w *world) takeRequests() (requests []seen) {
	w.change(func() { requests, w.requests = w.requests, nil })
	return requests
}

// passes returns the request as the provider got it.
func (w *world) passes(r *http.Request) seen {
	w.t.Helper()
	got, requests := w.sendBy(w.h1, r), w.takeRequests()
	if got.status != http.StatusOK || len(requests) != 1 {
		w.t.Fatalf("%s %s: got %d %s, and the provider %d requests", r.Method, r.URL, got.status, got.body, len(requests))
	}
	return requests[0]
}

// refuses also checks that the provider got nothing, and that the log has the refusal.
func (w *world) refuses(r *http.Request, status int, phrase string) reply {
	w.t.Helper()
	got := w.sendBy(w.h1, r)
	if got.status != status || !strings.Contains(got.body, phrase) || got.header.Get("Content-Type") != "application/json" {
		w.t.Errorf("%s %s: got %d %s, want %d and %q", r.Method, r.URL, got.status, got.body, status, phrase)
	}
	if requests := w.takeRequests(); len(requests) > 0 {
		w.t.Errorf("%s %s reached the provider", r.Method, r.URL)
	}
	if event := w.lastEvent(); event.Allowed || !event.Closed || event.Status != status {
		w.t.Errorf("%s %s was logged as %+v", r.Method, r.URL, event)
	}
	return got
}

func (w *world) lastEvent() (last egress.Event) {
	w.await(func() bool { return len(w.events) > 0 })
	w.change(func() { last = w.events[len(w.events)-1] })
	return last
}

func want[T comparable](t *testing.T, what string, got, wanted T) {
	t.Helper()
	if got != wanted {
		t.Errorf("%s is %#v, want %#v", what, got, wanted)
	}
}

func stars(text string) string { return strings.Repeat("*", len(text)) }
