package ingress

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hob/hob/internal/auth"
	"github.com/hob/hob/internal/catalog"
	"github.com/hob/hob/internal/guest"
	"github.com/hob/hob/internal/policy"
	"github.com/hob/hob/internal/seal"
	"github.com/hob/hob/internal/sprite"
	"github.com/hob/hob/internal/store/storetest"
)

const (
	adminToken = "the-admin-token"
	// patience only has to end a hang.
	patience = time.Minute
)

var operator = auth.Principal{Org: catalog.DefaultOrg, TokenID: auth.AdminTokenID, Admin: true}

// world is an Ingress on a real catalog and a real socket. Its sprites are pretend, but speak the agent protocol.
type world struct {
	*Ingress
	t      *testing.T
	store  *storetest.Faulty
	master seal.MasterKey
	server *httptest.Server
	client *http.Client

	mu       sync.Mutex
	machines map[string]*machine
	known    map[sprite.Ref]sprite.Settings
	active   bool // of every known sprite
}

type machine struct {
	agent              *guest.Client
	ports              sync.Map // of net.Listener, by uint16
	target             atomic.Pointer[guest.HTTPTarget]
	wakes, uses, dials atomic.Int64
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %#v, want %#v", what, got, want)
	}
}

func eventually(t *testing.T, what string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !condition(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// newOfflineWorld has no socket, so it can live in pretend time.
func newOfflineWorld(t *testing.T) *world {
	w := &world{t: t, store: storetest.NewFaulty(storetest.NewMemory()), machines: map[string]*machine{}, known: map[sprite.Ref]sprite.Settings{}}
	w.master = seal.GenerateMasterKey()
	w.openHost("host", adminToken)
	return w
}

// openHost puts a new Ingress on the world's store.
func (w *world) openHost(id, admin string) {
	t := w.t
	records := must(catalog.Open(t.Context(), catalog.Options{Store: w.store, Master: w.master, HostID: id}))
	t.Cleanup(func() { _ = records.Close() })
	tokens := must(auth.Open(t.Context(), records))
	check(tokens.SetAdmin(admin))
	w.Ingress = must(New(t.Context(), Options{
		Site:    Site{Domain: "hob.test", Scheme: "http", Port: 80, APIHosts: []string{"api.hob.test", "api.example.com"}},
		Sprites: w, Tokens: tokens, Catalog: records, Log: slog.New(slog.DiscardHandler),
	}))
}

var theAPI = http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "the API") })

func newWorld(t *testing.T, adjust ...func(*Ingress)) *world {
	w := newOfflineWorld(t)
	for _, f := range adjust {
		f(w.Ingress)
	}
	w.server = httptest.NewUnstartedServer(w.Before(theAPI))
	w.server.Config.Protocols = protocols(true, true)
	w.server.Start()
	t.Cleanup(func() {
		w.server.CloseClientConnections()
		w.server.Close()
	})
	w.client = w.newClient(false)
	return w
}

func protocols(http1, http2 bool) *http.Protocols {
	var p http.Protocols
	p.SetHTTP1(http1)
	p.SetUnencryptedHTTP2(http2)
	return &p
}

// newClient reaches the world's server under every name, and follows no redirect.
func (w *world) newClient(http2 bool) *http.Client {
	transport := &http.Transport{Protocols: protocols(!http2, http2), DialContext: func(context.Context, string, string) (net.Conn, error) {
		return net.Dial("tcp", w.server.Listener.Addr().String())
	}}
	return &http.Client{Transport: transport, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
}

func refOf(name string) sprite.Ref { return sprite.Ref{Org: catalog.DefaultOrg, Name: name} }

func (w *world) Peek(ref sprite.Ref) (sprite.Settings, bool, bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	settings, known := w.known[ref]
	return settings, known && w.active, known
}

func (w *world) Get(ctx context.Context, ref sprite.Ref) (sprite.Info, error) {
	settings, err := w.Catalog.Lookup(ctx, ref.Org, ref.Name)
	w.mu.Lock()
	defer w.mu.Unlock()
	if delete(w.known, ref); errors.Is(err, catalog.ErrNotFound) {
		return sprite.Info{}, sprite.ErrNotFound
	}
	w.known[ref] = settings
	return sprite.Info{Settings: settings}, err
}

func (w *world) Use(_ context.Context, ref sprite.Ref, _ string, use func(sprite.Computer) error) error {
	w.mu.Lock()
	m := w.machines[ref.Name]
	w.mu.Unlock()
	m.wakes.Add(1)
	m.uses.Add(1)
	defer m.uses.Add(-1)
	return use(sprite.Computer{Agent: m.agent})
}

// record makes a sprite as another host would.
func (w *world) record(name, urlAuth string) {
	settings := sprite.Settings{ID: catalog.NewID(), Org: catalog.DefaultOrg, Name: name, URLAuth: urlAuth, PrivateAccess: "admins"}
	check(must(w.Catalog.Create(w.t.Context(), settings, "root")).Release(w.t.Context()))
}

func (w *world) settings(name string) sprite.Settings {
	return must(w.Get(w.t.Context(), refOf(name))).Settings
}

func (w *world) update(name string, change func(*sprite.Settings)) {
	must(w.Catalog.Update(w.t.Context(), catalog.DefaultOrg, name, func(s *sprite.Settings) error { change(s); return nil }))
	w.settings(name)
}

// create makes a sprite, with app on port 8080 unless that is nil.
func (w *world) create(name, urlAuth string, app http.HandlerFunc) *machine {
	w.record(name, urlAuth)
	w.settings(name)
	return w.boot(name, app)
}

func (w *world) boot(name string, app http.HandlerFunc) *machine {
	m := &machine{}
	hostEnd, agentEnd := net.Pipe()
	go func() { _ = guest.Serve(agentEnd, m.answer) }()
	m.agent = must(guest.Connect(w.t.Context(), hostEnd))
	w.t.Cleanup(func() { _, _ = m.agent.Close(), agentEnd.Close() })
	if app != nil {
		m.listen(w.t, 8080, app)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.machines[name] = m
	return m
}

func (m *machine) listen(t *testing.T, port uint16, app http.HandlerFunc) {
	listener, server := must(net.Listen("tcp", "127.0.0.1:0")), &http.Server{Handler: app, Protocols: protocols(true, true), ErrorLog: quiet}
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { _ = server.Close() })
	m.ports.Store(port, listener)
}

func (m *machine) answer(ctx context.Context, r *guest.Request, stream *guest.Stream) error {
	if r.HTTPTarget != nil {
		if target := m.target.Load(); target != nil {
			return stream.Send(guest.KindReply, target)
		}
		return stream.Send(guest.KindReply, guest.HTTPTarget{})
	}
	if r.Services != nil {
		return m.listServices(stream)
	}
	m.dials.Add(1)
	listener, ok := m.ports.Load(r.Dial.Port)
	if !ok {
		return guest.Errorf("ECONNREFUSED", "refused")
	}
	conn, err := (&net.Dialer{}).DialContext(ctx, "tcp", listener.(net.Listener).Addr().String())
	if err != nil {
		return err
	}
	_ = stream.Send(guest.KindReply, guest.Empty{})
	go func() {
		defer conn.Close()
		for f, err := stream.Receive(); err == nil; f, err = stream.Receive() {
			_, _ = conn.Write(f.Payload)
		}
	}()
	for buffer := make([]byte, guest.MaxData); ; {
		n, err := conn.Read(buffer)
		if err != nil || stream.SendBytes(guest.KindData, buffer[:n]) != nil {
			return stream.Send(guest.KindEnd, nil)
		}
	}
}

func (m *machine) listServices(stream *guest.Stream) error {
	_ = stream.Send(guest.KindReply, guest.Empty{})
	if target := m.target.Load(); target != nil {
		_ = stream.Send(guest.KindEvent, []guest.Service{{Definition: guest.ServiceDefinition{Name: target.Service, HTTPPort: target.Port}, State: target.State}})
	}
	return stream.Send(guest.KindEnd, nil)
}

func says(text string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, text) }
}

// mirror answers with all that it was sent.
func mirror(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	_, _ = fmt.Fprintf(w, "%s %s %s\r\nHost: %s\r\n", r.Method, r.RequestURI, r.Proto, r.Host)
	_ = r.Header.Write(w)
	_, _ = w.Write(body)
}

type reply struct {
	t    *testing.T
	what string
	*http.Response
	body string
}

// request takes headers as "Name: value".
func (w *world) request(method, url string, body io.Reader, headers ...string) *http.Request {
	ctx, cancel := context.WithTimeout(w.t.Context(), patience)
	w.t.Cleanup(cancel)
	r := must(http.NewRequestWithContext(ctx, method, url, body))
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		r.Header.Add(name, value)
	}
	return r
}

// begin leaves the reply's body unread, and open until the test ends.
func (w *world) begin(client *http.Client, r *http.Request) reply {
	resp, err := client.Do(r)
	check(err)
	w.t.Cleanup(func() { _ = resp.Body.Close() })
	return reply{t: w.t, what: fmt.Sprint(r.Method, " ", r.URL, " ", r.Header), Response: resp}
}

func (w *world) do(client *http.Client, r *http.Request) reply {
	got := w.begin(client, r)
	got.body = string(must(io.ReadAll(got.Body)))
	return got
}

func (w *world) get(url string, headers ...string) reply {
	return w.do(w.client, w.request(http.MethodGet, url, nil, headers...))
}

func (r reply) want(status int, parts ...string) reply {
	r.t.Helper()
	equal(r.t, r.what, r.StatusCode, status)
	for _, part := range parts {
		if !strings.Contains(r.body, part) {
			r.t.Errorf("%s: %q lacks %q", r.what, r.body, part)
		}
	}
	return r
}

func (r reply) lacks(parts ...string) {
	r.t.Helper()
	for _, part := range parts {
		if strings.Contains(r.body, part) {
			r.t.Errorf("%s: %q has %q", r.what, r.body, part)
		}
	}
}

// cookie returns the header with which a browser would send back the reply's first cookie.
func (r reply) cookie() string { return "Cookie: " + r.Cookies()[0].Name + "=" + r.Cookies()[0].Value }

func bearer(token string) string { return "Authorization: Bearer " + token }

func (w *world) mint(prefix string) (token, id string) {
	token, info, err := w.Tokens.Mint(w.t.Context(), operator, auth.Request{Name: "test", Limits: policy.Limits{Prefix: prefix}})
	check(err)
	return token, info.ID
}
