// Package containers brings OCI images into the library, on a caller's word.
package containers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/hob/hob/internal/auth"
	"github.com/hob/hob/internal/catalog"
	"github.com/hob/hob/internal/images"
	"github.com/hob/hob/internal/oci"
)

const (
	timeLimit = 2 * time.Hour
	// These count pulls and imports together, with those that only wait for another.
	maxCalls, maxCallsOfPrefix = 32, 4

	pulled, imported = "pull", "import" // an image's Source
)

// Service is safe for concurrent use.
type Service struct {
	library   *images.Library
	network   oci.Network
	converter *oci.Converter

	mu       sync.Mutex
	calls    int
	byPrefix map[string]int
	flights  map[string]*flight
}

// New returns a Service, and has the library pull whatever no other source offers.
func New(library *images.Library, network oci.Network, converter *oci.Converter) *Service {
	s := &Service{library: library, network: network, converter: converter, byPrefix: map[string]int{}, flights: map[string]*flight{}}
	library.SetLastSource(s.pullMissing)
	return s
}

func (s *Service) begin(ctx context.Context, caller auth.Principal) (_ context.Context, end func(), err error) {
	prefix := caller.Org + "/" + caller.Scope()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.calls >= maxCalls || caller.IsConfined() && s.byPrefix[prefix] >= maxCallsOfPrefix {
		return nil, nil, images.Errorf(images.ErrUnavailable, "a host takes %d pulls and imports at once, and %d for one prefix; try again when one has ended", maxCalls, maxCallsOfPrefix)
	}
	s.calls++
	s.byPrefix[prefix]++
	ctx, cancel := context.WithTimeoutCause(ctx, timeLimit, images.Errorf(images.ErrUnavailable, "a pull or an import may take %v; try a faster link, or a smaller image", timeLimit))
	return ctx, func() {
		cancel()
		s.mu.Lock()
		defer s.mu.Unlock()
		s.calls--
		if s.byPrefix[prefix]--; s.byPrefix[prefix] == 0 {
			delete(s.byPrefix, prefix)
		}
	}, nil
}

// Import takes a tar of an OCI layout, or a `docker save` file. Without a name, the image keeps the one that it was saved under.
func (s *Service) Import(ctx context.Context, caller auth.Principal, name string, shared bool, file io.Reader, progress images.Progress) (catalog.Image, error) {
	ctx, end, err := s.begin(ctx, caller)
	if err != nil {
		return catalog.Image{}, err
	}
	defer end()
	if err := s.library.Check(ctx, caller, images.Spec{Name: cmp.Or(name, "unnamed"), Shared: shared}); err != nil {
		return catalog.Image{}, err
	}
	job := s.converter.Begin(progress)
	defer job.Close()
	image, err := job.Read(ctx, file, name)
	if err != nil {
		return catalog.Image{}, translate(err)
	}
	if name == "" {
		if name = image.Name; name == "" {
			return catalog.Image{}, images.Errorf(images.ErrInvalid, "the image in the file has no name; give it one, as in `hob image import FILE NAME`")
		} else if err := s.checkReplaceable(ctx, caller, name, "give that name to replace it, or another"); err != nil {
			return catalog.Image{}, err
		}
	}
	spec := specOf(image, imported)
	spec.Name, spec.Shared = name, shared
	return s.store(ctx, caller, job, image, spec, progress)
}

// checkReplaceable keeps an image that was saved or built here, of which there may be no other copy.
func (s *Service) checkReplaceable(ctx context.Context, caller auth.Principal, name, remedy string) error {
	own, err := images.NameFor(caller, name)
	if err != nil {
		return err
	}
	had, err := s.library.Find(ctx, caller, own)
	if errors.Is(err, images.ErrNotFound) || err == nil && (had.Source == pulled || had.Source == imported) {
		return nil
	} else if err != nil {
		return err
	}
	return images.Errorf(images.ErrConflict, "there is an image named %s already, which is no container image; %s", had.Name, remedy)
}

// Scratch stores an image that has only what every root is given, under the name and settings of spec.
func (s *Service) Scratch(ctx context.Context, caller auth.Principal, spec images.Spec, progress images.Progress) (catalog.Image, error) {
	job := s.converter.Begin(progress)
	defer job.Close()
	return s.store(ctx, caller, job, oci.Scratch(), spec, progress)
}

func specOf(image *oci.Image, source string) images.Spec {
	return images.Spec{
		Name: image.Name, Source: source, Digest: image.Digest,
		User: image.User, Workdir: image.Workdir, Env: image.Env, Entrypoint: image.Entrypoint, Cmd: image.Cmd, Shell: image.Shell, OnBuild: image.OnBuild,
	}
}

func (s *Service) store(ctx context.Context, caller auth.Principal, job *oci.Job, image *oci.Image, spec images.Spec, progress images.Progress) (catalog.Image, error) {
	if err := s.library.Check(ctx, caller, spec); err != nil {
		return catalog.Image{}, err
	}
	disk, err := job.Disk(ctx, image)
	if err != nil {
		return catalog.Image{}, translate(fmt.Errorf("%s: %w", spec.Name, err))
	}
	return s.library.StoreFile(ctx, caller, spec, fmt.Sprint("/proc/self/fd/", disk.Fd()), progress)
}

func translate(err error) error {
	for from, to := range map[error]error{
		oci.ErrInvalid: images.ErrInvalid, oci.ErrNotFound: images.ErrNotFound, oci.ErrDenied: images.ErrForbidden, oci.ErrUnavailable: images.ErrUnavailable,
	} {
		if errors.Is(err, from) {
			return images.Errorf(to, "%v", err)
		}
	}
	return err
}
