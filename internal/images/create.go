package images

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/hob/hob/internal/auth"
	"github.com/hob/hob/internal/catalog"
	"github.com/hob/hob/internal/sprite"
)

const (
	// labelPrefix lets an SDK that has no field for it choose an image.
	labelPrefix = "image:"
	// maxReplacements is how often one create follows an image that is being replaced.
	maxReplacements = 3
)

// choice is an organization's document.
type choice struct {
	Default string `json:"default,omitempty"`
}

// DefaultName is the image of the sprites that name none. Another host's change shows within seconds.
func (l *Library) DefaultName(org string) string {
	return cmp.Or(l.choices.Of(org).Known().Default, Base)
}

// SetDefault makes an image the default, which lets every token of the organization use it.
func (l *Library) SetDefault(ctx context.Context, caller auth.Principal, name string) (catalog.Image, error) {
	if !caller.Admin {
		return catalog.Image{}, Errorf(ErrForbidden, "choosing the default image needs a token with no prefix and no expiry")
	}
	image, err := l.Find(ctx, caller, name)
	if err != nil {
		return image, err
	} else if scope := catalog.ImageScope(image.Name); scope != "" {
		return image, Errorf(ErrConflict, "tokens with the prefix %q can replace %s, so it cannot be the default; save a sprite of it under another name", scope, image.Name)
	} else if image.HadEnvironment {
		return image, errPrivate(image.Name)
	}
	_, err = l.choices.Of(caller.Org).Update(ctx, func(c *choice) error {
		c.Default = image.Name
		return nil
	})
	if err == nil && caller.Org == catalog.DefaultOrg {
		l.opts.Pool.Prefer(image)
	}
	return image, fromCatalog(name, err)
}

// Default returns the organization's default image, whatever a caller has of its own under that name.
func (l *Library) Default(ctx context.Context, org string) (catalog.Image, error) {
	l.choices.Of(org).Hold()()
	image, err := l.Find(ctx, auth.Principal{Org: org}, l.DefaultName(org))
	if errors.Is(err, ErrNotFound) {
		return image, Errorf(ErrNotFound, "there is no image named %q, which is the default; make it again, or run `hob image default base`", l.DefaultName(org))
	} else if err == nil && org == catalog.DefaultOrg {
		l.opts.Pool.Prefer(image)
	}
	return image, err
}

// Asked returns the image that a create names, by the field or else by a label, or nothing.
func Asked(field string, labels []string) (name string, err error) {
	for _, label := range labels {
		if labelled, ok := strings.CutPrefix(label, labelPrefix); ok && field == "" {
			if _, err := Canonical(labelled); err != nil {
				return "", err
			} else if name != "" && name != labelled {
				return "", Errorf(ErrInvalid, "the labels name two images, %.80q and %.80q; keep one", name, labelled)
			}
			name = labelled
		}
	}
	return cmp.Or(field, name), nil
}

// Create makes a sprite from the image that its settings name, or else from the default. It waits for an image that
// has to be fetched.
func (l *Library) Create(ctx context.Context, caller auth.Principal, settings sprite.Settings, wait bool) (sprite.Info, error) {
	name, err := Asked(settings.Image.Name, settings.Labels)
	if err != nil {
		return sprite.Info{}, err
	}
	for range maxReplacements {
		image, err := l.imageFor(ctx, caller, name, settings)
		if errors.Is(err, ErrNotFound) { // to an SDK, "not found" would be about the sprite
			return sprite.Info{}, Errorf(ErrInvalid, "%v", err)
		} else if err != nil {
			return sprite.Info{}, err
		}
		if info, err := l.opts.Sprites.CreateFrom(ctx, image, settings, wait); !errors.Is(err, catalog.ErrImageGone) {
			return info, err
		}
		l.opts.Pool.Drop(image)
	}
	return sprite.Info{}, Errorf(ErrUnavailable, "%v; try again, and if that fails too, make the image again", catalog.ErrImageGone)
}

func (l *Library) imageFor(ctx context.Context, caller auth.Principal, name string, settings sprite.Settings) (catalog.Image, error) {
	if name == "" || name == "default" {
		return l.Default(ctx, caller.Org)
	}
	image, err := l.Find(ctx, caller, name)
	if !errors.Is(err, ErrNotFound) {
		return image, err
	} else if err := l.opts.Sprites.CheckNew(ctx, settings); err != nil {
		return image, err
	}
	return l.Resolve(ctx, caller, name, nil)
}
