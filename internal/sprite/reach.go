package sprite

import (
	"context"
	"errors"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/hob/hob/internal/auth"
	"github.com/hob/hob/internal/catalog"
)

type callerKey struct{}

// LimitedTo marks what is done with the returned context as a caller's act. The names and labels that a confined one
// chooses count for no grant, or it could help itself to any connector.
func LimitedTo(ctx context.Context, caller auth.Principal) context.Context {
	return context.WithValue(ctx, callerKey{}, caller)
}

// callerOf has no limits for the server's own work.
func callerOf(ctx context.Context) auth.Principal {
	caller, _ := ctx.Value(callerKey{}).(auth.Principal)
	return caller
}

// prefixOf starts the name of each volume and sprite that is the caller's by its name alone.
func prefixOf(ctx context.Context) string { return callerOf(ctx).Scope() }

// checkReach answers for a sprite that is not the caller's as for one that is not there. A door has judged the name, but
// the name may have passed to another sprite since.
func checkReach(ctx context.Context, s Settings) error {
	if limits := callerOf(ctx).Limits; limits.PicksSprites() && !limits.Reaches(SubjectOf(s)) {
		return errNoSprite(s.Name)
	}
	return nil
}

// CheckReach says why the sprite that has a name is not the caller's. It asks nothing of the store if names are all that
// the caller is limited by.
func (m *Manager) CheckReach(ctx context.Context, ref Ref) error {
	if !callerOf(ctx).PicksSprites() {
		return nil
	}
	info, err := m.Get(ctx, ref)
	if err != nil {
		return err
	}
	return checkReach(ctx, info.Settings)
}

// ListWithin is List without the sprites that are out of the caller's reach, of which not even the end of a page tells.
func (m *Manager) ListWithin(ctx context.Context, org, prefix, after string, limit int) (Page, error) {
	if !callerOf(ctx).PicksSprites() {
		return m.List(ctx, org, prefix, after, limit)
	}
	const batch = 256
	for found := []Info(nil); ; {
		page, err := m.List(ctx, org, prefix, after, batch)
		if err != nil {
			return Page{}, err
		} else if page.More {
			after = page.Sprites[len(page.Sprites)-1].Name
		}
		found = append(found, slices.DeleteFunc(page.Sprites, func(info Info) bool { return checkReach(ctx, info.Settings) != nil })...)
		if len(found) > limit || !page.More {
			page.Sprites, page.More = found[:min(limit, len(found))], len(found) > limit
			return page, nil
		}
	}
}

// deletedWithin keeps the deleted sprites that were within the caller's reach.
func (m *Manager) deletedWithin(ctx context.Context, all []Deleted) ([]Deleted, error) {
	if !callerOf(ctx).PicksSprites() {
		return all, nil
	}
	var reading errgroup.Group
	reading.SetLimit(16)
	for i := range all {
		reading.Go(func() error {
			settings, err := m.opts.Catalog.SettingsOf(ctx, all[i])
			if err != nil && !errors.Is(err, catalog.ErrDamaged) {
				return err
			} else if err != nil || checkReach(ctx, settings) != nil {
				all[i].ID = ""
			}
			return nil
		})
	}
	if err := reading.Wait(); err != nil {
		return nil, err
	}
	return slices.DeleteFunc(all, func(d Deleted) bool { return d.ID == "" }), nil
}
