package sprite

import (
	"cmp"
	"context"
	"slices"
)

type trustKey struct{}

// TrustedWithin has the names and labels that are chosen with the returned context count as those of a token with that
// prefix, whatever it is LimitedTo. It has no bearing on what may be reached.
func TrustedWithin(ctx context.Context, prefix string) context.Context {
	return context.WithValue(ctx, trustKey{}, prefix)
}

func trustOf(ctx context.Context) string {
	prefix, _ := ctx.Value(trustKey{}).(string)
	caller := callerOf(ctx)
	return cmp.Or(prefix, caller.NamesWithin, caller.Prefix, caller.Scope())
}

// Vouch makes a sprite's name and labels count for grants. It has no effect in the update of a limited token.
func Vouch(s *Settings) { s.NamedWithin, s.UnvouchedLabels = "", nil }

// noteMaker is for the settings of a sprite that is about to be made, under name.
func noteMaker(ctx context.Context, s *Settings, name string) {
	if prefix := trustOf(ctx); prefix != "" {
		s.NamedWithin, s.UnvouchedLabels = prefix, s.Labels
	} else if name != s.Name {
		s.NamedWithin = ""
	}
	s.CountedFor, s.Owner = callerOf(ctx).Maker(), newOwner(ctx)
	keepOwnLabel(ctx, s)
}

// noteLabeller lets nobody vouch for a label in passing, as a script that reads the list and adds to it would.
func noteLabeller(ctx context.Context, before Settings, s *Settings) {
	limited := trustOf(ctx) != ""
	if limited {
		s.NamedWithin, s.UnvouchedLabels = before.NamedWithin, before.UnvouchedLabels
	}
	s.UnvouchedLabels = slices.DeleteFunc(slices.Clone(s.Labels), func(label string) bool {
		return !slices.Contains(s.UnvouchedLabels, label) && (!limited || slices.Contains(before.Labels, label))
	})
	keepOwnLabel(ctx, s)
}

// keepOwnLabel puts the label that a caller is limited to on its sprite. That counts, since whoever set the limit chose it.
func keepOwnLabel(ctx context.Context, s *Settings) {
	label := callerOf(ctx).Label
	if label == "" {
		return
	}
	if !slices.Contains(s.Labels, label) {
		s.Labels = append(slices.Clone(s.Labels), label)
	}
	s.UnvouchedLabels = slices.DeleteFunc(slices.Clone(s.UnvouchedLabels), func(other string) bool { return other == label })
}
