package sprite

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/hob/hob/internal/capacity"
	"github.com/hob/hob/internal/catalog"
	"github.com/hob/hob/internal/disk"
	"github.com/hob/hob/internal/egress"
	"github.com/hob/hob/internal/pool"
)

// Create is CreateFrom for the image base.
func (m *Manager) Create(ctx context.Context, settings Settings, wait bool) (Info, error) {
	image := m.opts.Pool.Image()
	if asked := settings.Image.Name; asked != "" && asked != image.Name {
		return Info{}, errorf(ErrInvalid, "there is no image named %.80q; this server has %q", asked, image.Name)
	}
	return m.CreateFrom(ctx, image, settings, wait)
}

// CheckNew says why a create would be refused, whatever its image.
func (m *Manager) CheckNew(ctx context.Context, settings Settings) error {
	if err := cmp.Or(CheckName(settings.Name), checkSettings(withURLDefaults(settings), m.opts.MaxMemoryMB)); err != nil {
		return err
	}
	return m.checkFree(ctx, refOf(settings))
}

func withURLDefaults(s Settings) Settings {
	s.URLAuth, s.PrivateAccess = cmp.Or(s.URLAuth, "sprite"), cmp.Or(s.PrivateAccess, "admins")
	return s
}

// CreateFrom makes a sprite, and returns it running. With wait, a full host delays it in place of refusing it.
// The error is catalog.ErrImageGone if the image was removed or replaced before the sprite had a hold on it.
func (m *Manager) CreateFrom(ctx context.Context, image catalog.Image, settings Settings, wait bool) (Info, error) {
	settings = withURLDefaults(settings)
	if settings.Image, settings.Image.DiskBytes = image.ImageRef, 0; image.SizeBytes != m.opts.Pool.Image().SizeBytes {
		settings.Image.DiskBytes = image.SizeBytes
	}
	noteMaker(ctx, &settings, settings.Name)
	if err := m.checkOpen(); err != nil {
		return Info{}, err
	}
	if err := m.CheckNew(ctx, settings); err != nil {
		return Info{}, err
	}
	ctx, done, err := m.admitBirths(ctx, settings.Org, settings.Name)
	if err != nil {
		return Info{}, err
	}
	defer done()
	loss := m.fitProcesses(image, &settings)
	if loss != "" {
		image.Memory = nil
	} else if image.Memory != nil && !m.opts.Pool.Serves(image) {
		return m.createAwake(ctx, image, settings, wait)
	}
	// The wait comes before the name's lock, which would hold up every other request for that name.
	began := time.Now()
	ticket, err := m.admitNew(ctx, image, settings, wait)
	if err != nil {
		m.noteStart(ctx, FromNew, began, err)
		return Info{}, err
	}
	s, err := m.bear(ctx, image, &settings, ticket)
	if s == nil {
		if ticket.Move(capacity.Absent); errors.Is(err, pool.ErrNoneWaiting) {
			return m.createAwake(ctx, image, settings, wait)
		} else if errors.Is(err, catalog.ErrImageGone) {
			m.opts.Pool.Drop(image)
		} else if errors.Is(err, ErrUnavailable) {
			m.noteStart(ctx, FromNew, began, err)
		}
		return m.baseInfo(settings), err
	}
	m.noteStart(ctx, FromNew, began, nil)
	if loss != "" {
		s.report("it booted, without the processes that its image has, because " + loss)
	} else if m.shapeOf(settings) == m.opts.Pool.ShapeFor(image) {
		m.opts.Pool.Warm(image)
	}
	if int64(settings.DiskGB)<<30 > image.SizeBytes { // a disk grows only between machines
		s.update(func() {
			s.reboot = true
			s.wantLocked(s.goal)
		})
	}
	return s.info(), nil
}

// checkFree spares a machine for a name that is taken. The store has the last word.
func (m *Manager) checkFree(ctx context.Context, ref Ref) error {
	if err := m.checkHostable(ctx, ref); err != nil {
		return err
	}
	unlock, err := m.names.lock(ctx, ref)
	if err != nil {
		return err
	}
	defer unlock()
	if _, err := m.lookup(ctx, ref); err == nil {
		return errTaken(ref.Name)
	} else if !errors.Is(err, ErrNotFound) {
		return err
	}
	m.evict(ref) // another host deleted the sprite that had the name
	return nil
}

// bear returns neither a sprite nor an error if it made one just as the server began to stop.
func (m *Manager) bear(ctx context.Context, image catalog.Image, settings *Settings, ticket *capacity.Ticket) (*sprite, error) {
	unlock, err := m.names.lock(ctx, refOf(*settings))
	if err != nil {
		return nil, err
	}
	defer unlock()
	if m.find(refOf(*settings)) != nil {
		return nil, errTaken(settings.Name)
	} else if m.IsClosing() {
		return nil, errClosing
	}
	born, err := m.opts.Pool.Take(ctx, image, m.shapeOf(*settings), settings.Name)
	if errors.Is(err, pool.ErrNoneWaiting) {
		return nil, err
	} else if err != nil {
		if gone := m.opts.Catalog.ConfirmImage(ctx, image.Holder); errors.Is(gone, catalog.ErrImageGone) {
			return nil, gone
		}
		return nil, errorf(ErrUnavailable, "sprite %s cannot start: %v", settings.Name, err)
	}
	if err := checkAdmitted(ctx, *settings); err != nil {
		_ = m.opts.Pool.Discard(born)
		return nil, err
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), recordLimit)
	defer cancel()
	settings.ID, settings.CreatedAt = born.ID, time.Now().UTC().Truncate(time.Millisecond)
	settings.UpdatedAt = settings.CreatedAt
	m.claims.add(born.ID)
	lease, err := m.opts.Catalog.CreateFrom(ctx, *settings, image)
	if err != nil {
		_ = m.opts.Pool.Discard(born) // the claim stays, because the head may have been written all the same
		return nil, fromCreate(settings.Name, err)
	}
	m.emit(*settings, Event{Kind: Created, Cause: FromImage, From: image.Name})
	m.publishTo(lease, born.Volume)
	born.Volume.FlushToStore(settings.SyncWrites)
	s, err := m.activate(*settings, run, func(s *sprite) {
		if s.ticket = ticket; image.Memory != nil {
			s.answers = new(egress.Answers)
			_ = s.answers.UnmarshalBinary(born.Annex) // without them, its programs have to look names up again
			m.opts.Memory.Claim(disk.Root(image.Memory.Root), born.ID)
		}
		s.holdings, s.seenWrites = holdings{lease: lease, volume: born.Volume, guest: born.Guest}, born.Volume.Status().Writes
	})
	if err != nil {
		// The sprite exists, and the next start will find its logs.
		_, _ = born.Guest.Close(), born.Volume.Close()
		lease.Abandon()
	}
	return s, nil
}

// Update changes a sprite's settings. A new shape takes effect at its next boot.
func (m *Manager) Update(ctx context.Context, ref Ref, change func(*Settings)) (Info, error) {
	return m.UpdateIf(ctx, ref, func(s *Settings) error {
		change(s)
		return nil
	})
}

// UpdateIf is Update for a change that can refuse. Nothing is then written, and the error wraps the refusal.
func (m *Manager) UpdateIf(ctx context.Context, ref Ref, change func(*Settings) error) (Info, error) {
	unlock, err := m.names.lock(ctx, ref)
	if err != nil {
		return Info{}, err
	}
	defer unlock()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), recordLimit)
	defer cancel()
	settings, err := m.opts.Catalog.Update(ctx, ref.Org, ref.Name, func(s *Settings) error {
		if err := cmp.Or(checkReach(ctx, *s), checkUnexpired(*s)); err != nil {
			return err
		}
		limit := max(m.opts.MaxMemoryMB, s.MemoryMB, s.MemoryPolicy.LimitMB) // a larger host may have set it
		diskGB := max(s.DiskGB, int(m.imageBytes(*s)>>30))
		before := *s
		if err := change(s); err != nil {
			return errorf(err, "%v", err)
		} else if s.DiskGB != before.DiskGB && s.DiskGB < diskGB {
			return errorf(ErrInvalid, "the disk has %d GiB, and cannot shrink; it takes space only for what it holds", diskGB)
		}
		s.HadEnvironment = len(s.Environment) == 0 && (before.HadEnvironment || len(before.Environment) > 0)
		noteLabeller(ctx, before, s)
		return checkSettings(*s, limit)
	})
	if err != nil {
		return Info{}, fromCatalog(ref.Name, err)
	}
	if s := m.find(ref); s != nil && s.currentSettings().ID == settings.ID {
		s.takeSettings(settings)
	}
	return m.describe(ctx, settings, false), nil
}

// evict kills the sprite that has a name here, if any, and waits until its owner has let go of everything.
func (m *Manager) evict(ref Ref) *sprite {
	defer m.cancelResume(ref)
	s := m.find(ref)
	if s == nil {
		return nil
	}
	s.retire(quit)
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.state != cold {
		_ = s.waitLocked(context.Background())
	}
	return s
}
