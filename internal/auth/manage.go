package auth

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/hob/hob/internal/catalog"
)

const (
	// MaxTokens is how many tokens an organization may have. Expired ones make way for new.
	MaxTokens = 1000
	// MaxTokensOfMember is how many working tokens a member who is not an admin may have, and still mint another.
	MaxTokensOfMember = 100
	// MaxNameLength bounds a token's name, in bytes.
	MaxNameLength = 128
)

var prefixPattern = regexp.MustCompile(`^([a-z0-9][a-z0-9-]{0,54})?$`)

// Request describes a token to mint.
type Request struct {
	Name      string    // what it is for; need not be unique
	Prefix    string    // of the sprite names that it may use; empty for all
	ExpiresAt time.Time // zero for never
	Member    string    // the id or email of the member whose it is; empty for the minter's own, if any
}

func (r Request) check() error {
	switch {
	case strings.TrimSpace(r.Name) == "" || len(r.Name) > MaxNameLength || !printable(r.Name):
		return fmt.Errorf("%w: give the token a name of 1 to %d bytes of printable text", ErrInvalid, MaxNameLength)
	case !prefixPattern.MatchString(r.Prefix):
		return fmt.Errorf("%w: no sprite name starts with %.80q; a prefix is up to 55 of a-z, 0-9 and '-', "+
			"with no wildcard and no '-' in front", ErrInvalid, r.Prefix)
	case expired(r.ExpiresAt):
		return fmt.Errorf("%w: the expiry time %s has passed", ErrInvalid, r.ExpiresAt.UTC().Format(time.RFC3339))
	case r.ExpiresAt.UTC().Year() > 9999:
		return fmt.Errorf("%w: the expiry time is after the year 9999; leave it out for a token that never expires", ErrInvalid)
	}
	return nil
}

// Info is all that can be shown of a token after it is minted.
type Info struct {
	ID        string
	Name      string
	Prefix    string
	Member    string // an id
	CreatedAt time.Time
	ExpiresAt time.Time // zero for never
	Problem   string    // set if its record cannot be read; only ID is then filled, and it can be revoked
	SignIn    *SignIn   // set if it is no API token, but an MCP client's sign-in
}

func (e entry) info() Info {
	return Info{ID: e.ID, Name: e.Name, Prefix: e.Prefix, Member: e.Member, CreatedAt: e.CreatedAt, ExpiresAt: e.ExpiresAt, Problem: e.problem}
}

func mayManage(by Principal) error {
	if !by.Admin && !by.ManagesOwn || by.Prefix != "" {
		return fmt.Errorf("%w: a token with a prefix or an expiry cannot manage tokens; use one with neither", ErrForbidden)
	}
	return nil
}

// Mint makes a token in by's organization. The secret is the whole token, and cannot be shown again.
func (t *Tokens) Mint(ctx context.Context, by Principal, req Request) (secret string, info Info, err error) {
	if err := cmp.Or(mayManage(by), req.check()); err != nil {
		return "", Info{}, err
	}
	member, err := t.holderOf(ctx, by, req.Member)
	if err != nil {
		return "", Info{}, err
	}
	org, err := t.catalog.Org(ctx, by.Org)
	if err != nil {
		return "", Info{}, err
	} else if org.Deleting {
		return "", Info{}, fmt.Errorf("%w: the organization is being deleted", ErrInvalid)
	}
	if err := t.makeRoom(ctx, by); err != nil {
		return "", Info{}, err
	}
	ref := catalog.TokenRef{Org: by.Org, ID: newTokenID()}
	secret = newToken(ref, org.ID)
	hash := hashOf(secret)
	minted := entry{Token: catalog.Token{
		TokenRef: ref, Name: req.Name, Hash: hash[:], Prefix: req.Prefix, Member: member,
		CreatedAt: time.Now().UTC().Truncate(time.Microsecond), ExpiresAt: req.ExpiresAt.UTC(),
	}}
	if org.ID != catalog.DefaultOrgID {
		minted.OrgID = org.ID
	}
	if err := t.catalog.PutToken(ctx, minted.Token); err != nil {
		return "", Info{}, fmt.Errorf("save token: %w", err)
	}
	t.cache.put(minted)
	return secret, minted.info(), nil
}

// makeRoom goes by the cache until that looks full, so mints that race can pass the limit by a few.
func (t *Tokens) makeRoom(ctx context.Context, by Principal) error {
	known := t.cached(by.Org)
	if !by.Admin {
		own := slices.DeleteFunc(slices.Clone(known), func(info Info) bool { return info.Member != by.Member || expired(info.ExpiresAt) })
		if len(own) >= MaxTokensOfMember {
			return fmt.Errorf("%w: you have reached a member's limit of %d tokens; revoke one first", ErrInvalid, MaxTokensOfMember)
		}
	}
	if len(known) < MaxTokens {
		return nil
	}
	all, err := t.listMinted(ctx, by.Org)
	if err != nil || len(all) < MaxTokens {
		return err
	}
	i := slices.IndexFunc(all, func(info Info) bool { return expired(info.ExpiresAt) })
	if i < 0 {
		return fmt.Errorf("%w: the organization has reached its limit of %d tokens; revoke one first", ErrInvalid, MaxTokens)
	}
	if err := t.Revoke(ctx, AdminOf(by.Org), all[i].ID); !errors.Is(err, ErrNotFound) {
		return err
	}
	return nil
}

// List returns the minted tokens of by's organization, oldest first, expired ones included, and then its sign-ins.
// A member who is not an admin gets only their own.
func (t *Tokens) List(ctx context.Context, by Principal) ([]Info, error) {
	if err := mayManage(by); err != nil {
		return nil, err
	}
	minted, err := t.listMinted(ctx, by.Org)
	if err != nil {
		return nil, err
	}
	signedIn, err := t.listSignIns(ctx, by.Org)
	return slices.DeleteFunc(append(minted, signedIn...), func(info Info) bool { return !by.manages(info.Member) }), err
}

func (t *Tokens) listMinted(ctx context.Context, org string) ([]Info, error) {
	if err := t.cache.load(ctx); err != nil {
		return nil, err
	}
	infos := t.cached(org)
	slices.SortFunc(infos, func(a, b Info) int { return cmp.Or(a.CreatedAt.Compare(b.CreatedAt), cmp.Compare(a.ID, b.ID)) })
	return infos, nil
}

func (t *Tokens) cached(org string) []Info {
	infos := []Info{}
	for ref, e := range t.cache.snapshot() {
		if ref.Org == org {
			infos = append(infos, e.info())
		}
	}
	return infos
}

// Revoke ends a token: at once on this host, and within ten seconds on the others.
// If the store fails, this host still refuses the token until it restarts.
func (t *Tokens) Revoke(ctx context.Context, by Principal, id string) error {
	if err := mayManage(by); err != nil {
		return err
	}
	if !by.Admin {
		own, err := t.List(ctx, by)
		if err != nil {
			return err
		} else if !slices.ContainsFunc(own, func(info Info) bool { return info.ID == id }) {
			return fmt.Errorf("%w of yours: %.80q; `hob token list` shows the ids", ErrNotFound, id)
		}
	}
	if id == AdminTokenID {
		return fmt.Errorf("%w: the admin token is not stored; to end it, restart the server with another HOB_ADMIN_TOKEN", ErrInvalid)
	}
	if strings.HasPrefix(id, signInIDPrefix) {
		return t.endSignIn(ctx, by.Org, id)
	}
	ref := catalog.TokenRef{Org: by.Org, ID: id}
	t.cache.deny(ref, false)
	switch err := t.catalog.RevokeToken(ctx, ref); {
	case errors.Is(err, catalog.ErrNotFound):
		return fmt.Errorf("%w: %.80q; `hob token list` shows the ids", ErrNotFound, id)
	case err != nil:
		return fmt.Errorf("revoke token %.80q: %w", id, err)
	}
	t.cache.deny(ref, true) // a refresh under way may yet put it in the cache
	t.cache.drop(ref)
	return nil
}
