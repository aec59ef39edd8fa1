package sandbox

import (
	"context"
	"errors"

	"github.com/hob/hob/internal/auth"
	"github.com/hob/hob/internal/catalog"
	"github.com/hob/hob/internal/sprite"
)

// maxSeen is how many sandboxes a host remembers the way to.
const maxSeen = 16384

// Find returns the sandbox with that id, whoever asks. It wakes nothing, and needs no store for one that it has found
// before and that is not cold. One that is past its deadline is already what it is about to become.
func (s *Service) Find(ctx context.Context, id string) (Sandbox, error) {
	entry, err := s.locate(ctx, id)
	if err != nil {
		return Sandbox{}, err
	}
	return s.look(ctx, entry)
}

// Get is Find, among the sandboxes that the caller may use.
func (s *Service) Get(ctx context.Context, caller auth.Principal, id string) (Sandbox, error) {
	entry, err := s.locate(ctx, id)
	if err != nil {
		return Sandbox{}, err
	} else if !allows(caller, entry) {
		return Sandbox{}, errNoSandbox(id)
	}
	box, err := s.look(ctx, entry)
	if err == nil && !box.isWithin(caller) {
		return Sandbox{}, errNoSandbox(id)
	}
	return box, err
}

func (b Sandbox) isWithin(caller auth.Principal) bool {
	return caller.Reaches(sprite.SubjectOf(b.Settings))
}

// allows judges what it can without reading the sprite.
func allows(caller auth.Principal, entry catalog.SandboxEntry) bool {
	return entry.Org == caller.Org && caller.Names(entry.Name).Allow
}

func (b Sandbox) entry() catalog.SandboxEntry {
	return catalog.SandboxEntry{ID: b.ID, Org: b.Settings.Org, Name: b.Settings.Name, SpriteID: b.Settings.ID}
}

func (s *Service) locate(ctx context.Context, id string) (catalog.SandboxEntry, error) {
	if box, ok := s.seen.Get(id); ok {
		return box.entry(), nil
	} else if !catalog.IsSandboxID(id) {
		return catalog.SandboxEntry{}, errNoSandbox(id)
	}
	ctx, cancel := context.WithTimeout(ctx, recordLimit)
	defer cancel()
	for entry, err := range s.Catalog.SandboxEntries(ctx, id+".") {
		return entry, unavailable(err)
	}
	return catalog.SandboxEntry{}, errNoSandbox(id)
}

func unavailable(err error) error {
	if err == nil {
		return nil
	}
	return errorf(sprite.ErrUnavailable, "%v", err)
}

// read returns a sandbox as it is stored, even if it is overdue or being deleted.
func (s *Service) read(ctx context.Context, entry catalog.SandboxEntry) (Sandbox, error) {
	info, err := s.Sprites.Get(ctx, sprite.Ref{Org: entry.Org, Name: entry.Name})
	if errors.Is(err, sprite.ErrNotFound) || err == nil && (info.ID != entry.SpriteID || info.Sandbox == nil) {
		s.forget(entry.ID)
		return Sandbox{}, errNoSandbox(entry.ID)
	} else if err != nil {
		return Sandbox{}, err
	}
	return s.remember(info), nil
}

func (s *Service) remember(info sprite.Info) Sandbox {
	box := sandboxOf(info)
	s.seen.Add(box.ID, box)
	return box
}

// look does not wait for an alarm, which rings up to a second late.
func (s *Service) look(ctx context.Context, entry catalog.SandboxEntry) (Sandbox, error) {
	box, err := s.read(ctx, entry)
	if err != nil {
		return box, err
	}
	if isDoomed(box.Settings) || box.isOverdue() && !box.Settings.PausesAtDeadline() {
		return Sandbox{}, errNoSandbox(entry.ID)
	}
	if box.isOverdue() {
		pauseAtDeadline(&box.Sandbox)
		record := box.Sandbox
		box.Settings.Sandbox = &record
		box.DueAt = box.Settings.SandboxDue(box.Pause.At)
	}
	return box, nil
}
