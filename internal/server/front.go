package server

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	stdlog "log"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hob/hob/client"
	"github.com/hob/hob/internal/certs"
	"github.com/hob/hob/internal/door/sprites"
	"github.com/hob/hob/internal/reqlog"
)

const (
	maxConnections = 8192
	maxHeavy       = 256
	headerLimit    = 30 * time.Second
	idleLimit      = 5 * time.Minute
	// dismissalLimit is how long a stranger has to send the rest of a request and take a short answer.
	dismissalLimit = 10 * time.Second
	// farewellLimit lets requests tell their clients that the sprites have stopped.
	farewellLimit = 2 * time.Second
)

// front is the HTTP listener. It answers 503, with the reason, until it is opened.
type front struct {
	server               *http.Server
	url                  string // for clients on this machine
	address, httpAddress *net.TCPAddr
	failed               chan error
	cancel               context.CancelFunc
	ssh                  *sshFront
	link                 *linkFront

	mu           sync.Mutex
	api          http.Handler
	certificates func(*tls.ClientHelloInfo) (*tls.Certificate, error)
	step         string // why it is not serving; empty if it is
	requests     int
	idle         chan struct{} // set by close, and closed by the last request
}

func listen(config Config, access *reqlog.Access, log *slog.Logger) (*front, error) {
	main, err := net.Listen("tcp", config.Listen)
	if err != nil {
		return nil, fmt.Errorf("%w; stop what has the port, or choose another with --listen", err)
	}
	f := &front{address: main.Addr().(*net.TCPAddr), step: "starting", failed: make(chan error, 2)}
	local := *f.address
	if !local.IP.IsLoopback() && config.TLS.Mode == "off" {
		log.Warn("listening beyond this machine without TLS, so tokens cross the network in the clear; see --tls", "address", local.String())
	}
	if local.IP.IsUnspecified() {
		local.IP = net.IPv4(127, 0, 0, 1)
	}
	f.url = "http://" + local.String()

	var base context.Context
	base, f.cancel = context.WithCancel(context.Background())
	f.server = &http.Server{
		Handler: access.Follow(f), BaseContext: func(net.Listener) context.Context { return base }, ConnContext: withConn,
		ReadHeaderTimeout: headerLimit, IdleTimeout: idleLimit, MaxHeaderBytes: 2 * sprites.MaxQuery,
		Protocols: new(http.Protocols), HTTP2: &http.HTTP2Config{WriteByteTimeout: time.Minute, MaxReceiveBufferPerStream: 256 << 10},
		ErrorLog: stdlog.New(serverLog{log}, "", 0),
	}
	f.server.Protocols.SetHTTP1(true)
	f.server.Protocols.SetHTTP2(true)
	f.server.Protocols.SetUnencryptedHTTP2(true)

	var secure *tls.Config
	if config.TLS.isOwn() {
		secure = &tls.Config{GetCertificate: f.certificate, NextProtos: []string{"h2", "http/1.1", certs.ChallengeProtocol}}
	}
	lobby := &lobby{limit: connectionLimit(), heavyLimit: maxHeavy}
	f.link = &linkFront{lobby: lobby}
	f.ssh = &sshFront{ctx: base, opened: make(chan struct{})}
	if err := f.ssh.listen(config.SSH.Listen, lobby); err != nil {
		return nil, errors.Join(err, main.Close())
	}
	if config.TLS.ListenHTTP != "" {
		second, err := net.Listen("tcp", config.TLS.ListenHTTP)
		if err != nil {
			f.ssh.close()
			return nil, errors.Join(fmt.Errorf("%w; stop what has the port, or choose another with --listen-http", err), main.Close())
		}
		f.httpAddress = second.Addr().(*net.TCPAddr)
		go func() { f.failed <- f.server.Serve(newListener(second, lobby, nil, nil, nil)) }()
	}
	go func() { f.failed <- f.server.Serve(newListener(main, lobby, secure, f.ssh.serve, f.link.serve)) }()
	return f, nil
}

// connectionLimit leaves half of the process's files to sprites and their disks.
func connectionLimit() int {
	var files unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_NOFILE, &files) != nil {
		return maxConnections
	}
	return int(min(files.Cur/2, maxConnections))
}

// dismiss bounds a request that needed no token. Until done, it does not keep its connection from being displaced.
func dismiss(w http.ResponseWriter, r *http.Request) (done func()) {
	control, deadline := http.NewResponseController(w), time.Now().Add(dismissalLimit)
	if _ = control.SetWriteDeadline(deadline); r.ContentLength != 0 {
		_ = control.SetReadDeadline(deadline)
		if r.ProtoMajor == 1 {
			w.Header().Set("Connection", "close") // or the server would wait for the body before it answers
		}
	}
	conn, isDirect := r.Context().Value(connKey{}).(*lobbyConn)
	if !isDirect { // another node has the connection
		return func() {}
	}
	conn.count(-1)
	return func() { conn.count(1) }
}

// serverLog keeps out of the ordinary log what any stranger can cause.
type serverLog struct{ *slog.Logger }

func (l serverLog) Write(line []byte) (int, error) {
	if text := strings.TrimSpace(string(line)); strings.HasPrefix(text, "http: panic") || strings.HasPrefix(text, "http2: panic") {
		l.Error(text)
	} else {
		l.Debug(text)
	}
	return len(line), nil
}

func (f *front) setCertificates(source func(*tls.ClientHelloInfo) (*tls.Certificate, error)) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.certificates = source
}

func (f *front) certificate(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
	f.mu.Lock()
	source := f.certificates
	f.mu.Unlock()
	if source == nil {
		return nil, errors.New("the server is starting")
	}
	return source(hello)
}

func (f *front) setStep(step string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.step = step
}

func (f *front) open(api http.Handler) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.api, f.step = api, ""
}

func (f *front) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	f.mu.Lock()
	api, step := f.api, f.step
	f.requests++
	f.mu.Unlock()
	defer f.leave()
	conn := r.Context().Value(connKey{}).(*lobbyConn)
	conn.count(1)
	defer conn.count(-1)

	if step == "" {
		api.ServeHTTP(w, r)
		return
	}
	defer dismiss(w, r)()
	w.Header().Set("Sprite-Version", client.Version)
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Retry-After", "1")
	w.WriteHeader(http.StatusServiceUnavailable)
	_ = json.NewEncoder(w).Encode(client.ErrorBody{Error: "not_ready", Message: step})
}

func withHealth(api http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if w.Header().Set("Sprite-Version", client.Version); r.URL.Path == "/healthz" {
			reqlog.Name(r.Context(), reqlog.API, "/healthz")
			defer dismiss(w, r)()
			_, _ = fmt.Fprintln(w, "ok")
		} else {
			api.ServeHTTP(w, r)
		}
	})
}

func (f *front) leave() {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.requests--; f.requests == 0 && f.idle != nil {
		close(f.idle)
		f.idle = nil
	}
}

// close counts requests itself, because http.Server loses track of WebSockets.
func (f *front) close() error {
	idle := make(chan struct{})
	f.mu.Lock()
	f.idle = idle
	f.requests++
	f.mu.Unlock()
	f.leave()
	select {
	case <-idle:
	case <-time.After(farewellLimit):
	}
	f.cancel()
	f.ssh.close()
	if err := f.server.Close(); !errors.Is(err, net.ErrClosed) {
		return err
	}
	return nil
}
