package template

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"strings"

	"github.com/google/uuid"

	"github.com/hob/hob/internal/auth"
	"github.com/hob/hob/internal/catalog"
	"github.com/hob/hob/internal/images"
	"github.com/hob/hob/internal/sandbox"
)

// Snapshot saves a sandbox that runs, and goes on running, as a template. With no reference it gets a new name.
func (s *Service) Snapshot(ctx context.Context, caller auth.Principal, box sandbox.Sandbox, reference string, diskOnly bool) (catalog.Image, error) {
	if !box.IsRunning() { // copying its memory could wake it
		return catalog.Image{}, sandbox.ErrPaused
	} else if reference == "" {
		reference = "snapshot-" + strings.ToLower(rand.Text()[:12])
	}
	name, tags, err := newName(caller, reference, nil)
	if err != nil {
		return catalog.Image{}, err
	}
	return s.opts.Images.Snapshot(ctx, caller, box.Settings.Name, images.Spec{
		Name: name.image(tags[0]), Source: "sandbox " + box.ID,
		Template: &catalog.ImageTemplate{
			BuildID: uuid.NewString(), Sandbox: box.ID, User: box.User, Workdir: box.Workdir,
			CPUs: box.Settings.CPUs, MemoryMB: box.Settings.MemoryMB, Variables: box.Settings.Environment,
		},
	}, diskOnly)
}

// Snapshots returns them newest first. Each filter may be empty.
func (s *Service) Snapshots(ctx context.Context, caller auth.Principal, sandboxID, reference string) (found []catalog.Image, err error) {
	if reference == "" {
		found, err = s.opts.Images.List(ctx, caller)
	} else if t, failure := s.Get(ctx, caller, reference); !errors.Is(failure, images.ErrNotFound) {
		found, err = t.Images, failure
	}
	_, wanted := split(caller.Org, strings.ToLower(reference))
	found = slices.DeleteFunc(found, func(image catalog.Image) bool {
		_, tag := NameOf(image)
		t := image.Template
		return t == nil || t.Sandbox == "" || sandboxID != "" && t.Sandbox != sandboxID || wanted != "" && tag != wanted
	})
	slices.SortStableFunc(found, func(a, b catalog.Image) int { return b.CreatedAt.Compare(a.CreatedAt) })
	return found, err
}
