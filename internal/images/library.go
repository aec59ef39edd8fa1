// Package images is the library of the images that sprites start from: their names, who may use them, and the ways
// to make one.
package images

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/hob/hob/internal/auth"
	"github.com/hob/hob/internal/catalog"
	"github.com/hob/hob/internal/disk"
	"github.com/hob/hob/internal/pool"
	"github.com/hob/hob/internal/sprite"
)

// recordLimit is how long a request waits for the store.
const recordLimit = 20 * time.Second

// Each of these is wrapped in a sentence that is fit to show to the caller.
var (
	ErrNotFound    = sprite.ErrNotFound
	ErrInvalid     = sprite.ErrInvalid
	ErrConflict    = sprite.ErrConflict
	ErrUnavailable = sprite.ErrUnavailable
	ErrForbidden   = auth.ErrForbidden
)

type sentence struct {
	kind error
	text string
}

func (e *sentence) Error() string { return e.text }
func (e *sentence) Unwrap() error { return e.kind }

// Errorf returns an error of one of the kinds above, in its own words.
func Errorf(kind error, format string, args ...any) error {
	return &sentence{kind, fmt.Sprintf(format, args...)}
}

func errNoImage(name string) error {
	return Errorf(ErrNotFound, "there is no image named %.200q; see `hob image list`, or make it with `hob image save`, `build` or `import`", name)
}

func fromCatalog(name string, err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, catalog.ErrNotFound), errors.Is(err, catalog.ErrImageGone):
		return errNoImage(name)
	case errors.Is(err, catalog.ErrInvalid):
		return Errorf(ErrInvalid, "%v", err)
	}
	return Errorf(ErrUnavailable, "%v", err)
}

// Options are a Library's parts. It closes none of them.
type Options struct {
	Catalog *catalog.Catalog
	Disks   *disk.Engine
	Sprites *sprite.Manager
	Pool    *pool.Pool
	Log     *slog.Logger
}

// Library is one host's access to the images. It is safe for concurrent use.
type Library struct {
	opts    Options
	choices *catalog.OrgDocuments[choice]
	sources []Source
	last    Source

	background context.Context // ends at Close
	stop       context.CancelFunc
	fetchers   sync.WaitGroup

	mu      sync.Mutex
	fetches map[fetchKey]*fetch
}

// Open returns a Library with no sources.
func Open(ctx context.Context, opts Options) (l *Library, err error) {
	l = &Library{opts: opts, fetches: map[fetchKey]*fetch{}}
	if l.choices, err = catalog.NewOrgDocuments[choice](ctx, opts.Catalog, "images", "new sprites start from base"); err != nil {
		return nil, err
	}
	if _, err := l.Default(ctx, catalog.DefaultOrg); err != nil { // for the pool's sake
		opts.Log.Error("the default image cannot be used", "error", err)
	}
	l.background, l.stop = context.WithCancel(context.WithoutCancel(ctx))
	return l, nil
}

// Close ends the fetches that are under way.
func (l *Library) Close() error {
	l.mu.Lock()
	l.stop()
	l.mu.Unlock()
	l.fetchers.Wait()
	return nil
}

// Base returns the image base, as this server took it up.
func (l *Library) Base() catalog.Image { return l.opts.Pool.Image() }

// Find returns the image that a name stands for: the caller's own, the organization's, or the server's.
func (l *Library) Find(ctx context.Context, caller auth.Principal, name string) (catalog.Image, error) {
	name, err := Canonical(name)
	if err != nil {
		return catalog.Image{}, err
	} else if name == Base {
		return l.Base(), nil
	}
	ctx, cancel := context.WithTimeout(ctx, recordLimit)
	defer cancel()
	for _, at := range placesOf(caller, name) {
		image, err := l.opts.Catalog.ImageOn(ctx, at.shelf, at.name)
		if err == nil && l.mayUse(caller, image) || err != nil && !errors.Is(err, catalog.ErrNotFound) {
			return image, fromCatalog(name, err)
		}
	}
	return catalog.Image{}, errNoImage(name)
}

// List returns the images that the caller may use, by name.
func (l *Library) List(ctx context.Context, caller auth.Principal) ([]catalog.Image, error) {
	ctx, cancel := context.WithTimeout(ctx, recordLimit)
	defer cancel()
	all := []catalog.Image{l.Base()}
	for _, shelf := range []catalog.ImageShelf{{Org: caller.Org}, {}} {
		found, err := l.opts.Catalog.ImagesOn(ctx, shelf)
		if err != nil {
			return nil, Errorf(ErrUnavailable, "list the images: %v", err)
		}
		all = append(all, slices.DeleteFunc(found, func(i catalog.Image) bool { return !l.mayUse(caller, i) })...)
	}
	// Of those with one name, the first hides the others.
	slices.SortStableFunc(all, func(a, b catalog.Image) int { return strings.Compare(a.Name, b.Name) })
	return slices.CompactFunc(all, func(a, b catalog.Image) bool { return a.Name == b.Name }), nil
}

// Remove frees an image's name. Its sprites keep what they need of it, and the next collection frees the rest.
func (l *Library) Remove(ctx context.Context, caller auth.Principal, name string) error {
	name, err := Canonical(name)
	if err != nil {
		return err
	} else if name == Base {
		return Errorf(ErrConflict, "the server needs the image base, so it cannot be removed")
	}
	ctx, cancel := context.WithTimeout(ctx, recordLimit)
	defer cancel()
	for _, at := range placesOf(caller, name) {
		image, err := l.opts.Catalog.ImageOn(ctx, at.shelf, at.name)
		switch {
		case errors.Is(err, catalog.ErrNotFound), !owns(caller, at) && (err != nil || !l.mayUse(caller, image)):
			continue
		case !owns(caller, at):
			return Errorf(ErrForbidden, "others start from the image %s, so removing it needs a token with no prefix%s", name, at.andNoExpiry())
		case l.DefaultName(caller.Org) == at.name:
			return Errorf(ErrConflict, "%s is the default image; choose another first, with `hob image default base`", at.name)
		}
		defer l.opts.Pool.Drop(image)
		return fromCatalog(name, l.opts.Catalog.RemoveImage(ctx, at.shelf, at.name, nil))
	}
	return errNoImage(name)
}

// Share says whether tokens with a prefix may use one of the organization's images.
func (l *Library) Share(ctx context.Context, caller auth.Principal, name string, shared bool) (catalog.Image, error) {
	if caller.IsConfined() {
		return catalog.Image{}, errSharing
	}
	image, err := l.Find(ctx, caller, name)
	switch {
	case err != nil:
		return image, err
	case image.Org == "":
		return image, Errorf(ErrConflict, "%s is the server's own image, which every token may use", image.Name)
	case shared && image.HadEnvironment:
		return image, errPrivate(image.Name)
	}
	ctx, cancel := context.WithTimeout(ctx, recordLimit)
	defer cancel()
	image, err = l.opts.Catalog.ChangeImage(ctx, image.Shelf(), image.Name, func(i *catalog.Image) { i.Shared = shared && !i.HadEnvironment })
	return image, fromCatalog(name, err)
}
