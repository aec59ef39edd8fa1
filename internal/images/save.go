package images

import (
	"context"

	"github.com/hob/hob/internal/auth"
	"github.com/hob/hob/internal/catalog"
	"github.com/hob/hob/internal/policy"
	"github.com/hob/hob/internal/sprite"
)

// SaveOptions say what of a sprite becomes an image.
type SaveOptions struct {
	Checkpoint string // empty for the sprite as it is now
	Processes  bool
	Shared     bool
}

// Save makes an image of a sprite's disk. Of its settings, that has only what the sprite got from its own image.
func (l *Library) Save(ctx context.Context, caller auth.Principal, from, name string, opts SaveOptions, progress Progress) (catalog.Image, error) {
	if !caller.Allows(from) {
		return catalog.Image{}, errOutsidePrefix(caller)
	}
	image, err := l.draft(ctx, caller, Spec{Name: name, Shared: opts.Shared, Source: "sprite " + from})
	if err != nil {
		return image, err
	}
	return l.saveAs(ctx, caller, sprite.Ref{Org: caller.Org, Name: from}, image, opts, progress)
}

func errOutsidePrefix(caller auth.Principal) error {
	if caller.PicksSprites() {
		return Errorf(ErrForbidden, "%s", caller.Permit(policy.ToKeep).Why)
	}
	return Errorf(ErrForbidden, "this token is limited to sprites whose names start with %q", caller.Prefix)
}

// saveAs gives a draft its roots, and publishes it.
func (l *Library) saveAs(ctx context.Context, caller auth.Principal, ref sprite.Ref, image catalog.Image, opts SaveOptions, progress Progress) (catalog.Image, error) {
	what := sprite.ForkOptions{Checkpoint: opts.Checkpoint, DiskOnly: !opts.Processes}
	if opts.Processes { // first, to spare it the pause
		info, err := l.opts.Sprites.Get(ctx, ref)
		if err == nil {
			err = checkNoSecrets(info.Settings)
		}
		if err != nil {
			return catalog.Image{}, err
		}
	}
	settings, seed, err := l.opts.Sprites.Lend(ctx, ref, image.Holder, what, func(warning string) { progress.Warn("%s", warning) })
	if err != nil {
		return catalog.Image{}, err
	}
	image.User, image.Workdir, image.Env = settings.Image.User, settings.Image.Workdir, settings.Image.Env
	if opts.Processes {
		if image.Privileges, err = privilegesOf(settings, seed.Memory); err == nil {
			err = l.recheckNoSecrets(ctx, settings)
		}
		if err != nil {
			_ = l.opts.Catalog.Forgo(ctx, image.Holder) // or else the loan runs out
			return catalog.Image{}, err
		}
	}
	old, _ := l.opts.Catalog.ImageOn(ctx, image.Shelf(), image.Name)
	if image, err = l.keep(ctx, image, seed); err != nil {
		return image, err
	} else if old.Shared && !l.IsShared(caller.Org, image) {
		progress.Warn("the image that this replaces was shared, and this one is not; see `hob image share`")
	}
	l.opts.Pool.Warm(image)
	return image, nil
}

// checkNoSecrets refuses memory that variables have been in. No process can be relied on to forget them.
func checkNoSecrets(s sprite.Settings) error {
	if len(s.Environment) > 0 || s.HadEnvironment {
		return Errorf(ErrConflict, "sprite %s has or had environment settings, which its memory would carry into the image; "+
			"save it without its processes, start those in a sprite of that image, and save that", s.Name)
	}
	return nil
}

// privilegesOf returns the policy that saved memory needs, or why an image cannot have that memory.
func privilegesOf(was sprite.Settings, saved *catalog.Memory) (none policy.Privileges, err error) {
	switch {
	case saved == nil:
		return none, Errorf(ErrConflict, "there are no processes to save: sprite %s is shut down, or the checkpoint was taken without --memory", was.Name)
	case len(saved.Volumes) > 0:
		return none, Errorf(ErrConflict, "sprite %s has a volume attached, which an image cannot carry; detach it, or save without processes", was.Name)
	case saved.Privileges != was.Privileges.Key():
		return none, Errorf(ErrConflict, "the processes of sprite %s started under another privileges policy; restart it, or save without processes", was.Name)
	}
	return was.Privileges, nil
}

// recheckNoSecrets is for a sprite that may have been given variables while it was being copied.
func (l *Library) recheckNoSecrets(ctx context.Context, was sprite.Settings) error {
	now, err := l.opts.Catalog.SettingsOf(ctx, catalog.Head{Org: was.Org, ID: was.ID})
	if err != nil {
		return Errorf(ErrUnavailable, "sprite %s: %v", was.Name, err)
	}
	return checkNoSecrets(now)
}
