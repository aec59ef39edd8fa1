package ingress

import (
	"context"
	"errors"

	"github.com/hob/hob/internal/catalog"
	"github.com/hob/hob/internal/sprite"
)

// findLabelled finds the sprite that a host's label names: NAME-ID in the organization with that id, or else the default
// organization's sprite of that whole name. No new sprite can have such a name once the id has been given out.
func (d *directory) findLabelled(ctx context.Context, label string) (sprite.Ref, sprite.Settings, error) {
	ref := sprite.Ref{Org: catalog.DefaultOrg, Name: label}
	name, id, mayHaveID := catalog.CutOrgID(label)
	var org catalog.Org
	var isKnown bool
	if mayHaveID {
		org, isKnown = d.catalog.KnownOrgWithID(id)
	}
	if !isKnown {
		settings, err := d.find(ctx, ref)
		if !mayHaveID || !errors.Is(err, sprite.ErrNotFound) {
			return ref, settings, err
		}
		if org, err = d.catalog.OrgWithID(ctx, id); errors.Is(err, catalog.ErrNotFound) { // another host may just have made it
			return ref, settings, sprite.ErrNotFound
		} else if err != nil {
			return ref, settings, fromStore(err)
		}
	}
	if org.Deleting || sprite.CheckName(name) != nil {
		return ref, sprite.Settings{}, sprite.ErrNotFound
	}
	ref = sprite.Ref{Org: org.Name, Name: name}
	settings, err := d.find(ctx, ref)
	return ref, settings, err
}
