package catalog

import (
	"context"
	"errors"
	"fmt"
)

// MaxNameInOrg bounds a sprite's name outside the default organization, so that PORT--NAME-ID fits in a DNS label.
const MaxNameInOrg = 55 - len("-") - OrgIDLength

// OrgID returns an organization's id, or nothing if there is none to be had.
func (c *Catalog) OrgID(name string) string {
	org, _ := c.Org(c.background, name)
	return org.ID
}

// KnownOrgWithID is OrgWithID from this host's copy alone.
func (c *Catalog) KnownOrgWithID(id string) (Org, bool) {
	org, found := c.orgs.indexOf(c.orgs.document.Known()).byID[id]
	return org, found
}

// KnownOrg is Org from this host's copy alone. It never waits.
func (c *Catalog) KnownOrg(name string) (Org, bool) {
	if name == DefaultOrg {
		return defaultOrg, true
	}
	register, _ := c.orgs.document.Cached()
	return register.find(name)
}

// CheckHostable refuses a new sprite's name that would give it no host, or the host of another organization's sprite.
func (c *Catalog) CheckHostable(ctx context.Context, org, name string) error {
	if org != DefaultOrg {
		if len(name) > MaxNameInOrg {
			return fmt.Errorf("%w sprite name %.80q: outside the default organization a name has at most %d characters, since its URL adds the organization's id",
				ErrInvalid, name, MaxNameInOrg)
		}
		return nil
	}
	_, id, ok := CutOrgID(name)
	if !ok {
		return nil
	}
	switch _, err := c.OrgWithID(ctx, id); {
	case errors.Is(err, ErrNotFound):
		return nil
	case err != nil:
		return err
	}
	return fmt.Errorf("%w sprite name %.80q: it ends in the id of an organization, whose sprites have such URLs; choose another ending", ErrInvalid, name)
}
