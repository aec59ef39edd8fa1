package catalog

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

const (
	// MaxOrgs is how many organizations a store may have besides the default one.
	MaxOrgs = 10_000
	// MaxOrgName bounds an organization's name, in bytes.
	MaxOrgName = 39

	// orgsDocument starts with a character that no organization's name has, since those are folders beside it.
	orgsDocument = "_organizations"
)

// ErrOrgTaken means that there is an organization of that name already.
var ErrOrgTaken = errors.New("an organization has that name")

// documentNames are the documents that lie where an organization of that name would have its folder.
var documentNames = []string{"ssh-host-key", "oidc-key", "guest-ca"}

// Org is an organization. The default one has no record, and the id DefaultOrgID.
type Org struct {
	Name      string    `json:"name"`
	ID        string    `json:"id"`
	CreatedAt time.Time `json:"created_at"`
	Deleting  bool      `json:"deleting,omitempty"` // none of its tokens works, and what it has is being removed
}

var defaultOrg = Org{Name: DefaultOrg, ID: DefaultOrgID}

// orgRegister is the one document that has every organization, so that a name which is made up costs no request of its own.
type orgRegister struct {
	Orgs    []Org    `json:"organizations,omitempty"` // by name
	Retired []string `json:"retired,omitempty"`       // the ids of deleted ones, oldest first
}

func (r *orgRegister) search(name string) (int, bool) {
	return slices.BinarySearchFunc(r.Orgs, name, func(org Org, name string) int { return strings.Compare(org.Name, name) })
}

func (r *orgRegister) find(name string) (Org, bool) {
	if i, found := r.search(name); found {
		return r.Orgs[i], true
	}
	return Org{}, false
}

// CheckOrgName says why a new organization cannot have a name, other than that it is taken.
func CheckOrgName(name string) error {
	if len(name) > MaxOrgName || !namePattern.MatchString(name) {
		return fmt.Errorf("%w organization name %.80q: use up to %d of a-z, 0-9 and '-', with no '-' at either end", ErrInvalid, name, MaxOrgName)
	} else if slices.Contains(documentNames, name) {
		return fmt.Errorf("%w organization name %q: hob keeps that one for itself; choose another", ErrInvalid, name)
	}
	return nil
}

// Orgs reads every organization from the store: the default one, and then the others by name.
func (c *Catalog) Orgs(ctx context.Context) ([]Org, error) {
	register, err := c.orgs.document.Load(ctx)
	if err != nil {
		return nil, fmt.Errorf("read the organizations: %w", err)
	}
	return append([]Org{defaultOrg}, register.Orgs...), nil
}

// CreateOrg makes an organization with a new id.
func (c *Catalog) CreateOrg(ctx context.Context, name string) (Org, error) {
	if err := CheckOrgName(name); err != nil {
		return Org{}, err
	}
	made := Org{Name: name, ID: newOrgID(), CreatedAt: now()}
	_, err := c.orgs.document.Update(ctx, func(r *orgRegister) error {
		i, found := r.search(name)
		switch {
		case found && r.Orgs[i].ID == made.ID: // an earlier attempt landed
			return nil
		case found && r.Orgs[i].Deleting:
			return fmt.Errorf("%w: %q is half deleted; `hob org delete %s` finishes that", ErrOrgTaken, name, name)
		case found || name == DefaultOrg:
			return fmt.Errorf("%w: %q; choose another", ErrOrgTaken, name)
		case len(r.Orgs) >= MaxOrgs:
			return fmt.Errorf("%w organization: the store has reached its limit of %d; delete one first", ErrInvalid, MaxOrgs)
		}
		for slices.Contains(r.Retired, made.ID) || slices.ContainsFunc(r.Orgs, func(org Org) bool { return org.ID == made.ID }) {
			made.ID = newOrgID()
		}
		r.Orgs = slices.Insert(r.Orgs, i, made)
		return nil
	})
	return made, err
}

// MarkOrg sets or clears Deleting.
func (c *Catalog) MarkOrg(ctx context.Context, org Org, deleting bool) error {
	_, err := c.orgs.document.Update(ctx, func(r *orgRegister) error {
		i, found := r.search(org.Name)
		if !found || r.Orgs[i].ID != org.ID {
			return notFound("organization", org.Name)
		}
		r.Orgs[i].Deleting = deleting
		return nil
	})
	return err
}
