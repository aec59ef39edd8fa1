package server

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/hob/hob/internal/auth"
	"github.com/hob/hob/internal/catalog"
	"github.com/hob/hob/internal/door/sprites"
	"github.com/hob/hob/internal/image"
	"github.com/hob/hob/internal/images"
)

var recipeSettings = []setting{{
	name: "conda-channel", usage: "`URL` of conda-forge or a mirror, for building dev (default: " + image.DefaultCondaChannel + ")",
	apply: func(c *Config, v string) error { c.Image.Origins.CondaChannel = v; return image.CheckOrigin(v) },
}, {
	name: "npm-registry", usage: "`URL` of the npm registry, for building dev and code-interpreter (default: $npm_config_registry, or npm's own)",
	apply: func(c *Config, v string) error { c.Image.Origins.NPMRegistry = v; return image.CheckOrigin(v) },
}, {
	name: "pypi-index", usage: "`URL` of the Python package index, for building code-interpreter (default: $PIP_INDEX_URL, or PyPI's own)",
	apply: func(c *Config, v string) error { c.Image.Origins.PyPIIndex = v; return image.CheckOrigin(v) },
}, {
	name: "micromamba", usage: "`URL` of micromamba, for building dev (default: the one on PATH, or its maker's release)",
	apply: func(c *Config, v string) error { c.Image.Origins.Micromamba = v; return image.CheckOrigin(v) },
}, {
	name: "cursor-installer", usage: "`URL` of Cursor CLI's installer, or none to build dev without it (default: " + image.DefaultCursorInstaller + ")",
	apply: func(c *Config, v string) error {
		if c.Image.Origins.CursorInstaller = v; v == image.NoInstaller {
			return nil
		}
		return image.CheckOrigin(v)
	},
}}

// rebuildCheck is how often the image cache is searched for a newer build.
const rebuildCheck = 10 * time.Second

// recipes brings what `hob image build` leaves in the image cache into the store. The first build waits until it is
// asked for, since it is large and the cache may serve other stores too.
type recipes struct {
	*server
	library *images.Library
	storing sync.Mutex
}

func (s *server) openRecipes(ctx context.Context, api *sprites.Options) error {
	r := &recipes{server: s, library: api.Images}
	api.Images.AddSource(r.offer)
	ctx, stop := context.WithCancel(ctx)
	var watching sync.WaitGroup
	for _, name := range image.Recipes() {
		if name != images.Base {
			watching.Go(func() { r.followRebuilds(ctx, name) })
		}
	}
	s.onClose(func() error { stop(); watching.Wait(); return nil })
	return nil
}

func (r *recipes) offer(ctx context.Context, _ auth.Principal, name string, progress images.Progress) (catalog.Image, error) {
	if !slices.Contains(image.Recipes(), name) {
		return catalog.Image{}, images.ErrNotOffered
	}
	built, found, err := image.Find(r.config.Image, name)
	if err != nil {
		r.log.ErrorContext(ctx, "cannot read the image cache", "image", name, "error", err)
		return catalog.Image{}, images.Errorf(images.ErrUnavailable, "the server's build of %s is unusable; its log says why", name)
	} else if !found {
		return catalog.Image{}, images.Errorf(images.ErrNotFound,
			"there is no image named %q yet; run `hob image build %[1]s` on the server's host, with the server's --image-cache, --mirror and --ca-cert", name)
	}
	return r.store(ctx, built, progress)
}

// store returns the stored image of that name, having replaced it with the build if that is newer.
func (r *recipes) store(ctx context.Context, built image.Built, progress images.Progress) (catalog.Image, error) {
	r.storing.Lock()
	defer r.storing.Unlock()
	stored, err := r.catalog.ImageOn(ctx, catalog.ImageShelf{}, built.Name)
	if err == nil && !built.CreatedAt.After(stored.CreatedAt) {
		return stored, nil
	}
	r.log.InfoContext(ctx, "storing an image", "image", built.Name, "build", built.Build)
	return r.library.StoreBuilt(ctx, built, progress)
}

// followRebuilds replaces an image that the store has, so that no create waits for the newer one.
func (r *recipes) followRebuilds(ctx context.Context, name string) {
	var settled string // the last build that needed nothing more
	for pause := rebuildCheck; ; {
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
		built, found, _ := image.Find(r.config.Image, name) // offer reports a damaged cache
		if !found || built.Build == settled {
			continue
		}
		_, err := r.catalog.ImageOn(ctx, catalog.ImageShelf{}, name)
		if err == nil {
			_, err = r.store(ctx, built, nil)
		}
		if err == nil || errors.Is(err, catalog.ErrNotFound) {
			settled, pause = built.Build, rebuildCheck
		} else if ctx.Err() == nil {
			pause = min(4*pause, time.Hour)
			r.log.Warn("cannot store the rebuilt image, so sprites get the earlier one", "image", name, "retry_in", pause, "error", err)
		}
	}
}
