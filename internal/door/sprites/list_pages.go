package sprites

import (
	"slices"
	"strings"

	"github.com/hob/hob/internal/sprite"
)

func (d *door) storedPage(r *request, prefix, after string, limit int) (sprite.Page, error) {
	page, err := d.Sprites.ListWithin(r.Context(), r.caller.Org, prefix, after, limit)
	if err != nil {
		return page, err
	}
	return d.Fleet.Complete(r.Context(), r.caller.Org, page), nil
}

// awakePage has only the sprites that are running or warm, on any node, however many are cold.
func (d *door) awakePage(r *request, prefix, after string, limit int) (sprite.Page, error) {
	page, err := d.Sprites.List(r.Context(), r.caller.Org, "", "", 1) // for the counts
	if err != nil {
		return page, err
	}
	awake := slices.DeleteFunc(append(d.Sprites.Awake(), d.Fleet.AwakeElsewhere(r.Context(), r.caller.Org, &page)...), func(info sprite.Info) bool {
		return info.Org != r.caller.Org || !strings.HasPrefix(info.Name, prefix) || info.Name <= after || !r.caller.Reaches(sprite.SubjectOf(info.Settings))
	})
	slices.SortFunc(awake, func(a, b sprite.Info) int { return strings.Compare(a.Name, b.Name) })
	awake = slices.CompactFunc(awake, func(a, b sprite.Info) bool { return a.Name == b.Name }) // one may be moving
	page.Sprites, page.More = awake[:min(limit, len(awake))], len(awake) > limit
	return page, nil
}
