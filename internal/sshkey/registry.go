// Package sshkey keeps the public keys that SSH clients are known by, and the host key that they know hob by.
package sshkey

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/hob/hob/internal/auth"
	"github.com/hob/hob/internal/catalog"
	"github.com/hob/hob/internal/policy"
	"github.com/hob/hob/internal/sprite"
)

var (
	// ErrInvalid means that a request breaks a rule, which the error states.
	ErrInvalid = errors.New("the key is refused")
	// ErrNotFound means that the caller can see no key with that id.
	ErrNotFound = errors.New("no such SSH key")
)

func invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrInvalid, fmt.Sprintf(format, args...))
}

// Key is one registration of a public key. A key that has several reaches what any of them does.
type Key struct {
	ID     string `json:"id"`
	Name   string `json:"name"`
	Public []byte `json:"public"` // in SSH's wire format
	Prefix string `json:"prefix,omitempty"`
	// Sprite limits it to that name, and SpriteID to the sprite that had the name then.
	Sprite    string     `json:"sprite,omitempty"`
	SpriteID  string     `json:"sprite_id,omitempty"`
	Token     auth.Grant `json:"token"`
	Member    string     `json:"member,omitempty"` // whose that token is
	CreatedAt time.Time  `json:"created_at"`
	ExpiresAt time.Time  `json:"expires_at,omitzero"`
}

type record struct {
	Keys []Key `json:"keys"` // oldest first
}

// Sprites is what a Registry needs of a sprite.Manager.
type Sprites interface {
	Get(context.Context, sprite.Ref) (sprite.Info, error)
}

// Registry is one host's view of the keys. It is safe for concurrent use.
type Registry struct {
	documents *catalog.OrgDocuments[record]
	catalog   *catalog.Catalog
	tokens    *auth.Tokens
	sprites   Sprites
}

// Open reads the keys, so that they go on working if the store does not.
func Open(ctx context.Context, records *catalog.Catalog, tokens *auth.Tokens, sprites Sprites) (*Registry, error) {
	documents, err := catalog.NewOrgDocuments[record](ctx, records, "ssh-keys", "the SSH keys cannot be read, so none is accepted")
	return &Registry{documents, records, tokens, sprites}, err
}

// Hold keeps this host's copy of the keys fresh until release.
func (r *Registry) Hold(org string) (release func()) { return r.documents.Of(org).Hold() }

// Changed is closed at the next change that this host learns of.
func (r *Registry) Changed(org string) <-chan struct{} {
	_, changed := r.documents.Of(org).Cached()
	return changed
}

// TokensChanged returns a channel that is closed when the token of some key may have ended.
func (r *Registry) TokensChanged() <-chan struct{} { return r.tokens.Changed().Done() }

// Admit says on whose token a key may use a sprite. With an empty id it judges by the name alone, and never looks at
// the sprite, so a refusal tells nothing of which exist.
func (r *Registry) Admit(ctx context.Context, public ssh.PublicKey, ref sprite.Ref, id string) (auth.Principal, bool) {
	current, _ := r.documents.Of(ref.Org).Cached()
	wire := public.Marshal()
	for _, key := range current.Keys {
		if bytes.Equal(key.Public, wire) && key.covers(ref.Name, id) {
			if owner, err := r.ownerOf(ctx, key); err == nil && r.reaches(ctx, owner, ref, id) {
				return owner, true
			}
		}
	}
	return auth.Principal{}, false
}

func (r *Registry) reaches(ctx context.Context, owner auth.Principal, ref sprite.Ref, id string) bool {
	if owner.May(policy.ToUse) != nil || owner.MayName(ref.Name) != nil {
		return false
	} else if id == "" || !owner.PicksSprites() {
		return true
	}
	info, err := r.sprites.Get(ctx, ref)
	return err == nil && info.ID == id && owner.Reaches(sprite.SubjectOf(info.Settings))
}

func (k Key) covers(name, id string) bool {
	return policy.Covers(k.Prefix, name) && (k.Sprite == "" || k.Sprite == name && (id == "" || id == k.SpriteID))
}

// ownerOf fails once a key has ended.
func (r *Registry) ownerOf(ctx context.Context, key Key) (auth.Principal, error) {
	if !key.ExpiresAt.IsZero() && !time.Now().Before(key.ExpiresAt) {
		return auth.Principal{}, errors.New("it has expired")
	}
	owner, err := r.tokens.Honour(ctx, key.Token)
	if err != nil {
		return owner, errors.New("its token has expired or been revoked")
	}
	return owner, nil
}
