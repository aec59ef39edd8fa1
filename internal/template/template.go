// Package template gives images what E2B's templates and snapshots have: ids, tags, and builds that outlive a request.
// Each tag is an image, whose record says all that a sandbox needs.
package template

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"sync"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/hob/hob/internal/auth"
	"github.com/hob/hob/internal/build"
	"github.com/hob/hob/internal/catalog"
	"github.com/hob/hob/internal/images"
	"github.com/hob/hob/internal/images/containers"
	"github.com/hob/hob/internal/sandbox"
	"github.com/hob/hob/internal/sprite"
)

const knownIDs = 4096

// Options are a Service's parts. It closes none of them.
type Options struct {
	Catalog    *catalog.Catalog
	Images     *images.Library
	Registries *containers.Service
	Builder    *build.Builder
	Sprites    *sprite.Manager
	// TempDir is on a disk. What is kept there has no name.
	TempDir string
	Log     *slog.Logger
}

// Service is one host's access to the templates. It is safe for concurrent use.
type Service struct {
	opts    Options
	records *catalog.OrgDocuments[records]
	names   *lru.Cache[string, Name] // by id
	uploads *uploads

	open    context.Context // ends at Close
	close   context.CancelCauseFunc
	working sync.WaitGroup

	mu   sync.Mutex
	jobs []*job // those under way and the last that ended, oldest first
}

// Open returns a Service.
func Open(ctx context.Context, opts Options) (s *Service, err error) {
	s = &Service{opts: opts, uploads: newUploads(opts.TempDir)}
	s.names, _ = lru.New[string, Name](knownIDs) // it fails only for a size of 0
	if s.records, err = catalog.NewOrgDocuments[records](ctx, opts.Catalog, "template-builds", "templates cannot be built or listed"); err != nil {
		return nil, err
	}
	s.open, s.close = context.WithCancelCause(context.WithoutCancel(ctx))
	return s, nil
}

// Close ends the builds that are under way.
func (s *Service) Close() error {
	s.mu.Lock()
	s.close(errStopped)
	s.mu.Unlock()
	s.working.Wait()
	s.uploads.close()
	return nil
}

func errNoTemplate(reference string) error {
	return images.Errorf(images.ErrNotFound, "template %.200q not found; see `hob image list`, and build it or `hob image pull` it first", reference)
}

// Find returns what a sandbox starts from, given an id or a name with any tag or build's id, or else the name of any
// image that the caller may use. It fetches nothing.
func (s *Service) Find(ctx context.Context, caller auth.Principal, reference string) (sandbox.Template, error) {
	image, err := s.findImage(ctx, caller, reference)
	if err != nil {
		return sandbox.Template{}, err
	}
	name, _ := NameOf(image)
	from := sandbox.Template{ID: image.Name, Alias: name.Alias(), Image: image, User: sandbox.DefaultUser}
	if t := image.Template; t != nil {
		from.ID, from.User, from.Workdir, from.Variables = s.remember(caller.Org, name), t.User, t.Workdir, t.Variables
		from.CPUs, from.MemoryMB, from.DiskGB = t.CPUs, t.MemoryMB, t.DiskGB
	}
	return from, nil
}

func (s *Service) findImage(ctx context.Context, caller auth.Principal, reference string) (catalog.Image, error) {
	given, tag := split(caller.Org, strings.ToLower(reference))
	if buildIDPattern.MatchString(tag) {
		t, err := s.Get(ctx, caller, reference)
		if i := slices.IndexFunc(t.Images, func(i catalog.Image) bool { return i.Template != nil && i.Template.BuildID == tag }); i >= 0 {
			return t.Images[i], nil
		} else if err != nil && !errors.Is(err, images.ErrNotFound) {
			return catalog.Image{}, err
		}
	}
	name, err := s.nameFor(ctx, caller, given)
	if err != nil {
		return catalog.Image{}, err
	}
	find := s.opts.Images.Find
	if name.scope() == "" && (string(name) != given || hasNamespace(caller.Org, reference)) {
		find = s.findInOrg
	}
	for _, spelling := range slices.Compact([]string{name.image(tag), reference}) {
		if image, err := find(ctx, caller, spelling); !errors.Is(err, images.ErrNotFound) && !errors.Is(err, images.ErrInvalid) {
			if _, found := NameOf(image); err == nil && image.Template != nil && tag == "latest" && found != tag {
				break // to the library that means no tag, but a template's tags are exact
			}
			return image, err
		}
	}
	return catalog.Image{}, errNoTemplate(reference)
}

// findInOrg is for an id or a name with the organization's namespace, which no image of the caller's own may hide.
func (s *Service) findInOrg(ctx context.Context, caller auth.Principal, name string) (catalog.Image, error) {
	image, err := s.opts.Images.Find(ctx, auth.Principal{Org: caller.Org}, name)
	if err == nil && caller.IsConfined() && !s.opts.Images.IsShared(caller.Org, image) {
		return catalog.Image{}, errNoTemplate(name)
	}
	return image, err
}

// ShapeOf returns the CPUs and the memory that a build's sandboxes get on this host.
func (s *Service) ShapeOf(b Build) (cpus, memoryMB int) {
	usual := s.opts.Sprites.DefaultShape()
	return cmp.Or(b.CPUs, usual.CPUs), cmp.Or(b.MemoryMB, usual.MemoryMB)
}

// IsShared reports whether every token of the organization may use all of a template's tags.
func (s *Service) IsShared(org string, t Template) bool {
	return len(t.Images) > 0 && !slices.ContainsFunc(t.Images, func(i catalog.Image) bool { return !s.opts.Images.IsShared(org, i) })
}

// nameFor returns the name that an id stands for, and anything else as it is. The caller may have no right to it.
func (s *Service) nameFor(ctx context.Context, caller auth.Principal, idOrName string) (Name, error) {
	if !idPattern.MatchString(idOrName) {
		return Name(idOrName), nil
	} else if name, ok := s.names.Get(idOrName); ok && name.ID(caller.Org) == idOrName {
		return name, nil
	}
	all, err := s.all(ctx, caller)
	if i := slices.IndexFunc(all, func(t Template) bool { return t.ID == idOrName }); i >= 0 {
		return all[i].Name, nil
	}
	return Name(idOrName), err
}

// remember returns a name's id.
func (s *Service) remember(org string, name Name) string {
	id := name.ID(org)
	s.names.Add(id, name)
	return id
}

func owns(caller auth.Principal, name Name) bool { return caller.Allows(name.scope()) }
