// Package vault keeps the named secrets that a sandbox's rules put into its requests. Each prefix of a token has names of its own.
package vault

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/hob/hob/internal/auth"
	"github.com/hob/hob/internal/catalog"
	"github.com/hob/hob/internal/connector"
)

// The kinds of error that a caller can mend.
var (
	ErrNotFound = errors.New("there is no such secret")
	ErrInvalid  = errors.New("the secret is not valid")
	ErrConflict = errors.New("the secret cannot be stored")
)

const (
	idPrefix = "sec_"
	// RandomPrefix starts each reference that is not a name.
	RandomPrefix = "v2."
)

// Secret is all that may be told of one.
type Secret struct {
	ID    string `json:"id"`
	Owner string `json:"owner,omitempty"` // the prefix of the token that made it
	Name  string `json:"name"`
	// Reference is the only text by which an injection can name it: its name, or a random one.
	Reference string            `json:"reference"`
	Version   int               `json:"version"`
	Metadata  map[string]string `json:"metadata,omitempty"`
	CreatedAt time.Time         `json:"created_at"`
	UpdatedAt time.Time         `json:"updated_at"`
}

// NameFor is its name, after @PREFIX/ if it is not the caller's own.
func (s Secret) NameFor(by auth.Principal) string {
	if s.Owner == by.Scope() {
		return s.Name
	}
	return "@" + s.Owner + "/" + s.Name
}

func (s Secret) isVisibleTo(by auth.Principal) bool { return !by.IsConfined() || s.Owner == by.Scope() }

type entry struct {
	Secret
	Value string `json:"value"`
}

type document struct {
	Secrets []entry `json:"secrets"`
}

func (d *document) find(by auth.Principal, idOrName string) (int, error) {
	at := slices.IndexFunc(d.Secrets, func(e entry) bool {
		return e.isVisibleTo(by) && (e.ID == idOrName || e.NameFor(by) == strings.ToLower(idOrName))
	})
	if at < 0 {
		return 0, fmt.Errorf("%w: %.200q", ErrNotFound, idOrName)
	}
	return at, nil
}

// Vault is safe for concurrent use.
type Vault struct {
	documents *catalog.OrgDocuments[document]
}

// Open reads the default organization's secrets.
func Open(ctx context.Context, c *catalog.Catalog) (*Vault, error) {
	documents, err := catalog.NewOrgDocuments[document](ctx, c, "secrets", "cannot read the secrets, so the requests that need one are refused")
	return &Vault{documents}, err
}

// Draft is a secret to create.
type Draft struct {
	Name, Value string
	Metadata    map[string]string
	Random      bool // its reference is random
}

// Create stores a secret under the caller's prefix.
func (v *Vault) Create(ctx context.Context, by auth.Principal, draft Draft) (Secret, error) {
	if err := checkName(draft.Name); err != nil {
		return Secret{}, err
	} else if err := checkContent(draft.Value, draft.Metadata); err != nil {
		return Secret{}, err
	}
	name, now := strings.ToLower(draft.Name), time.Now().UTC()
	made := Secret{
		ID: idPrefix + strings.ToLower(rand.Text()), Owner: by.Scope(), Name: name, Reference: name, Version: 1, Metadata: draft.Metadata, CreatedAt: now, UpdatedAt: now,
	}
	if draft.Random {
		made.Reference = RandomPrefix + strings.ToLower(rand.Text())
	}
	_, err := v.documents.Of(by.Org).Update(ctx, func(d *document) error {
		if at, err := d.find(by, name); err != nil {
			d.Secrets = append(d.Secrets, entry{made, draft.Value})
		} else if d.Secrets[at].ID != made.ID {
			return fmt.Errorf("%w: one is named %q already; update that, or choose another name", ErrConflict, name)
		}
		return d.checkRoom(made.Owner)
	})
	return made, err
}

// Update replaces a secret's value, and its metadata unless that is nil. No earlier value is kept.
func (v *Vault) Update(ctx context.Context, by auth.Principal, idOrName, value string, metadata map[string]string) (updated Secret, err error) {
	if err := checkContent(value, metadata); err != nil {
		return Secret{}, err
	}
	now := time.Now().UTC()
	_, err = v.documents.Of(by.Org).Update(ctx, func(d *document) error {
		at, err := d.find(by, idOrName)
		if err != nil {
			return err
		}
		e := &d.Secrets[at]
		if !e.UpdatedAt.Equal(now) { // or this is a second try of a write that did land
			e.Version++
		}
		if e.Value, e.UpdatedAt = value, now; metadata != nil {
			e.Metadata = metadata
		}
		updated = e.Secret
		return d.checkRoom(e.Owner)
	})
	return updated, err
}

// Delete removes a secret.
func (v *Vault) Delete(ctx context.Context, by auth.Principal, idOrName string) error {
	var found bool
	_, err := v.documents.Of(by.Org).Update(ctx, func(d *document) error {
		at, err := d.find(by, idOrName)
		if err == nil {
			d.Secrets, found = slices.Delete(d.Secrets, at, at+1), true
		} else if !found {
			return err
		}
		return nil
	})
	return err
}

// Get returns one of the secrets that List does.
func (v *Vault) Get(ctx context.Context, by auth.Principal, idOrName string) (Secret, error) {
	d, err := v.documents.Of(by.Org).Load(ctx)
	if err != nil {
		return Secret{}, err
	}
	at, err := d.find(by, idOrName)
	if err != nil {
		return Secret{}, err
	}
	return d.Secrets[at].Secret, nil
}

// List returns the secrets of the caller's prefix, or all if it has none.
func (v *Vault) List(ctx context.Context, by auth.Principal) (visible []Secret, err error) {
	d, err := v.documents.Of(by.Org).Load(ctx)
	if err != nil {
		return nil, err
	}
	for _, e := range d.Secrets {
		if e.isVisibleTo(by) {
			visible = append(visible, e.Secret)
		}
	}
	return visible, nil
}

// Reveal returns the value of one of an owner's secrets. Its errors do not repeat the reference, and may be shown to a guest.
func (v *Vault) Reveal(org, owner, reference string) (connector.Secret, error) {
	stored := v.documents.Of(org)
	defer stored.Hold()()
	d, _ := stored.Cached()
	if stored.IsStandIn(d) {
		return connector.Secret{}, errors.New("the server cannot read its secrets; its log has the remedy")
	}
	at := slices.IndexFunc(d.Secrets, func(e entry) bool { return e.Owner == owner && e.Reference == reference })
	if at < 0 {
		return connector.Secret{}, fmt.Errorf("%w; create it with a key that has the prefix of the one that set the rule", ErrNotFound)
	}
	return connector.NewSecret(d.Secrets[at].Value), nil
}
