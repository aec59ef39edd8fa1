// Package auth mints and checks API tokens, of which the store keeps only hashes, the sign-ins of MCP clients, and CI jobs' tokens.
package auth

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/hob/hob/internal/catalog"
	"github.com/hob/hob/internal/oidc"
	"github.com/hob/hob/internal/policy"
)

var (
	// ErrUnauthenticated means that a token is missing, unknown, revoked or expired.
	ErrUnauthenticated = errors.New("authentication failed")
	// ErrForbidden means that a valid token may not do what was asked.
	ErrForbidden = errors.New("forbidden")
	// ErrInvalid means that a request breaks a rule, which the error states.
	ErrInvalid = errors.New("invalid token request")
	// ErrNotFound means that the organization has no token with that id.
	ErrNotFound = errors.New("no such token")
)

// AdminTokenID is the TokenID of the operator's token.
const AdminTokenID = "admin"

// Principal is who a request is from. The zero value may do nothing.
type Principal struct {
	Org     string
	TokenID string
	policy.Limits
	Node  string // set if it is the operator token of another node of the fleet
	Admin bool   // it manages the organization: it has no limit, never expires, and is an admin's or has no member

	Member     string // the id of the member whose token it is; empty for none
	Role       string // that member's, now
	ManagesOwn bool   // it may manage its member's tokens: it has no limit and never expires

	CountedAs     string // whose sprites count towards MaxSprites, if not TokenID's
	MaxWithPrefix int    // caps all the sprites that have Prefix, whoever made them; 0 is no cap
	NamesWithin   string // if set, all that counts for grants of a name that it chooses; no label of its choosing then does

	Job Job // set if it is a CI job, or a sign-in that one approved
}

// Job is a CI job that a trust rule has admitted. Its Principal's TokenID is the rule's id.
type Job struct {
	Rule    string // the rule's name
	Subject string // the claim sub: printable, and cut short if it is long
	Until   int64  // when its token expires, in Unix seconds
}

// Tokens is one host's view of the tokens. It is safe for concurrent use.
type Tokens struct {
	catalog *catalog.Catalog
	cache   *cache
	signIns *catalog.OrgDocuments[signIns]
	rules   *catalog.OrgDocuments[trustRules]
	jobs    Jobs
	admin   atomic.Pointer[[sha256.Size]byte]

	spentCodes  spentCodes
	otherAdmins atomic.Pointer[func() map[string][]byte]
}

// Open loads the stored tokens, so that they go on working if the store does not.
func Open(ctx context.Context, c *catalog.Catalog) (*Tokens, error) {
	t := &Tokens{catalog: c, cache: newCache(c), spentCodes: spentCodes{since: time.Now(), byToken: map[string]map[string]time.Time{}}}
	c.OnTokenChange(t.cache.heed)
	if err := t.cache.load(ctx); err != nil {
		return nil, fmt.Errorf("load tokens: %w", err)
	}
	var err error
	if t.rules, err = catalog.NewOrgDocuments[trustRules](ctx, c, "trust-rules", "CI jobs are refused"); err != nil {
		return nil, err
	}
	t.signIns, err = catalog.NewOrgDocuments[signIns](ctx, c, "mcp-sign-ins", "MCP clients that signed in with a browser are refused")
	return t, err
}

// SetAdmin sets the operator's token, in place of any earlier one. It is never stored.
func (t *Tokens) SetAdmin(token string) error {
	if token == "" || len(token) > maxTokenLength || !printable(token) || strings.Contains(token, " ") {
		return fmt.Errorf("%w: the admin token must be 1 to %d bytes of printable text without spaces; "+
			"`openssl rand -hex 32` makes a good one", ErrInvalid, maxTokenLength)
	}
	hash := hashOf(token)
	t.admin.Store(&hash)
	return nil
}

// Authenticate says whose token bearer is. Every error wraps ErrUnauthenticated and is safe to show.
func (t *Tokens) Authenticate(ctx context.Context, bearer string) (Principal, error) {
	unknown := fmt.Errorf("%w: unknown token; it is mistyped, revoked or for another server", ErrUnauthenticated)
	if bearer == "" {
		return Principal{}, fmt.Errorf("%w: no token; send one as `Authorization: Bearer TOKEN`", ErrUnauthenticated)
	}
	if len(bearer) > oidc.MaxToken {
		return Principal{}, unknown
	}
	hash := hashOf(bearer)
	if operator, found := t.findAdmin(hash[:]); found {
		return operator, nil
	}
	if issuer, audiences, isJWT := claimsOfJob(bearer); isJWT {
		return t.authenticateJWT(ctx, bearer, issuer, audiences)
	}
	if job, ok := t.open(kindJob, bearer); ok {
		return t.honourJob(ctx, Grant{Org: job.Org, TokenID: job.ID, Subject: job.Subject, Until: job.Until})
	}
	if strings.HasPrefix(bearer, kindAccess) {
		return t.authenticateSignIn(ctx, bearer)
	} else if IsSession(bearer) {
		return t.honourSession(ctx, bearer)
	}
	ref, ok := parseToken(bearer)
	if !ok {
		return Principal{}, unknown
	}
	token := t.find(ctx, ref)
	if subtle.ConstantTimeCompare(token.Hash, hash[:]) != 1 {
		return Principal{}, unknown
	}
	if expired(token.ExpiresAt) && IsSSO(token.ID) {
		return Principal{}, fmt.Errorf("%w: the sign-in has expired; `hob login URL --sso` makes another", ErrUnauthenticated)
	} else if expired(token.ExpiresAt) {
		return Principal{}, fmt.Errorf("%w: the token expired at %s; ask for a new one",
			ErrUnauthenticated, token.ExpiresAt.Format(time.RFC3339))
	}
	return t.principalOf(ctx, token)
}

func expired(at time.Time) bool { return !at.IsZero() && !time.Now().Before(at) }
