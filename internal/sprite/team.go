package sprite

import (
	"cmp"
	"context"
	"errors"

	"github.com/hob/hob/internal/catalog"
)

type ownerKey struct{}

// ownedBy gives the sprites that are made with the returned context to that member, if any, and not to the caller.
func ownedBy(ctx context.Context, member string) context.Context {
	return context.WithValue(ctx, ownerKey{}, member)
}

// newOwner is the id of the member whose a new sprite is.
func newOwner(ctx context.Context) string {
	member, _ := ctx.Value(ownerKey{}).(string)
	return cmp.Or(member, callerOf(ctx).Member)
}

func (m *Manager) checkHostable(ctx context.Context, ref Ref) error {
	switch err := m.opts.Catalog.CheckHostable(ctx, ref.Org, ref.Name); {
	case errors.Is(err, catalog.ErrInvalid):
		return errorf(ErrInvalid, "%v", err)
	case err != nil:
		return errorf(ErrUnavailable, "%v", err)
	}
	return nil
}
