package connector

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/x509"
	"log/slog"
	"net/http"
	"sync"

	"github.com/hob/hob/internal/catalog"
	"github.com/hob/hob/internal/egress"
)

// Options are a Registry's parts.
type Options struct {
	Catalog *catalog.Catalog
	Reach   egress.Reach // carries every call to a provider

	// These may be left out.
	Store Bucket                 // where hob keeps its own objects
	IsOwn func(host string) bool // whether a name or address is this server's
	Roots *x509.CertPool         // in place of the system's
	Log   *slog.Logger
}

// Registry is one host's view of the connectors. It is safe for concurrent use.
type Registry struct {
	catalog  *catalog.Catalog
	reach    egress.Reach
	isOwn    func(string) bool
	ownStore Bucket
	http     *http.Client
	log      *slog.Logger
	holder   string // of its leases

	background context.Context
	stop       context.CancelFunc
	wg         sync.WaitGroup

	mu     sync.Mutex
	vaults map[string]*vault // by organization
}

var _ Source = (*Registry)(nil)

// vault is one organization's part of a Registry.
type vault struct {
	*Registry
	org      string
	document *catalog.Document[record]

	mu        sync.Mutex
	viewed    *record
	view      []*Connection
	refreshes map[string]*refreshState // by connection id
	signIns   []*pending               // oldest first
}

// New reads nothing yet. Until an organization's record has been read, it has no connectors.
func New(opts Options) *Registry {
	r := &Registry{
		catalog: opts.Catalog, reach: opts.Reach, isOwn: opts.IsOwn, ownStore: opts.Store, http: newHTTPClient(opts.Reach, opts.Roots),
		log: cmp.Or(opts.Log, slog.New(slog.DiscardHandler)), holder: rand.Text(), vaults: map[string]*vault{},
	}
	r.background, r.stop = context.WithCancel(context.Background())
	return r
}

// Close lets refreshes that are under way end, since a provider's answer may be the only copy of a token.
func (r *Registry) Close() error {
	r.mu.Lock()
	r.stop()
	r.mu.Unlock()
	r.wg.Wait()
	return nil
}

// spawn reports false once the registry is closed.
func (r *Registry) spawn(work func()) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.background.Err() != nil {
		return false
	}
	r.wg.Go(work)
	return true
}

func (r *Registry) vault(org string) *vault {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.vaults[org] == nil {
		document := catalog.NewDocument[record](r.catalog, org+"/connectors")
		document.Consequence = "the connectors cannot be read, so no sprite can use one"
		r.vaults[org] = &vault{Registry: r, org: org, document: document, refreshes: map[string]*refreshState{}}
	}
	return r.vaults[org]
}

// Connections implements Source. It returns the same slice until they change.
func (r *Registry) Connections(org string) ([]*Connection, <-chan struct{}) {
	v := r.vault(org)
	v.mu.Lock()
	defer v.mu.Unlock()
	rec, changed := v.document.Cached()
	if rec != v.viewed {
		v.viewed, v.view = rec, rec.connections()
	}
	return v.view, changed
}

// Hold keeps what Source gives up to date with other hosts' changes, until release. It may wait briefly.
func (r *Registry) Hold(org string) (release func()) { return r.vault(org).document.Hold() }

// Await waits briefly for an organization's record, if this host has never read it.
func (r *Registry) Await(org string) { r.vault(org).document.Known() }

// List reads the connections from the store, oldest first.
func (r *Registry) List(ctx context.Context, org string) ([]*Connection, error) {
	rec, err := r.vault(org).document.Load(ctx)
	if err != nil {
		return nil, err
	}
	return rec.connections(), nil
}

// Get reads the connection that has an id or a name.
func (r *Registry) Get(ctx context.Context, org, ref string) (*Connection, error) {
	rec, err := r.vault(org).document.Load(ctx)
	if err != nil {
		return nil, err
	}
	return rec.connection(ref)
}
