package policy

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// NoName starts no name.
const NoName = "*"

// Limits narrow what a caller may do in its organization, whatever it proved itself with. Every one that is set
// applies. They are stored.
type Limits struct {
	Prefix string `json:"prefix,omitempty"`
	// Sprite is the name of the only sprite, and SpriteID tells it from later ones of that name.
	Sprite     string `json:"sprite,omitempty"`
	SpriteID   string `json:"sprite_id,omitempty"`
	Label      string `json:"label,omitempty"`
	MaxSprites int    `json:"max_sprites,omitempty"` // live ones that it made; 0 is any number
	ReadOnly   bool   `json:"read_only,omitempty"`
}

// IsConfined reports whether some of the organization's sprites are out of reach.
func (l Limits) IsConfined() bool { return l.Scope() != "" }

// PicksSprites reports whether it takes more than a name to tell that a sprite is within reach.
func (l Limits) PicksSprites() bool { return l.Sprite != "" || l.SpriteID != "" || l.Label != "" }

// Scope is the prefix under which everything is the caller's: sprites, volumes, images, templates and secrets. It is
// empty for the whole organization, and NoName for a caller who has only certain sprites.
func (l Limits) Scope() string {
	if l.PicksSprites() {
		return NoName
	}
	return l.Prefix
}

// Names decides what a name alone can: whether a sprite that had it might be within reach.
func (l Limits) Names(name string) Verdict {
	switch {
	case !Covers(l.Prefix, name):
		return Verdict{Why: fmt.Sprintf("this token is limited to sprites whose names start with %q", l.Prefix)}
	case l.Sprite != "" && name != l.Sprite:
		return Verdict{Why: fmt.Sprintf("this token is limited to the sprite %q", l.Sprite)}
	case l.IsConfined() && IsPriming(name):
		return Verdict{Why: "that name is kept for making images; choose another"}
	}
	return Verdict{Allow: true, Why: "the name is within the limits"}
}

// Reaches reports whether a sprite is within the limits. As for a grant, a label that a confined caller chose does not count.
func (l Limits) Reaches(s Subject) bool {
	return l.Names(s.Name).Allow && (l.Sprite == "" && l.SpriteID == "" || s.ID == l.SpriteID) && (l.Label == "" || slices.Contains(s.Labels, l.Label))
}

// Need is what a route asks of its caller. Nobody meets the zero value.
type Need int

// A route that is about one sprite also needs that to be within reach.
const (
	ToRead         Need = iota + 1 // describes, lists or reads files, and gives no credential
	ToUse                          // changes a sprite or runs something in it, or gives the means to
	ToMake                         // makes sprites
	ToKeep                         // makes or changes volumes, images, templates or secrets, within the caller's Scope
	ToReadOrg                      // describes what the whole organization shares
	ToMonitor                      // reads figures about the whole server
	ToChangeOrg                    // changes that
	ToManageTokens                 // mints, lists or revokes tokens
	ToAdminister                   // gives out access
	ToOperate                      // concerns every organization
)

// Permit decides whether the limits leave room for a need.
func (l Limits) Permit(need Need) Verdict {
	refuse := func(format string) Verdict { return Verdict{Why: fmt.Sprintf(format, l)} }
	switch {
	case need < ToRead || need > ToOperate:
		return Verdict{Why: "this route does not say who may use it, so nobody may"}
	case need == ToManageTokens && l != Limits{}:
		return refuse("a token with %s cannot manage tokens; use one with no limit and no expiry")
	case need >= ToAdminister && l != Limits{}:
		return refuse("this needs a token with no prefix and no expiry, nor any other limit, and this one has %s")
	case need >= ToReadOrg && l.IsConfined():
		return refuse("this concerns the whole organization, so it needs a token with no prefix, sprite or label, and this one has %s")
	case need != ToRead && need != ToReadOrg && need != ToMonitor && l.ReadOnly:
		return Verdict{Why: "this token is read-only, so it can change nothing and run nothing; use one that is not"}
	case need == ToMake && (l.Sprite != "" || l.SpriteID != ""):
		return Verdict{Why: fmt.Sprintf("this token is limited to the sprite %q, so it can make no other", l.Sprite)}
	case need == ToKeep && l.PicksSprites():
		return refuse("volumes, images, templates and secrets need a token with no sprite or label, and this one has %s")
	}
	return Verdict{Allow: true, Why: "no limit forbids it"}
}

func (l Limits) String() string {
	var parts []string
	for _, limit := range [][2]string{{"prefix", l.Prefix}, {"sprite", l.Sprite}, {"label", l.Label}} {
		if limit[1] != "" {
			parts = append(parts, fmt.Sprintf("the %s %q", limit[0], limit[1]))
		}
	}
	if l.MaxSprites > 0 {
		parts = append(parts, fmt.Sprintf("a cap of %d sprites", l.MaxSprites))
	}
	if l.ReadOnly {
		parts = append(parts, "only the right to read")
	}
	if len(parts) == 0 {
		return "no limit"
	}
	return strings.Join(parts, " and ")
}

var primingPattern = regexp.MustCompile(`^priming-[a-z2-7]{26}$`)

// IsPriming reports whether a name is that of a sprite which is going to be saved as an image. No confined caller
// reaches one, or it could put its own code in what others start from.
func IsPriming(name string) bool { return primingPattern.MatchString(name) }

// Covers reports whether a name is within a prefix. Each is within the empty one.
func Covers(prefix, name string) bool {
	return prefix == "" || prefix != NoName && strings.HasPrefix(name, prefix) && !IsPriming(name)
}
