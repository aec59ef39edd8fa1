package images

import (
	"regexp"
	"strings"

	"github.com/hob/hob/internal/auth"
	"github.com/hob/hob/internal/catalog"
	"github.com/hob/hob/internal/policy"
)

const (
	// Base is the image that every server has.
	Base    = "base"
	maxName = 400
)

var (
	namePattern  = regexp.MustCompile(`^(@[a-z0-9][a-z0-9-]{0,62}/)?[A-Za-z0-9\[][\w.:@\[\]-]*(/\w[\w.:@-]*)*$`)
	dockerHub    = regexp.MustCompile(`^(index\.|registry-1\.)?docker\.io/(library/)?([\w-]+(/.*|:[\w.-]+)?(@sha256:\w+)?)$`)
	errSharing   = Errorf(ErrForbidden, "a token with a prefix cannot share an image; use one without")
	errBaseTaken = Errorf(ErrInvalid, "the names base and default are the server's; choose another")
)

// Canonical checks a name, and returns the one spelling of it: docker.io/library/python:latest is python.
func Canonical(name string) (string, error) {
	if len(name) > maxName || !namePattern.MatchString(name) {
		return "", Errorf(ErrInvalid, "%.80q is not an image's name: use up to %d letters, digits and . _ - / : @, as in tools or python:3.13", name, maxName)
	}
	rest := unscoped(name)
	short := rest
	if untagged := strings.TrimSuffix(short, ":latest"); !strings.HasSuffix(untagged, ":latest") {
		short = untagged
	}
	if parts := dockerHub.FindStringSubmatch(short); parts != nil && isShortName(parts[3]) {
		short = parts[3]
	}
	return strings.TrimSuffix(name, rest) + short, nil
}

// isShortName is false of what would mean something else without docker.io before it.
func isShortName(name string) bool {
	return namePattern.MatchString(name) && !strings.HasPrefix(name, "localhost/")
}

func unscoped(name string) string {
	return strings.TrimPrefix(name, "@"+catalog.ImageScope(name)+"/")
}

// NameFor returns the whole name that an image gets if the caller makes it, or why it may not. What a token with a
// prefix makes is named @PREFIX/NAME, so that it never takes a name which others ask for.
func NameFor(caller auth.Principal, name string) (string, error) {
	name, err := Canonical(name)
	switch {
	case err != nil:
		return "", err
	case name == Base || name == "default":
		return "", errBaseTaken
	}
	if verdict := caller.Permit(policy.ToKeep); !verdict.Allow {
		return "", Errorf(ErrForbidden, "%s", verdict.Why)
	}
	at := placesOf(caller, name)[0]
	if !owns(caller, at) {
		return "", Errorf(ErrForbidden, "this token makes images only under @%s/; leave the part with the @ out", caller.Scope())
	}
	return Canonical(at.name)
}

// place is where a record may be.
type place struct {
	shelf catalog.ImageShelf
	name  string
}

// placesOf returns where a name is looked for, in order.
func placesOf(caller auth.Principal, name string) (places []place) {
	org := catalog.ImageShelf{Org: caller.Org}
	if catalog.ImageScope(name) != "" {
		return []place{{org, name}}
	} else if caller.IsConfined() && !caller.PicksSprites() {
		places = append(places, place{org, "@" + caller.Scope() + "/" + name})
	}
	if places = append(places, place{org, name}); !strings.Contains(name, ":") { // which also keeps out the kits
		places = append(places, place{name: name})
	}
	return places
}

// owns reports whether the caller may replace and remove what is at a place.
func owns(caller auth.Principal, at place) bool {
	if at.shelf.Org == "" {
		return caller.IsOperator()
	}
	return caller.Allows(catalog.ImageScope(at.name))
}

func (p place) andNoExpiry() string {
	if p.shelf.Org == "" {
		return " and no expiry"
	}
	return ""
}

func (l *Library) mayUse(caller auth.Principal, image catalog.Image) bool {
	return l.IsShared(caller.Org, image) || owns(caller, place{image.Shelf(), image.Name})
}

// IsShared reports whether every token of the organization may use one of the images that it has.
func (l *Library) IsShared(org string, image catalog.Image) bool {
	return image.Org == "" || image.Shared || image.Name == l.DefaultName(org)
}
