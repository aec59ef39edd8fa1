package sshkey

import (
	"context"
	"errors"
	"slices"
)

// RemoveOfMember ends the registrations that were made with a member's tokens, and returns their ids.
func (r *Registry) RemoveOfMember(ctx context.Context, org, member string) (ids []string, err error) {
	_, err = r.documents.Of(org).Update(ctx, func(rec *record) error {
		before := len(rec.Keys)
		rec.Keys = slices.DeleteFunc(rec.Keys, func(key Key) bool {
			if key.Member == member && !slices.Contains(ids, key.ID) { // an earlier attempt may have counted it
				ids = append(ids, key.ID)
			}
			return key.Member == member
		})
		if len(rec.Keys) == before {
			return errUnchanged
		}
		return nil
	})
	if errors.Is(err, errUnchanged) {
		err = nil
	}
	return ids, err
}

// HasOrg reports whether there is such an organization. Ask before any other method is given a stranger's word for one,
// since each keeps a document for it.
func (r *Registry) HasOrg(ctx context.Context, name string) bool {
	_, err := r.catalog.Org(ctx, name)
	return err == nil
}
