package connector

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/hob/hob/internal/catalog"
)

// SetOwner gives the connection that has an id or a name to a member, or to nobody.
func (r *Registry) SetOwner(ctx context.Context, org, ref, member string) (*Connection, error) {
	c, err := r.Get(ctx, org, ref)
	if err != nil {
		return nil, err
	}
	return r.vault(org).editOne(ctx, c.ID, func(rec *record) error {
		e, err := rec.find(c.ID)
		if err == nil {
			e.Owner, e.UpdatedAt = member, time.Now().UTC()
		}
		return err
	})
}

// RemoveOwnedBy forgets a member's connections, and returns their names. The providers are not told.
func (r *Registry) RemoveOwnedBy(ctx context.Context, org, member string) (names []string, err error) {
	_, err = r.vault(org).edit(ctx, func(rec *record) error {
		before := len(rec.Entries)
		rec.Entries = slices.DeleteFunc(rec.Entries, func(e *entry) bool {
			if e.Owner == member && !slices.Contains(names, e.Name) { // an earlier attempt may have counted it
				names = append(names, e.Name)
			}
			return e.Owner == member
		})
		if len(rec.Entries) == before {
			return errUnchanged
		}
		return nil
	})
	return names, err
}

// checkOwner keeps a secret back from the moment that its owner is marked for removal, though the sweep may never come.
func (v *vault) checkOwner(ctx context.Context, id string) error {
	e, err := v.cached(id)
	if err != nil || e.Owner == "" {
		return err
	}
	switch _, err := v.catalog.Member(ctx, v.org, e.Owner); {
	case errors.Is(err, catalog.ErrNotFound):
		return fail(ErrNotFound, "the connector has been removed, with the member who owned it")
	case err != nil:
		return errors.New("the server cannot tell whether the connector's owner is still a member; try again")
	}
	return nil
}
