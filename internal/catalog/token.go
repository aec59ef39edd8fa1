package catalog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/hob/hob/internal/policy"
	"github.com/hob/hob/internal/store"
)

// TokenRef names a token.
type TokenRef struct {
	Org string `json:"org"`
	ID  string `json:"id"`
}

func (r TokenRef) check() error {
	return cmp.Or(checkName("organization", r.Org), checkID("token id", r.ID))
}

// Token is what the store keeps of an API token. It never changes until it is revoked.
type Token struct {
	TokenRef
	OrgID  string `json:"org_id,omitempty"` // empty in the default organization
	Member string `json:"member,omitempty"` // the id of the member whose role it has
	Name   string `json:"name"`
	Hash   []byte `json:"hash"`
	policy.Limits
	CreatedAt time.Time `json:"created_at"`
	ExpiresAt time.Time `json:"expires_at,omitzero"`
}

// PutToken stores a new token.
func (c *Catalog) PutToken(ctx context.Context, token Token) error {
	if err := cmp.Or(token.check(), checkText("token", token.Name, token.Prefix, token.Label)); err != nil {
		return err
	}
	_, err := c.write(ctx, tokenKey(token.Org, token.ID), token, replacing(""))
	return err
}

// Token returns a token that has not been revoked.
func (c *Catalog) Token(ctx context.Context, ref TokenRef) (Token, error) {
	if ref.check() != nil {
		return Token{}, notFound("token", ref.ID)
	}
	var token Token
	_, err := c.read(ctx, tokenKey(ref.Org, ref.ID), &token)
	if errors.Is(err, store.ErrNotFound) || err == nil && token.ID == "" {
		err = notFound("token", ref.ID)
	}
	if err != nil {
		return Token{}, err
	}
	return token, nil
}

// Tokens names an organization's tokens that have not been revoked, or with none every organization's, from one listing.
func (c *Catalog) Tokens(ctx context.Context, org string) ([]TokenRef, error) {
	prefix := tokensPrefix
	if org != "" {
		prefix = tokenKey(org, "")
	}
	var refs []TokenRef
	for entry, err := range c.store.List(ctx, prefix, "") {
		if err != nil {
			return nil, fmt.Errorf("list tokens: %w", err)
		}
		org, id, _ := strings.Cut(strings.TrimPrefix(entry.Key, tokensPrefix), "/")
		if ref := (TokenRef{org, id}); entry.Size != vacantSize && ref.check() == nil {
			refs = append(refs, ref)
		}
	}
	return refs, nil
}

// RevokeToken ends a token, damaged or not. It leaves an empty record, because after a delete
// a late copy of the put that made the token would bring it back.
func (c *Catalog) RevokeToken(ctx context.Context, ref TokenRef) error {
	if _, err := c.Token(ctx, ref); err != nil && !unreadable(err) {
		return err
	}
	_, err := c.write(ctx, tokenKey(ref.Org, ref.ID), vacant{}, store.Condition{})
	return err
}
