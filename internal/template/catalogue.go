package template

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/hob/hob/internal/auth"
	"github.com/hob/hob/internal/catalog"
	"github.com/hob/hob/internal/images"
)

// Template is the images and builds of one name, as far as a caller may see them.
type Template struct {
	ID     string
	Name   Name
	Images []catalog.Image // one for each tag, by name
	Builds []Build         // newest first; there is at least one
}

// Tagged returns the image that has a tag.
func (t Template) Tagged(tag string) (catalog.Image, bool) {
	for _, image := range t.Images {
		if _, has := NameOf(image); has == tag {
			return image, true
		}
	}
	return catalog.Image{}, false
}

// TagsOf returns the tags that lead to a build now.
func (t Template) TagsOf(buildID string) []string {
	tags := []string{}
	for _, image := range t.Images {
		if _, tag := NameOf(image); BuildOf(image).ID == buildID {
			tags = append(tags, tag)
		}
	}
	return tags
}

// CreatedAt is that of the oldest build that is still known.
func (t Template) CreatedAt() time.Time { return t.Builds[len(t.Builds)-1].CreatedAt }

// IsUsable is false if every build has failed, and none is under way.
func (t Template) IsUsable() bool {
	return len(t.Images) > 0 || slices.ContainsFunc(t.Builds, func(b Build) bool { return !b.hasEnded() })
}

// all returns the templates and snapshots by name. One whose last image was removed is gone, unless a build came later.
func (s *Service) all(ctx context.Context, caller auth.Principal) ([]Template, error) {
	builds, err := s.buildsOf(ctx, caller.Org) // first, so that a build which is ready has its images in the list
	if err != nil {
		return nil, err
	}
	found, err := s.opts.Images.List(ctx, caller)
	if err != nil {
		return nil, err
	}
	byName := map[Name]Template{}
	for _, b := range builds {
		if t := byName[b.Template]; owns(caller, b.Template) {
			t.Builds = append(t.Builds, b)
			byName[b.Template] = t
		}
	}
	for _, image := range found {
		if name, _ := NameOf(image); image.Template != nil {
			t := byName[name]
			if t.Images = append(t.Images, image); !slices.ContainsFunc(t.Builds, func(b Build) bool { return b.ID == image.Template.BuildID }) {
				t.Builds = append(t.Builds, BuildOf(image))
			}
			byName[name] = t
		}
	}
	var all []Template
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		t := byName[name]
		slices.SortStableFunc(t.Builds, func(a, b Build) int { return b.CreatedAt.Compare(a.CreatedAt) })
		if t.IsUsable() || t.Builds[0].Status != Ready {
			t.ID, t.Name = s.remember(caller.Org, name), name
			all = append(all, t)
		}
	}
	return all, nil
}

// List returns the templates by name, without those that are only snapshots.
func (s *Service) List(ctx context.Context, caller auth.Principal) ([]Template, error) {
	all, err := s.all(ctx, caller)
	return slices.DeleteFunc(all, func(t Template) bool {
		return !slices.ContainsFunc(t.Builds, func(b Build) bool { return !b.isSnapshot })
	}), err
}

// Get returns the template or snapshot with an id or a name, whose tag is ignored. Any other image that the caller may
// use is described as a template with one tag, whose id is its name.
func (s *Service) Get(ctx context.Context, caller auth.Principal, reference string) (Template, error) {
	given, _ := split(caller.Org, strings.ToLower(reference))
	all, err := s.all(ctx, caller)
	if err != nil {
		return Template{}, err
	}
	names := []string{"@" + caller.Scope() + "/" + given, given}
	if hasNamespace(caller.Org, reference) {
		names = names[1:]
	}
	for _, name := range names {
		if i := slices.IndexFunc(all, func(t Template) bool { return t.ID == name || t.Name == Name(name) }); i >= 0 {
			return all[i], nil
		}
	}
	image, err := s.opts.Images.Find(ctx, caller, reference)
	if errors.Is(err, images.ErrNotFound) || errors.Is(err, images.ErrInvalid) {
		return Template{}, errNoTemplate(reference)
	}
	return Describe(image), err
}

// Describe returns an image that is no template as if it were one.
func Describe(image catalog.Image) Template {
	return Template{ID: image.Name, Name: Name(image.Name), Images: []catalog.Image{image}, Builds: []Build{BuildOf(image)}}
}

func checkChangeable(caller auth.Principal, name Name, tagged ...catalog.Image) error {
	if slices.ContainsFunc(tagged, func(i catalog.Image) bool { return i.Template == nil }) {
		return images.Errorf(images.ErrForbidden, "%s is an image of hob's and no template; change it with `hob image`", name)
	} else if !owns(caller, name) {
		return images.Errorf(images.ErrForbidden, "the template %s is shared with this token, which cannot change it", name)
	}
	return nil
}

// Delete removes the tag that a reference has, or else the whole template, whose builds it stops. Sandboxes run on.
func (s *Service) Delete(ctx context.Context, caller auth.Principal, reference string) error {
	if _, tag := split(caller.Org, reference); tag != "" {
		image, err := s.findImage(ctx, caller, reference)
		if name, _ := NameOf(image); err == nil {
			err = checkChangeable(caller, name, image)
		}
		if err != nil {
			return err
		}
		return s.opts.Images.Remove(ctx, caller, image.Name)
	}
	t, err := s.Get(ctx, caller, reference)
	if err = cmp.Or(err, checkChangeable(caller, t.Name, t.Images...)); err != nil {
		return err
	}
	if s.stopJobs(caller.Org, t.Name) { // one of them may have made an image meanwhile
		if later, err := s.Get(ctx, caller, t.ID); err == nil {
			t = later
		}
	}
	if err := s.removeImages(ctx, caller, t.Images); err != nil {
		return err
	}
	return s.changeRecords(ctx, caller.Org, func(r *records) error {
		r.Builds = slices.DeleteFunc(r.Builds, func(b Build) bool { return b.Template == t.Name })
		return nil
	})
}

func (s *Service) removeImages(ctx context.Context, caller auth.Principal, doomed []catalog.Image) error {
	for _, image := range doomed {
		if err := s.opts.Images.Remove(ctx, caller, image.Name); err != nil && !errors.Is(err, images.ErrNotFound) {
			return err
		}
	}
	return nil
}

// Tag gives more tags to the build that a reference leads to, and takes them from any other.
func (s *Service) Tag(ctx context.Context, caller auth.Principal, reference string, tags []string) (buildID string, given []string, err error) {
	if tags, err = checkTags(tags); err != nil {
		return "", nil, err
	}
	image, err := s.findImage(ctx, caller, reference)
	name, _ := NameOf(image)
	if err = cmp.Or(err, checkChangeable(caller, name, image)); err != nil {
		return "", nil, err
	}
	return image.Template.BuildID, tags, s.addTags(ctx, caller, image, tags)
}

func (s *Service) addTags(ctx context.Context, caller auth.Principal, image catalog.Image, tags []string) error {
	name, had := NameOf(image)
	for _, tag := range tags {
		if tag == had {
			continue
		} else if _, err := s.opts.Images.Duplicate(ctx, caller, image, name.image(tag)); err != nil {
			return err
		}
	}
	return nil
}

// Untag removes those of the tags that a template has.
func (s *Service) Untag(ctx context.Context, caller auth.Principal, reference string, tags []string) error {
	tags, err := checkTags(tags)
	if err != nil {
		return err
	}
	t, err := s.Get(ctx, caller, reference)
	if err = cmp.Or(err, checkChangeable(caller, t.Name, t.Images...)); err != nil {
		return err
	}
	return s.removeImages(ctx, caller, slices.DeleteFunc(t.Images, func(image catalog.Image) bool {
		_, tag := NameOf(image)
		return !slices.Contains(tags, tag)
	}))
}

// Share says whether tokens with a prefix may use the tags that a template has now.
func (s *Service) Share(ctx context.Context, caller auth.Principal, reference string, shared bool) (Template, error) {
	t, err := s.Get(ctx, caller, reference)
	err = cmp.Or(err, checkChangeable(caller, t.Name, t.Images...))
	for i := 0; i < len(t.Images) && err == nil; i++ {
		t.Images[i], err = s.opts.Images.Share(ctx, caller, t.Images[i].Name, shared)
	}
	return t, err
}
