package auth

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/hob/hob/internal/catalog"
)

// Grant stands for a token in something that must end with it, such as a sign-in. It proves nothing by itself, so
// whoever hands one out must seal it.
type Grant struct {
	Org     string `json:"o"`
	TokenID string `json:"t"`
	Admin   []byte `json:"a,omitempty"` // tells the operator's token from its successors, which have the same id
	Host    string `json:"h,omitempty"` // if set, the one host whose operator's token counts

	Subject string `json:"s,omitempty"` // of a CI job, whose TokenID is its rule's
	Until   int64  `json:"u,omitempty"` // when that job's token expires, in Unix seconds
}

const adminMarkSize = 12

func (g Grant) isOfJob() bool { return strings.HasPrefix(g.TokenID, ruleIDPrefix) }

// Grant returns the grant of a principal that has just been authenticated.
func (t *Tokens) Grant(p Principal) Grant {
	grant := Grant{Org: p.Org, TokenID: p.TokenID, Subject: p.Job.Subject, Until: p.Job.Until}
	hash := t.AdminHash()
	if p.Node != "" {
		hash = t.otherAdminHashes()[p.Node]
	}
	if len(hash) >= adminMarkSize && p.TokenID == AdminTokenID {
		grant.Admin = hash[:adminMarkSize]
	}
	return grant
}

// LastingGrant is a Grant that outlives this host. Each host can have an operator's token of its own, so only that host,
// and its fleet while it runs, can tell that the token has been replaced.
func (t *Tokens) LastingGrant(p Principal) Grant {
	grant := t.Grant(p)
	if grant.Admin != nil {
		grant.Host = cmp.Or(p.Node, t.catalog.HostID())
	}
	return grant
}

// Honour says whose a grant is, for as long as its token works.
func (t *Tokens) Honour(ctx context.Context, grant Grant) (Principal, error) {
	if grant.TokenID == AdminTokenID {
		if operator, found := t.findAdmin(grant.Admin); found {
			return operator, nil
		} else if grant.Host != "" && grant.Host != t.catalog.HostID() && t.otherAdminHashes()[grant.Host] == nil {
			return AdminOf(catalog.DefaultOrg), nil
		}
	} else if grant.isOfJob() {
		return t.honourJob(ctx, grant)
	} else if token := t.find(ctx, catalog.TokenRef{Org: grant.Org, ID: grant.TokenID}); token.Hash != nil && !expired(token.ExpiresAt) {
		return t.principalOf(ctx, token)
	}
	return Principal{}, fmt.Errorf("%w: its token has expired or been revoked", ErrUnauthenticated)
}

// IsToken reports whether text is the operator's token, or has the shape of one that hob makes or of a CI job's for hob, in either
// spelling. It never asks the store.
func (t *Tokens) IsToken(text string) bool { return t.isToken(text) || t.isToken(FromE2BKey(text)) }

func (t *Tokens) isToken(text string) bool {
	hash := hashOf(text)
	_, isAdmin := t.findAdmin(hash[:])
	return isAdmin || mintedPattern.MatchString(text) || adminPattern.MatchString(text) ||
		strings.HasPrefix(text, kindAccess) || IsSession(text) || isOfJob(text)
}
