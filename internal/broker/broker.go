// Package broker makes a sprite's requests with credentials that the sprite never sees. It answers the gateway, and
// stands in for the hosts of the connectors that the sprite was granted.
package broker

import (
	"crypto/x509"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/hob/hob/internal/approval"
	"github.com/hob/hob/internal/connector"
	"github.com/hob/hob/internal/egress"
	"github.com/hob/hob/internal/policy"
)

// Options are a broker's parts.
type Options struct {
	Connections connector.Source
	Asker       approval.Asker
	// Vault returns a secret that an injection names. An error's text may be shown to a guest.
	Vault func(org, owner, reference string) (connector.Secret, error)
	// Authority is nil if it could not be read. Only the gateway works then.
	Authority *Authority
	// List answers /v1/gateway/list.
	List func(policy.Subject, http.ResponseWriter, *http.Request)
	// Roots verify the providers. Nil means the system's.
	Roots *x509.CertPool
}

// Broker is an egress.Broker.
type Broker struct {
	opts    Options
	limits  limits
	rates   *rates
	secrets *knownSecrets

	mu       sync.Mutex
	machines map[egress.Caller]*machine
}

type limits struct {
	flows, requests int32         // at once, for each machine
	exchanges       int32         // the same, with those whose refusal or last bytes the guest has yet to read
	linger          time.Duration // for more of a body that has been answered
	head            time.Duration // for a handshake, a request's headers, and the start of a body that must be seen
	silence         time.Duration // within a request, both ways
	unanswered      time.Duration // before a request is logged without its status
}

// New returns a broker, which needs no closing.
func New(opts Options) *Broker {
	return &Broker{
		opts: opts, rates: newRates(), secrets: newKnownSecrets(maxRemembered), machines: map[egress.Caller]*machine{},
		limits: limits{
			flows: 256, requests: 256, exchanges: 1024,
			linger: 2 * time.Second, head: 30 * time.Second, silence: silenceLimit, unanswered: 5 * time.Second,
		},
	}
}

// Certificate is what guests must trust, as PEM. It is nil without an authority.
func (b *Broker) Certificate() []byte {
	if b.opts.Authority == nil {
		return nil
	}
	return b.opts.Authority.pem()
}

// Claims reports whether the sprite has a connector at a host and port, or with an empty host, at any on that port.
func (b *Broker) Claims(sprite policy.Subject, host string, port uint16) bool {
	connections, _ := b.opts.Connections.Connections(sprite.Org)
	return slices.ContainsFunc(connections, func(c *connector.Connection) bool {
		return slices.ContainsFunc(c.Hosts, func(h connector.Host) bool {
			return h.Port == port && (host == "" || h.Name == host) && (h.Plain || b.opts.Authority != nil)
		}) && c.Access.Admits(sprite).Allow
	})
}
