// Package certs gets the server's TLS certificates: from an ACME authority, into the store, or from the operator's files.
package certs

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/caddyserver/certmagic"
	"golang.org/x/time/rate"

	"github.com/hob/hob/internal/catalog"
	"github.com/hob/hob/internal/typed"
)

const (
	// DefaultDirectory is Let's Encrypt's.
	DefaultDirectory = certmagic.LetsEncryptProductionCA
	// ChallengeProtocol must be among the protocols that the TLS listener offers.
	ChallengeProtocol = "acme-tls/1"

	maxCached = 10_000
	// challengeRate bounds, for each second, the reads of the store that strangers can cause by posing as the authority.
	challengeRate = 10
	// failurePause is how long a name is not tried again after the authority has refused it.
	failurePause = 10 * time.Minute

	tidyInterval = 24 * time.Hour
	keepExpired  = 14 * 24 * time.Hour
)

// Options say which authority to use, and for which names.
type Options struct {
	Catalog *catalog.Catalog
	// Allow says why a name should have no certificate.
	Allow func(ctx context.Context, host string) error

	Directory string
	Email     string // optional
	RootsFile string // optional: whom to trust for Directory

	// The server already listens on these, and answers challenges there. HTTPAddress may be nil.
	TLSAddress, HTTPAddress *net.TCPAddr
	Wildcard                *Wildcard // optional
	// Tidies reports whether this host is the one of its fleet that removes expired certificates. It may be nil.
	Tidies func() bool
	Log    *slog.Logger
}

// Wildcard asks for one certificate for every name directly under a domain. Other names still get theirs on demand.
type Wildcard struct {
	Domain   string
	Provider certmagic.DNSProvider
	Resolver string // HOST:PORT, for finding the zone and seeing the challenge's record
	Wait     time.Duration
}

// Issuer gets, keeps and renews certificates.
type Issuer struct {
	opts               Options
	storage            *storage
	onDemand, wildcard *certmagic.Config
	challenges         *rate.Limiter
	caches             []*certmagic.Cache
	background         context.Context
	stop               context.CancelFunc
	tidying            sync.WaitGroup

	mu       sync.Mutex
	failures map[string]time.Time // by name
}

// LoadRoots reads a file of PEM certificates.
func LoadRoots(path string) (*x509.CertPool, error) {
	text, err := os.ReadFile(path)
	roots := x509.NewCertPool()
	if err == nil && !roots.AppendCertsFromPEM(typed.PEM(text)) {
		err = fmt.Errorf("%s holds no PEM certificate", path)
	}
	return roots, err
}

// Start contacts the authority only for a wildcard, and does not wait for that.
func Start(opts Options) (_ *Issuer, err error) {
	i := &Issuer{opts: opts, storage: newStorage(opts.Catalog), challenges: rate.NewLimiter(challengeRate, 10*challengeRate), failures: map[string]time.Time{}}
	template := certmagic.ACMEIssuer{
		CA: opts.Directory, Email: opts.Email, Agreed: true, Logger: bridge(opts.Log),
		AltTLSALPNPort: opts.TLSAddress.Port, DisableHTTPChallenge: opts.HTTPAddress == nil,
	}
	if !opts.TLSAddress.IP.IsUnspecified() {
		template.ListenHost = opts.TLSAddress.IP.String()
	}
	if opts.HTTPAddress != nil {
		template.AltHTTPPort = opts.HTTPAddress.Port
	}
	if opts.RootsFile != "" {
		if template.TrustedRoots, err = LoadRoots(opts.RootsFile); err != nil {
			return nil, err
		}
	}
	i.background, i.stop = context.WithCancel(context.Background())
	i.onDemand = i.configure(template, &certmagic.OnDemandConfig{DecisionFunc: i.decide})
	if w := opts.Wildcard; w != nil {
		template.DNS01Solver = &certmagic.DNS01Solver{DNSManager: certmagic.DNSManager{
			DNSProvider: w.Provider, TTL: time.Minute, Resolvers: []string{w.Resolver}, PropagationDelay: w.Wait, Logger: template.Logger,
		}}
		i.wildcard = i.configure(template, nil)
		if err := i.wildcard.ManageAsync(i.background, []string{"*." + w.Domain}); err != nil {
			return nil, errors.Join(fmt.Errorf("get a certificate for *.%s: %w", w.Domain, err), i.Close())
		}
	}
	i.tidying.Go(i.tidy)
	return i, nil
}

func (i *Issuer) configure(template certmagic.ACMEIssuer, onDemand *certmagic.OnDemandConfig) (config *certmagic.Config) {
	ready := make(chan struct{})
	defer close(ready)
	cache := certmagic.NewCache(certmagic.CacheOptions{
		GetConfigForCert: func(certmagic.Certificate) (*certmagic.Config, error) { <-ready; return config, nil },
		Capacity:         maxCached, Logger: template.Logger,
	})
	i.caches = append(i.caches, cache)
	config = certmagic.New(cache, certmagic.Config{
		Storage: i.storage, DisableStorageCheck: true, OnDemand: onDemand, OnEvent: i.note, Logger: template.Logger,
		OCSP: certmagic.OCSPConfig{DisableStapling: true},
	})
	config.Issuers = []certmagic.Issuer{certmagic.NewACMEIssuer(config, template)}
	return config
}

// giveUpKey holds, in the context of a handshake's order, the function that ends it.
type giveUpKey struct{}

// note keeps visitors to a name that cannot be certified from using up the authority's allowance of failures, and from
// waiting out certmagic's retries.
func (i *Issuer) note(ctx context.Context, event string, data map[string]any) error {
	// No handshake waits for the renewal of a certificate that is still good, and a pause would stop serving that one.
	giveUp, awaited := ctx.Value(giveUpKey{}).(context.CancelFunc)
	name, _ := data["identifier"].(string)
	i.mu.Lock()
	defer i.mu.Unlock()
	if event == "cert_failed" && awaited {
		giveUp()
		maps.DeleteFunc(i.failures, func(_ string, at time.Time) bool { return time.Since(at) >= failurePause })
		i.failures[name] = time.Now()
	} else if event == "cert_obtained" {
		delete(i.failures, name)
	}
	return nil
}

func (i *Issuer) decide(ctx context.Context, name string) error {
	i.mu.Lock()
	failed := i.failures[name]
	i.mu.Unlock()
	if wait := time.Until(failed.Add(failurePause)); wait > 0 {
		return fmt.Errorf("the last try failed, and the next is in %v", wait.Round(time.Second))
	}
	return i.opts.Allow(ctx, name)
}

func (i *Issuer) mayChallenge(ctx context.Context, name string) bool {
	if _, ours := certmagic.GetACMEChallenge(name); ours {
		return true
	}
	return i.opts.Allow(ctx, name) == nil && i.challenges.Allow() // another host may have begun it
}

// Certificate is a tls.Config's GetCertificate. It holds the handshake while a first certificate is issued.
func (i *Issuer) Certificate(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
	name := strings.ToLower(hello.ServerName)
	if _, parent, _ := strings.Cut(name, "."); i.wildcard != nil && parent == i.opts.Wildcard.Domain {
		return i.wildcard.GetCertificate(hello)
	}
	if name == "" || slices.Contains(hello.SupportedProtos, ChallengeProtocol) && !i.mayChallenge(hello.Context(), name) {
		return nil, fmt.Errorf("there is no certificate for %.80q", name)
	}
	// Not the handshake's context: a visitor who hangs up must not be able to spoil an order.
	ctx, giveUp := context.WithCancel(i.background)
	defer giveUp()
	return i.onDemand.GetCertificateWithContext(context.WithValue(ctx, giveUpKey{}, giveUp), hello)
}

// AnswerChallenges answers the authority's requests over plain HTTP, and passes on the rest.
func (i *Issuer) AnswerChallenges(next http.Handler) http.Handler {
	issuer := i.onDemand.Issuers[0].(*certmagic.ACMEIssuer)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.TLS != nil || !certmagic.LooksLikeHTTPChallenge(r) || !i.mayChallenge(r.Context(), (&url.URL{Host: r.Host}).Hostname()) ||
			!issuer.HandleHTTPChallenge(w, r) {
			next.ServeHTTP(w, r)
		}
	})
}

// tidy removes long-expired certificates, which is how those of destroyed sprites go.
func (i *Issuer) tidy() {
	for wait := time.Hour; ; wait = tidyInterval {
		select {
		case <-time.After(wait):
		case <-i.background.Done():
			return
		}
		if i.opts.Tidies != nil && !i.opts.Tidies() {
			continue
		}
		if err := i.removeExpired(i.background, keepExpired); err != nil {
			i.opts.Log.Warn("cannot remove expired certificates", "error", err)
		}
	}
}

func (i *Issuer) removeExpired(ctx context.Context, grace time.Duration) error {
	return certmagic.CleanStorage(ctx, i.storage, certmagic.CleanStorageOptions{
		Logger: bridge(i.opts.Log), Interval: tidyInterval / 2, ExpiredCerts: true, ExpiredCertGracePeriod: grace,
	})
}

// Close gives up the orders under way.
func (i *Issuer) Close() error {
	i.stop()
	i.tidying.Wait()
	for _, cache := range i.caches {
		cache.Stop()
	}
	return nil
}
