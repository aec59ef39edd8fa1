// Package connector keeps an organization's credentials for other services, and obtains and refreshes them.
package connector

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/hob/hob/internal/policy"
)

// Connection is one credential, without its secret. It is never modified.
type Connection struct {
	ID       string        `json:"id"`
	Provider string        `json:"provider"`
	Name     string        `json:"name"`  // unique in its organization
	Hosts    []Host        `json:"hosts"` // the gateway leads to the first
	Access   policy.Access `json:"access"`
	// Placeholder stands for the secret in a guest, as the value of each of Variables.
	Placeholder string   `json:"placeholder"`
	Variables   []string `json:"variables,omitempty"`
	Bucket      *Bucket  `json:"bucket,omitempty"` // of the provider S3

	Kind        string    `json:"kind"` // KindKey or KindOAuth
	Description string    `json:"description,omitempty"`
	Account     Account   `json:"account,omitzero"`
	Scopes      []string  `json:"scopes,omitempty"`
	CreatedBy   string    `json:"created_by,omitempty"` // a token's id
	Owner       string    `json:"owner,omitempty"`      // the id of the member with whom it ends
	CreatedAt   time.Time `json:"created_at"`
	UpdatedAt   time.Time `json:"updated_at"`
	ExpiresAt   time.Time `json:"expires_at,omitzero"` // of the present secret
	// Dead is why the provider will not renew the secret. Problem puts it in words for people.
	Dead   string `json:"dead,omitempty"`
	Renews bool   `json:"renews,omitempty"`
}

// How a secret was obtained.
const (
	KindKey   = "api_key"
	KindOAuth = "oauth"
)

// Account is whom a secret acts for, as far as the provider has said.
type Account struct {
	ID   string `json:"id,omitempty"`
	Name string `json:"name,omitempty"`
}

// About describes the connection's provider. One that only a later hob knows has just its name.
func (c *Connection) About() *Provider {
	if p, err := FindProvider(c.Provider); err == nil {
		return p
	}
	return &Provider{ID: c.Provider, DisplayName: c.Provider, example: "/"}
}

// Problem is empty, or says why the connection needs a person, and what to do.
func (c *Connection) Problem() string {
	why := c.Dead
	if why == "" && !c.Renews && c.expired() {
		why = "its token has expired, and the provider gave no way to renew it"
	} else if why == "" {
		return ""
	}
	return fmt.Sprintf("%s; sign in again with `hob connector update %s --oauth`", why, c.ID)
}

func (c *Connection) expired() bool { return !c.ExpiresAt.IsZero() && !time.Now().Before(c.ExpiresAt) }

// GatewayURL is where a sprite reaches the first of Hosts, with no final slash.
func (c *Connection) GatewayURL() string {
	return "http://" + policy.GatewayName + "/v1/gateway/" + c.Provider + "/" + c.ID
}

// Rate is the requests a minute that each sprite may make.
func (c *Connection) Rate() int {
	if c.Bucket != nil && c.Access.RequestsPerMinute == 0 {
		return bucketRate
	}
	return c.Access.Rate()
}

// S3Endpoint is where a sprite's tools find each connection of the provider S3, as a bucket with its name or id.
const S3Endpoint = "http://" + policy.GatewayName + "/v1/gateway/" + S3

// UsageSnippet is a command that uses the connection from inside a sprite.
func (c *Connection) UsageSnippet() string {
	switch {
	case c.Bucket != nil:
		return fmt.Sprintf("aws --endpoint-url %s s3 ls 's3://%s/%s'", S3Endpoint, c.ID, strings.ReplaceAll(c.Bucket.Prefix, "'", `'\''`))
	case c.Provider == MCP:
		return "claude mcp add --transport http " + c.ID + " " + c.GatewayURL()
	case c.Hosts[0].In == InPlaceholder:
		return fmt.Sprintf(`curl -H "Authorization: Bearer $%s" %s/`, c.Variables[0], c.Hosts[0].URL())
	}
	return "curl " + c.GatewayURL() + c.About().example
}

// Host is one place where a connection's secret may go.
type Host struct {
	Name     string `json:"name"` // exact: lower case, without a final dot
	Port     uint16 `json:"port"`
	Plain    bool   `json:"plain,omitempty"`     // HTTP without TLS, which only an operator's route may carry
	BasePath string `json:"base_path,omitempty"` // the secret goes only below it; no final slash
	Tail     string `json:"tail,omitempty"`      // the rest of an MCP server's one URL: a final slash, and a query
	Placement
}

// URL has no final slash, unless its Tail does.
func (h Host) URL() string {
	scheme, usualPort := "https", ":443"
	if h.Plain {
		scheme, usualPort = "http", ":80"
	}
	return scheme + "://" + strings.TrimSuffix(net.JoinHostPort(h.Name, strconv.Itoa(int(h.Port))), usualPort) + h.BasePath + h.Tail
}

// Placement is where in a request the secret goes.
type Placement struct {
	In     string `json:"in"`
	Key    string `json:"key,omitempty"`    // the header's or parameter's name, or with InBasic the user's
	Prefix string `json:"prefix,omitempty"` // before the secret, such as "Bearer "
	// Replaces names the other headers, and ReplacesQuery the parameters, in which callers put a key of their own.
	Replaces      []string `json:"replaces,omitempty"`
	ReplacesQuery []string `json:"replaces_query,omitempty"`
	// Headers are set beside the secret.
	Headers map[string]string `json:"headers,omitempty"`
}

// The places for a secret.
const (
	InHeader      = "header"
	InBasic       = "basic" // the password of HTTP Basic
	InQuery       = "query"
	InPath        = "path"        // Prefix and the secret are the segment after BasePath
	InPlaceholder = "placeholder" // only where a header has the placeholder
	InSignature   = "signature"   // nowhere: it signs the request, with AWS Signature Version 4
)

// Secret is a credential. Only Reveal shows it.
type Secret struct{ reveal func() string }

// NewSecret hides a credential.
func NewSecret(text string) Secret { return Secret{func() string { return text }} }

// Reveal returns the credential itself.
func (s Secret) Reveal() string {
	if s.reveal == nil {
		return ""
	}
	return s.reveal()
}

func (Secret) String() string { return "[secret]" }

// LogValue keeps it out of logs.
func (s Secret) LogValue() slog.Value { return slog.StringValue(s.String()) }

// Source is the connectors as a broker needs them.
type Source interface {
	// Connections never waits. It returns them oldest first, with a channel that is closed when they change.
	Connections(org string) ([]*Connection, <-chan struct{})
	// Secret returns the credential, refreshed if it is due. An error's text may be shown to a guest.
	Secret(ctx context.Context, org, id string) (Secret, error)
	// Rejected says that the provider answered 401 to a secret, which the next call of Secret may then refresh.
	Rejected(org, id string, secret Secret)
}
