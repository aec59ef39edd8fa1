package images

import (
	"context"
	"errors"

	"github.com/hob/hob/internal/auth"
	"github.com/hob/hob/internal/catalog"
	"github.com/hob/hob/internal/sprite"
)

func errPrivate(name string) error {
	return Errorf(ErrConflict, "the snapshot %s holds a sandbox's variables, so it cannot be shared or be the default image; "+
		"use another name, or save a sprite of it without processes", name)
}

func errNotATemplate(name string) error {
	return Errorf(ErrConflict, "hob has an image named %s that is no template; choose another name, or remove it with `hob image rm`", name)
}

// checkPlace keeps a template, whose name was chosen with no eye on the images, from replacing or hiding one.
func (l *Library) checkPlace(ctx context.Context, image catalog.Image) error {
	if image.Template == nil {
		return nil
	}
	had, err := l.Find(ctx, auth.Principal{Org: image.Org}, image.Name)
	if errors.Is(err, ErrNotFound) {
		return nil
	} else if err == nil && had.Template == nil {
		return errNotATemplate(image.Name)
	}
	return err
}

// Snapshot saves a sprite with any processes that it has, and unlike Save also if variables have been in its memory.
// The image of a sprite that had variables is never shared or made the default.
func (l *Library) Snapshot(ctx context.Context, caller auth.Principal, from string, spec Spec, diskOnly bool) (catalog.Image, error) {
	if !caller.Allows(from) {
		return catalog.Image{}, errOutsidePrefix(caller)
	}
	image, err := l.draft(ctx, caller, spec)
	if err != nil {
		return catalog.Image{}, err
	}
	settings, seed, err := l.opts.Sprites.Lend(ctx, sprite.Ref{Org: caller.Org, Name: from}, image.Holder, sprite.ForkOptions{DiskOnly: diskOnly}, func(string) {})
	if err != nil {
		return catalog.Image{}, err
	}
	if seed.Memory != nil {
		if image.Privileges, err = privilegesOf(settings, seed.Memory); err != nil {
			_ = l.opts.Catalog.Forgo(ctx, image.Holder) // or else the loan runs out
			return catalog.Image{}, err
		}
	}
	image.User, image.Workdir, image.Env = settings.Image.User, settings.Image.Workdir, settings.Image.Env
	image.HadEnvironment = checkNoSecrets(settings) != nil || l.recheckNoSecrets(ctx, settings) != nil
	return l.keep(ctx, image, seed)
}

// Duplicate gives one of an organization's images a second name. Unlike Copy, it keeps the processes and the template.
func (l *Library) Duplicate(ctx context.Context, caller auth.Principal, from catalog.Image, name string) (catalog.Image, error) {
	spec := SpecOf(from, name)
	spec.Template = from.Template
	image, err := l.draft(ctx, caller, spec)
	if err != nil {
		return catalog.Image{}, err
	}
	image.Privileges, image.HadEnvironment = from.Privileges, from.HadEnvironment
	seed := catalog.Seed{Disk: from.Root, UsedBytes: from.UsedBytes, Memory: from.Memory}
	ctx, cancel := context.WithTimeout(ctx, recordLimit)
	defer cancel()
	_, err = l.opts.Catalog.Borrow(ctx, from.Holder, []string{image.Holder}, loanLimit, func(catalog.Head, catalog.History) (catalog.Seed, error) { return seed, nil })
	if errors.Is(err, catalog.ErrNotFound) {
		return catalog.Image{}, Errorf(ErrConflict, "%s: %v; try again", from.Name, catalog.ErrImageGone)
	} else if err != nil {
		return catalog.Image{}, fromCatalog(from.Name, err)
	}
	return l.keep(ctx, image, seed)
}
