package connector

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/hob/hob/internal/policy"
)

// Caller is who manages connectors.
type Caller struct{ Org, TokenID, Member string }

// Draft is a connection that has no secret yet.
type Draft struct {
	Provider    string
	Name        string // by default the provider's
	Description string
	URLs        []string // in place of the provider's hosts
	Variables   []string // in place of the provider's
	Method      Method   // for CustomAPI and MCP
	Bucket      *Bucket  // for S3
	KeyParts    KeyParts
	Access      policy.Access
}

// connection checks the draft.
func (r *Registry) connection(by Caller, d Draft) (c Connection, err error) {
	p, err := FindProvider(d.Provider)
	if err != nil {
		return c, err
	}
	c = Connection{
		ID: newID(), Provider: p.ID, Name: strings.TrimSpace(d.Name), Description: strings.TrimSpace(d.Description),
		Placeholder: newPlaceholder(p), Variables: p.Variables, CreatedBy: by.TokenID, Owner: by.Member,
	}
	if p.ID == NamedSecret {
		c.Variables = append([]string{c.Name}, d.Variables...)
	} else if d.Variables != nil {
		c.Variables = d.Variables
	}
	if p.ID == S3 {
		if c.Bucket, err = cmp.Or(d.Bucket, new(Bucket)).normal(); err != nil {
			return c, err
		}
		c.Name = cmp.Or(c.Name, c.Bucket.Name)
	} else if d.Bucket != nil {
		return c, invalid("only the provider %s has a bucket", S3)
	}
	if err := r.checkApartFromStore(c.Bucket); err != nil {
		return c, err
	}
	placement := p.usualPlacement()
	if p.ID == CustomAPI || p.ID == MCP {
		if placement, err = d.Method.placement(); err != nil {
			return c, err
		}
	} else if d.Method != (Method{}) {
		return c, invalid("%s has its own place for the key; to choose one, use the provider %s", p.ID, CustomAPI)
	}
	if c.Hosts, err = r.hostsFor(&c, d.URLs, placement); err != nil {
		return c, err
	}
	if c.Access, err = c.normalAccess(d.Access); err != nil {
		return c, err
	}
	if c.Name != "" {
		if err := checkName(c.Name); err != nil {
			return c, err
		}
	}
	if err := checkDescription(c.Description); err != nil {
		return c, err
	}
	return c, checkVariables(c.Variables)
}

// normalAccess refuses a rule that would never apply to the connection.
func (c *Connection) normalAccess(access policy.Access) (policy.Access, error) {
	access, err := access.Normal()
	switch {
	case err != nil:
		return access, invalid("%v", err)
	case c.Provider != MCP && access.JudgesTools():
		return access, invalid("only a connector of the provider %s has tools; use rules on endpoints", MCP)
	case c.Provider == MCP && len(access.AllowedEndpoints)+len(access.BlockedEndpoints)+len(access.AskEndpoints)+len(access.AllowedMethods)+len(access.BlockedMethods) > 0:
		return access, invalid("every call to an MCP server has the same method and path; use rules on tools (--allow-tool, --block-tool, --ask-tool)")
	}
	return access, nil
}

// credential is a secret with what is known of it.
type credential struct {
	secret    Secret
	kind      string
	account   Account
	scopes    []string
	expiresAt time.Time
	grant     renewal
}

func (e *entry) take(c credential) {
	e.Secret, e.Grant, e.Serial = kept{c.secret}, c.grant, e.Serial+1
	e.Kind, e.Account, e.Scopes = c.kind, c.account, c.scopes
	e.ExpiresAt, e.Renews, e.Dead = c.expiresAt, !c.grant.Token.IsZero(), ""
}

func newEntry(c Connection, with credential) entry {
	e := entry{Connection: c}
	e.take(with)
	e.CreatedAt = time.Now().UTC()
	e.UpdatedAt = e.CreatedAt
	return e
}

// keyFor checks a key that a person gave for a connection.
func (r *Registry) keyFor(ctx context.Context, c *Connection, pasted Secret, parts KeyParts) (credential, error) {
	p, first := c.About(), c.Hosts[0]
	if !p.TakesKey {
		return credential{}, invalid("%s takes no key; sign in with --oauth, or use the provider %s", p.ID, CustomAPI)
	}
	isCustom := p.ID == CustomAPI || p.ID == MCP
	mayBeWholeHeader := p.ID == NamedSecret || isCustom && first.In == InHeader && first.Prefix == ""
	secret, err := cleanSecret(pasted, mayBeWholeHeader)
	if err != nil {
		return credential{}, err
	}
	if p.ID != NamedSecret && p.ID != S3 && !isCustom && besideKey.MatchString(secret.Reveal()) {
		return credential{}, invalid("the secret has a space, a quote or other text that no %s key has, such as a name or a comment; give only the key", p.DisplayName)
	}
	if text := secret.Reveal(); len(text) >= minTellingSecret && strings.Contains(c.Name+" "+c.Description+" "+first.URL()+" "+first.Key+" "+first.Prefix, text) {
		return credential{}, invalid("the secret is also in the connector's name, description, URL or prefix, which sprites can read; take it out of there")
	}
	if p.ID == S3 {
		secret, err = joinS3Key(secret, parts)
	} else if parts.AccessKeyID.Reveal()+parts.SessionToken.Reveal() != "" {
		err = invalid("only the provider %s takes an access key id or a session token", S3)
	}
	if err != nil {
		return credential{}, err
	}
	key := credential{secret: secret, kind: KindKey}
	r.identify(ctx, c, &key)
	return key, nil
}

// minTellingSecret is the length from which a secret does not turn up in other text by chance.
const minTellingSecret = 16

// Add makes a connection from a key.
func (r *Registry) Add(ctx context.Context, by Caller, d Draft, key Secret) (*Connection, error) {
	c, err := r.connection(by, d)
	if err != nil {
		return nil, err
	}
	with, err := r.keyFor(ctx, &c, key, d.KeyParts)
	if err != nil {
		return nil, err
	}
	return r.vault(by.Org).editOne(ctx, c.ID, func(rec *record) error { return rec.add(newEntry(c, with)) })
}

// Change alters a connection. What is nil stays as it is.
type Change struct {
	Name, Description *string
	// Access is given the policy of the moment, and may run more than once.
	Access   func(policy.Access) (policy.Access, error)
	Secret   *Secret
	KeyParts KeyParts // with Secret
	URLs     []string // only with Secret, or whoever may manage connectors could have the secret sent to them
}

// Update changes the connection that has an id or a name. Its id and placeholder stay.
func (r *Registry) Update(ctx context.Context, org, ref string, change Change) (*Connection, error) {
	c, err := r.Get(ctx, org, ref)
	if err != nil {
		return nil, err
	}
	if len(change.URLs) > 0 {
		if change.Secret == nil {
			return nil, invalid("a secret stays with the hosts that it was given for; to change them, give the secret again")
		}
		if c.Hosts, err = r.hostsFor(c, change.URLs, c.Hosts[0].Placement); err != nil {
			return nil, err
		}
	}
	var key credential
	if change.Secret != nil {
		if key, err = r.keyFor(ctx, c, *change.Secret, change.KeyParts); err != nil {
			return nil, err
		}
	}
	return r.vault(org).editOne(ctx, c.ID, func(rec *record) error {
		e, err := rec.find(c.ID)
		if err != nil {
			return err
		}
		if change.Secret != nil {
			e.take(key)
			e.Hosts = c.Hosts // those that the caller saw, even if another has changed them since
		}
		return change.describe(rec, e)
	})
}

// describe makes the changes that involve no secret.
func (change Change) describe(rec *record, e *entry) (err error) {
	e.UpdatedAt = time.Now().UTC()
	if change.Name != nil && strings.TrimSpace(*change.Name) != e.Name {
		if e.Provider == NamedSecret {
			return invalid("a named secret's name is its variable, and cannot change; add it again under the new name")
		}
		name := strings.TrimSpace(*change.Name)
		if err := checkName(name); err != nil {
			return err
		}
		if err := rec.checkNameFree(name, e.ID); err != nil {
			return err
		}
		e.Name = name
	}
	if change.Description != nil {
		e.Description = strings.TrimSpace(*change.Description)
		if err := checkDescription(e.Description); err != nil {
			return err
		}
	}
	if change.Access != nil {
		if e.Access, err = change.Access(e.Access); err == nil {
			e.Access, err = e.normalAccess(e.Access)
		}
	}
	return err
}

// Remove forgets the connection that has an id or a name. The provider is not told.
func (r *Registry) Remove(ctx context.Context, org, ref string) error {
	c, err := r.Get(ctx, org, ref)
	if err != nil {
		return err
	}
	v := r.vault(org)
	_, err = v.edit(ctx, func(rec *record) error {
		rec.Entries = slices.DeleteFunc(rec.Entries, func(e *entry) bool { return e.ID == c.ID })
		return nil
	})
	if err == nil {
		v.mu.Lock()
		defer v.mu.Unlock()
		delete(v.refreshes, c.ID)
	}
	return err
}
