package interpreter

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/hob/hob/internal/auth"
	"github.com/hob/hob/internal/catalog"
	"github.com/hob/hob/internal/guest"
	"github.com/hob/hob/internal/images"
	"github.com/hob/hob/internal/interpreter/inguest"
	"github.com/hob/hob/internal/sprite"
)

const (
	kernelsLimit = 10 * time.Minute
	maxComplaint = 500
)

func (t *Templates) warm(ctx context.Context, org string) (catalog.Image, error) {
	everyone := auth.Principal{Org: org}
	from, err := t.opts.Images.Resolve(ctx, everyone, inguest.Image, nil)
	if err != nil {
		return catalog.Image{}, err
	}
	spec := images.SpecOf(from, inguest.Template)
	spec.Source, spec.Digest = source, from.Build
	old, err := t.opts.Images.Find(ctx, everyone, inguest.Template)
	if spec.Shared, err = sharesAfter(old, err, t.opts.Images.IsShared(org, from)); err != nil {
		return catalog.Image{}, err
	}
	t.opts.Log.InfoContext(ctx, "making the code interpreter's template", "org", org, "build", from.Build)
	return t.opts.Images.Prime(ctx, everyone, from, images.Priming{Spec: spec, Start: startKernels}, nil)
}

// sharesAfter takes the outcome of looking for the old template, and reports whether the new one is shared. Nobody
// asked for the replacement, so it must not undo `hob image share --off`, nor take the place of someone's image.
func sharesAfter(old catalog.Image, lookup error, imageIsShared bool) (bool, error) {
	switch {
	case errors.Is(lookup, images.ErrNotFound):
		return imageIsShared, nil
	case lookup != nil:
		return false, lookup
	case old.Source != source:
		return false, ErrTaken
	}
	return imageIsShared && old.Shared, nil
}

func startKernels(ctx context.Context, c sprite.Computer) error {
	ctx, cancel := context.WithTimeout(ctx, kernelsLimit)
	defer cancel()
	session, err := c.Agent.Exec(ctx, guest.Exec{Argv: inguest.Command("warm"), Dir: "/", Linger: time.Second})
	if err != nil {
		return err
	}
	defer session.Close()
	for said := []byte(nil); ; {
		switch out, err := session.Next(); {
		case err != nil:
			return fmt.Errorf("start the kernels of %s: %w", inguest.Image, err)
		case out.Exit == nil:
			said = append(said, out.Data[:min(len(out.Data), maxComplaint-len(said))]...)
		case out.Exit.Code == inguest.NotInstalled:
			return images.Errorf(images.ErrInvalid, "the image %s is not hob's own; run `hob image rm %[1]s`, and `hob image build %[1]s`", inguest.Image)
		case out.Exit.Code != 0:
			return fmt.Errorf("the kernels of %s did not start: %q; see `hob service logs %[1]s` in a sprite of that image", inguest.Image, said)
		default:
			return nil
		}
	}
}
