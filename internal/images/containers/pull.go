package containers

import (
	"context"
	"errors"

	"github.com/hob/hob/internal/auth"
	"github.com/hob/hob/internal/catalog"
	"github.com/hob/hob/internal/images"
	"github.com/hob/hob/internal/oci"
)

// flight is one pull's work, which others of the same image wait for.
type flight struct {
	done  chan struct{}
	image catalog.Image
	err   error
}

// Pull brings the library's image up to date with its registry's. Only one that anybody could have pulled is shared
// with the tokens that have a prefix.
func (s *Service) Pull(ctx context.Context, caller auth.Principal, reference string, login oci.Credentials, progress images.Progress) (catalog.Image, error) {
	ctx, end, err := s.begin(ctx, caller)
	if err != nil {
		return catalog.Image{}, err
	}
	defer end()
	image, err := s.find(ctx, caller, reference, login)
	if err != nil {
		return catalog.Image{}, translate(err)
	}
	if err := s.checkReplaceable(ctx, caller, reference, "to pull in its place, remove it first with `hob image rm`"); err != nil {
		return catalog.Image{}, err
	}
	return s.keep(ctx, caller, reference, image, progress)
}

// pullMissing is the library's last source. To a create, an image that cannot be found is a wrong name, whatever the cause.
func (s *Service) pullMissing(ctx context.Context, caller auth.Principal, name string, progress images.Progress) (catalog.Image, error) {
	if _, err := oci.ShortName(name); err != nil {
		return catalog.Image{}, images.ErrNotOffered
	}
	image, err := s.find(ctx, caller, name, oci.Credentials{})
	if errors.Is(err, oci.ErrInvalid) {
		return catalog.Image{}, translate(err)
	} else if err != nil {
		return catalog.Image{}, images.Errorf(images.ErrNotFound, "there is no image named %q in `hob image list`; %v", name, err)
	}
	return s.keep(ctx, caller, name, image, progress)
}

func (s *Service) find(ctx context.Context, caller auth.Principal, reference string, login oci.Credentials) (*oci.Image, error) {
	return s.network.Find(ctx, oci.Pull{Reference: reference, Credentials: login, ByOperator: caller.IsOperator()})
}

// keep is for a caller who has just read the image's manifest, and so may have another's download of the same.
func (s *Service) keep(ctx context.Context, caller auth.Principal, name string, image *oci.Image, progress images.Progress) (catalog.Image, error) {
	spec := specOf(image, pulled)
	spec.Name, spec.Shared = name, image.Public && !caller.IsConfined()
	key := caller.Org + " " + image.Name + " " + image.Digest
	for other := (*flight)(nil); ; {
		if kept, ok := s.current(ctx, caller, spec); ok {
			progress.Step("%s is up to date", image.Name)
			return kept, nil
		}
		if other != nil && other.err == nil { // after a failure each tries in turn, since its caller may only have left
			return s.library.Copy(ctx, caller, other.image, spec)
		}
		f, isMine := s.join(key)
		if isMine {
			defer s.leave(key)
			f.image, f.err = s.fetch(ctx, caller, image, spec, progress)
			return f.image, f.err
		}
		progress.Step("waiting for another pull of %s", image.Name)
		select {
		case <-f.done:
			other = f
		case <-ctx.Done():
			return catalog.Image{}, context.Cause(ctx)
		}
	}
}

func (s *Service) fetch(ctx context.Context, caller auth.Principal, image *oci.Image, spec images.Spec, progress images.Progress) (catalog.Image, error) {
	job := s.converter.Begin(progress)
	defer job.Close()
	progress.Step("pulling %s (%s)", image.Name, image.Digest)
	return s.store(ctx, caller, job, image, spec, progress)
}

// current returns the caller's image of that name, if it is the same pull.
func (s *Service) current(ctx context.Context, caller auth.Principal, spec images.Spec) (catalog.Image, bool) {
	kept, err := s.library.Find(ctx, caller, spec.Name)
	return kept, err == nil && kept.Source == spec.Source && kept.Digest == spec.Digest
}

func (s *Service) join(key string) (f *flight, isMine bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if f = s.flights[key]; f == nil {
		f, isMine = &flight{done: make(chan struct{})}, true
		s.flights[key] = f
	}
	return f, isMine
}

func (s *Service) leave(key string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	close(s.flights[key].done)
	delete(s.flights, key)
}
