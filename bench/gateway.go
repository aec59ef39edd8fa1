package main

import (
	"bufio"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"time"

	"github.com/hob/hob/internal/broker"
	"github.com/hob/hob/internal/catalog"
	"github.com/hob/hob/internal/connector"
	"github.com/hob/hob/internal/egress"
	"github.com/hob/hob/internal/egresslog"
	"github.com/hob/hob/internal/policy"
	"github.com/hob/hob/internal/seal"
	"github.com/hob/hob/internal/store/storetest"
)

const (
	providerURL = "https://example.com" // the name in httptest's certificate
	gatewayURL  = "http://" + policy.GatewayName + "/v1/gateway/" + connector.CustomAPI + "/bench"
)

// loopbackCaller stands for a sprite's machine, so that only the host's side is measured. It dials only the provider.
type loopbackCaller struct {
	context.Context
	provider string
	log      *egresslog.Log
}

func (c loopbackCaller) Dial(context.Context, string, uint16) (net.Conn, error) {
	return net.Dial("tcp", c.provider)
}
func (loopbackCaller) Injections() policy.Injections { return policy.Injections{} }
func (loopbackCaller) IsRouted(string, uint16) bool  { return false }
func (loopbackCaller) Subject() policy.Subject {
	return policy.Subject{Org: catalog.DefaultOrg, ID: "bench"}
}
func (c loopbackCaller) Record(e egress.Event)  { c.log.Record(c.Subject(), e) }
func (loopbackCaller) Changed() <-chan struct{} { return nil }

func (b *bench) gatewayCalls() error {
	ctx, cancel := context.WithCancel(b.ctx)
	hobEvents, directEvents := make(chan string), make(chan string)
	mux := http.NewServeMux()
	mux.HandleFunc("/v1/text", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, strings.Repeat("x", 1024)) })
	mux.Handle("/v1/relayed", streamHandler(hobEvents))
	mux.Handle("/v1/direct", streamHandler(directEvents))
	provider := httptest.NewUnstartedServer(mux)
	provider.EnableHTTP2 = true
	provider.StartTLS()
	defer provider.Close()
	defer cancel()
	caller := loopbackCaller{Context: ctx, provider: provider.Listener.Addr().String()}

	address, err := serveGateway(caller, provider.Certificate())
	if err != nil {
		return err
	}
	viaHob := &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) { return net.Dial("tcp", address) }}
	direct := provider.Client().Transport.(*http.Transport)
	direct.DialContext = func(ctx context.Context, _, _ string) (net.Conn, error) { return caller.Dial(ctx, "", 0) }

	hob, straight, err := interleave(2000, timeCall(ctx, viaHob, gatewayURL), timeCall(ctx, direct, providerURL))
	if err != nil {
		return err
	}
	b.compareAdded("GET of 1 KiB, through the gateway", hob, straight)

	hobEvent, hobErr := timeEvent(ctx, viaHob, gatewayURL+"/v1/relayed", hobEvents)
	directEvent, directErr := timeEvent(ctx, direct, providerURL+"/v1/direct", directEvents)
	if err := errors.Join(hobErr, directErr); err != nil {
		return err
	}
	if hob, straight, err = interleave(2000, hobEvent, directEvent); err == nil {
		b.compareAdded("a streamed event, through the gateway", hob, straight)
	}
	return err
}

func (b *bench) compareAdded(what string, hob, direct []float64) {
	const target = 1.0
	added := row(what, hob, "ms") - row("the same, direct", direct, "ms")
	fmt.Printf("  adds %.2f ms, target at most %.2f: %s\n", added, target, b.verdict(added, target))
}

func streamHandler(events <-chan string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		for http.NewResponseController(w).Flush() == nil {
			select {
			case event := <-events:
				fmt.Fprint(w, event)
			case <-r.Context().Done():
				return
			}
		}
	}
}

// serveGateway runs a broker with an egress log and one connector, which has rules, for as long as the caller lasts.
func serveGateway(caller loopbackCaller, provider *x509.Certificate) (address string, err error) {
	records, err := catalog.Open(caller, catalog.Options{Store: storetest.NewMemory(), Master: seal.GenerateMasterKey(), HostID: "bench"})
	if err != nil {
		return "", err
	}
	roots := x509.NewCertPool()
	roots.AddCert(provider)
	registry := connector.New(connector.Options{Catalog: records, Reach: caller, Roots: roots})
	caller.log = egresslog.New(records)
	context.AfterFunc(caller, func() { _ = errors.Join(registry.Close(), caller.log.Close(), records.Close()) })
	_, err = registry.Add(caller, connector.Caller{Org: catalog.DefaultOrg}, connector.Draft{
		Provider: connector.CustomAPI, Name: "bench", URLs: []string{providerURL},
		Access: policy.Access{
			Audience: policy.Audience{AllowAll: true}, RequestsPerMinute: 1_000_000,
			AllowedEndpoints: []string{"/v1/*"}, BlockedEndpoints: []string{"/v1/*/keys", "DELETE"},
		},
	}, connector.NewSecret("sk-"+seal.GenerateMasterKey().Hex()))
	if err != nil {
		return "", err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	context.AfterFunc(caller, func() { listener.Close() })
	gateway := broker.New(broker.Options{Connections: registry, Roots: roots})
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go gateway.Serve(caller, caller, egress.Flow{Conn: conn, Host: policy.GatewayName, Port: 80})
		}
	}()
	return listener.Addr().String(), nil
}

func openReply(ctx context.Context, via *http.Transport, url string) (io.ReadCloser, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	resp, err := via.RoundTrip(request)
	if err != nil {
		return nil, err
	} else if resp.StatusCode != http.StatusOK {
		return nil, errors.Join(fmt.Errorf("%s answered %s", url, resp.Status), resp.Body.Close())
	}
	return resp.Body, nil
}

func timeCall(ctx context.Context, via *http.Transport, base string) func() (time.Duration, error) {
	return func() (time.Duration, error) {
		return timed(func() error {
			body, err := openReply(ctx, via, base+"/v1/text")
			if err != nil {
				return err
			}
			_, err = io.Copy(io.Discard, body)
			return errors.Join(err, body.Close())
		})
	}
}

// timeEvent opens a stream that lasts as long as ctx, and measures from the provider's write to the reader.
func timeEvent(ctx context.Context, via *http.Transport, url string, events chan<- string) (func() (time.Duration, error), error) {
	body, err := openReply(ctx, via, url)
	lines := bufio.NewReader(body)
	return func() (time.Duration, error) {
		return timed(func() error {
			events <- "data: {\"delta\": \"text\"}\n"
			_, err := lines.ReadString('\n')
			return err
		})
	}, err
}
