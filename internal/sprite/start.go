package sprite

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/hob/hob/internal/catalog"
	"github.com/hob/hob/internal/disk"
	"github.com/hob/hob/internal/guest"
	"github.com/hob/hob/internal/kit"
	"github.com/hob/hob/internal/memory"
	"github.com/hob/hob/internal/pool"
	"github.com/hob/hob/internal/vm"
)

// unusableError says why saved memory will never wake, as opposed to not just now.
type unusableError struct{ error }

func (s *sprite) start(ctx context.Context) state {
	began := time.Now()
	err := s.getMachine(ctx)
	s.manager.noteStart(ctx, FromCold, began, err)
	settings := s.currentSettings()
	if err == nil {
		s.manager.notices.setBootFailure(settings.ID, "")
		return running
	}
	if s.dropSavedIfWritten(); ctx.Err() != nil {
		return syncing
	}
	s.noteRefusal(err)
	_, full := errors.AsType[*CapacityError](err)
	if !full && !errors.Is(err, ErrNotFound) && !errors.Is(err, errClosing) && !errors.Is(err, ErrDraining) {
		s.log.Error("cannot start", "error", err)
		s.manager.notices.setBootFailure(settings.ID, "its last start failed: "+err.Error())
		err = errorf(ErrUnavailable, "sprite %s cannot start: %v", settings.Name, err)
	}
	s.update(func() {
		s.failures, s.failure = s.failures+1, err
		s.fresh = s.fresh && (s.reboot || !full) // a restart that was refused must not happen later
		s.standDownLocked()
	})
	return syncing
}

// getMachine restores the sprite's memory if it can, and otherwise boots it.
func (s *sprite) getMachine(ctx context.Context) error {
	if err := s.checkPlace(); err != nil {
		return err
	}
	if err := s.takeDisk(ctx); err != nil {
		return err
	}
	if err := s.openMounts(ctx); err != nil {
		return err
	}
	if err := s.admit(ctx); err != nil {
		return err
	}
	var fresh bool
	s.update(func() { fresh, s.evicting, s.warmSince = s.fresh, false, time.Time{} })
	loss := "its processes but none of its files"
	if record := s.unspentMemory(); record != nil && record.Unsynced {
		loss = "its processes and what it had not synced"
	}
	var lost error
	if !fresh {
		woke, err := s.wakeFromMemory(ctx)
		if _, unusable := errors.AsType[unusableError](err); woke || err != nil && !unusable {
			return err
		}
		lost = err
	}
	err := s.boot(ctx, fresh)
	if lost != nil && s.unspentMemory() == nil { // otherwise the next start tries it again
		s.report("it was rebooted, and lost " + loss + ", because its saved memory cannot be used: " + lost.Error())
	}
	s.update(func() { s.fresh = s.fresh && (!fresh || err != nil) })
	return err
}

// unspentMemory is the saved machine that a start would try, if there is one.
func (s *sprite) unspentMemory() *catalog.Memory {
	if s.saved != nil {
		return &s.saved.record
	} else if s.lease == nil {
		return nil
	}
	return s.lease.Head().Unretired()
}

func (s *sprite) boot(ctx context.Context, asked bool) error {
	m, hadMemory := s.manager, s.unspentMemory() != nil
	if err := s.growDisk(ctx); err != nil {
		return err
	}
	settings := s.currentSettings()
	request := pool.BootRequest(settings.ID, settings.Name, settings.Image)
	request.Confine = confinementOf(settings.Privileges)
	g, err := m.opts.Booter.Boot(ctx, settings.ID, m.shapeOf(settings), s.volume, request)
	if err != nil {
		if problem := s.volume.Status().Problem; problem != "" {
			err = fmt.Errorf("%s: %w", problem, err)
		}
		return err
	}
	// Memory is given up only now, so that a host that can start no machine at all does not cost a sprite its processes.
	if err := s.retireMemory(); err != nil {
		return errors.Join(err, g.Close())
	}
	g.Privileges = settings.Privileges.Key()
	if err := s.equip(s.untilQuit, g, nil); err != nil {
		s.spares = nil
		return errors.Join(err, g.Close())
	}
	s.noteBoot(asked, hadMemory)
	s.adopt(g)
	return nil
}

// wakeFromMemory reports false, and no error, for a sprite that has none.
func (s *sprite) wakeFromMemory(ctx context.Context) (woke bool, err error) {
	record, from, err := s.findMemory(ctx)
	if from == nil {
		return false, err
	}
	machine := cmp.Or(s.saved, &saved{draft: from, record: record, writes: s.disks(s.volume).Status().Writes})
	// From here on the guest's kernel may write to the disk, after which only this machine has memory that matches it.
	// So nothing but a delete interrupts.
	ctx, settings := s.untilQuit, s.currentSettings()
	load := func() (*pool.Guest, error) {
		shape := vm.Shape{CPUs: record.CPUs, MemoryMB: record.MemoryMB}
		return s.manager.opts.Booter.Wake(ctx, settings.ID, record.Origin, shape, s.volume, snapshotOf(from), s.sparesFor(record)...)
	}
	g, err := load()
	if err != nil && ctx.Err() == nil && s.disks(s.volume).Status().Writes == machine.writes {
		// A boot would follow, so a fault of the moment, such as a VMM that was killed, would cost the processes.
		s.log.Warn("its saved memory did not wake, and is tried once more", "error", err)
		g, err = load()
	}
	if err != nil {
		if machine != s.saved {
			from.Release()
		}
		return false, s.judge(err)
	}
	answers := s.loadAnswers(from)
	s.saved = machine // to be published again if retiring it fails, since that may yet have landed
	if err := s.retireMemory(); err != nil {
		return false, errors.Join(err, g.Close())
	}
	waking, identity := guest.FromCold, guest.Identity{}
	if record.Of != settings.ID {
		waking, identity = guest.AsFork, pool.IdentityOf(settings.ID, settings.Name)
	}
	if err := s.despiteStalls(ctx, func(ctx context.Context) error { return g.Agent.Wake(ctx, waking, identity) }); err != nil {
		return false, s.judge(errors.Join(err, g.Close()))
	}
	g.Privileges, s.answers = record.Privileges, answers
	_ = s.equip(ctx, g, record.Volumes) // its processes ran without any that is new, and its problem tells
	s.adopt(g)
	return true, nil
}

func (s *sprite) judge(failure error) error {
	if s.untilQuit.Err() != nil {
		return failure
	}
	return unusableError{failure}
}

// findMemory returns the saved machine that matches the open disk, if there is one.
func (s *sprite) findMemory(ctx context.Context) (catalog.Memory, *memory.Copy, error) {
	privileges := s.currentSettings().Privileges.Key()
	if s.saved != nil && s.saved.record.Privileges != privileges {
		return s.saved.record, nil, unusableError{errOtherPrivileges}
	}
	if s.saved != nil { // the disk has been open, and unwritten, since that save
		return s.saved.record, s.saved.draft, nil
	}
	record := s.lease.Head().Unretired()
	var err error
	switch {
	case record == nil:
		return catalog.Memory{}, nil, nil
	case s.volume.Status().UnsyncedBytes > 0 || string(s.volume.Root()) != record.Disk:
		err = errors.New("its disk was written after the memory was saved")
	case record.Privileges != privileges:
		err = errOtherPrivileges
	case record.Format != memory.Format:
		err = fmt.Errorf("it has format %d, and this hob reads %d", record.Format, memory.Format)
	default:
		err = cmp.Or(s.checkSavedMounts(record), s.manager.opts.Booter.CanWake(record.Origin))
	}
	if err != nil {
		return *record, nil, unusableError{err}
	}
	ctx, cancel := s.manager.whileStoreAnswers(ctx, uploadLimit)
	defer cancel()
	if err := s.manager.opts.Booter.Gather(ctx, record.Origin); errors.Is(err, kit.ErrGone) {
		return *record, nil, unusableError{err}
	} else if err != nil {
		return *record, nil, err
	}
	stored := memory.Stored{Root: disk.Root(record.Root), RAMBytes: int64(record.MemoryMB) << 20, StateBytes: record.StateBytes}
	from, err := s.manager.opts.Memory.Fetch(ctx, stored)
	s.manager.opts.Memory.Claim(stored.Root, s.currentSettings().ID)
	if isDamage(err) {
		err = unusableError{err}
	}
	return *record, from, err
}

// retireMemory comes before any process runs, or a crash could bring back a past that has been lived through.
func (s *sprite) retireMemory() error {
	if !s.mayBeAsleep && s.lease.Head().Unretired() == nil {
		s.dropSaved()
		return nil
	}
	ctx, cancel := context.WithTimeout(s.untilQuit, guestLimit)
	defer cancel()
	for {
		err := s.lease.Awake(ctx)
		if err == nil {
			s.mayBeAsleep = false
			s.dropSaved()
		}
		if err == nil || ctx.Err() != nil || errors.Is(err, catalog.ErrFenced) {
			return err
		}
		select {
		case <-time.After(time.Second):
		case <-ctx.Done():
		}
	}
}
