package sprite

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"

	"github.com/hob/hob/internal/capacity"
	"github.com/hob/hob/internal/catalog"
	"github.com/hob/hob/internal/disk"
	"github.com/hob/hob/internal/disk/nbd"
	"github.com/hob/hob/internal/guest"
	"github.com/hob/hob/internal/pool"
)

// tidyVolume leaves a volume that has no user with an empty journal, which a reader could not replay, and at least size.
func (m *Manager) tidyVolume(ctx context.Context, id string, size int64) error {
	w, err := m.takeVolume(ctx, id, checkUnattached(ctx))
	if err != nil {
		return err
	}
	if err = w.disk.Sync(ctx); err == nil && size > w.disk.Size() {
		err = w.grow(ctx, size)
	}
	if errors.Is(err, errReopen) {
		w.abandon()
		m.settleLater(id)
		return err
	}
	// After a growth that was cut short, the disk is larger than the record says, and the file system may not be.
	if was := w.lease.Head().Volume; err == nil && (string(w.disk.Root()) != was.CleanRoot || w.disk.Size() != was.SizeBytes) {
		err = m.mountOnce(ctx, w.disk)
	}
	if err == nil {
		_, err = m.opts.Catalog.ChangeVolume(ctx, id, func(_ *catalog.Head, v *catalog.Volume) error {
			v.SizeBytes = w.disk.Size()
			return nil
		})
	}
	if err != nil {
		w.finishLater(false)
		return err
	}
	return w.finish(ctx, true)
}

var errReopen = errors.New("grow its disk")

func (w *volumeWriter) grow(ctx context.Context, size int64) error {
	w.closeDisk()
	head := w.lease.Head()
	cut, err := w.manager.opts.Disks.Grow(ctx, head.Lineage(), size)
	if err == nil {
		err = w.lease.Publish(ctx, cut)
	}
	if err == nil {
		err = w.open(ctx)
	}
	if err != nil {
		return fmt.Errorf("%w: %w", errReopen, err)
	}
	return nil
}

// mountOnce mounts, grows and unmounts a file system, which a reader may not do.
func (m *Manager) mountOnce(ctx context.Context, volume *disk.Volume) error {
	ctx, release, err := m.takeDiffTurn(ctx)
	if err != nil {
		return err
	}
	defer release()
	return m.mountAside(ctx, volume, guest.MountVolume{Tidying: true}, func(*guest.Client) {})
}

// mountAside has a file system mounted during use. The host parses none, so that is in a throwaway machine with no network.
func (m *Manager) mountAside(ctx context.Context, volume nbd.Device, how guest.MountVolume, use func(*guest.Client)) error {
	ticket := m.room.NewTicket()
	if err := ask(ctx, ticket, capacity.Request{Kind: capacity.ForErrand, Bytes: m.opts.DefaultShape.BootBytes()}); err != nil {
		return err
	}
	defer ticket.Move(capacity.Absent)
	image := m.opts.Pool.Image()
	base, err := openScratch(ctx, m.opts.Disks, disk.Root(image.Root))
	if err != nil {
		return err
	}
	defer base.Close()
	g, err := m.opts.Booter.Boot(ctx, "tidy-"+strings.ToLower(rand.Text()), m.opts.DefaultShape, base, pool.BootRequest("", "", image.ImageRef))
	if err != nil {
		return fmt.Errorf("start the machine that mounts it: %w", err)
	}
	defer g.Close()
	ticket.Attach(func() int64 { return g.Machine.Usage().HostBytes() }, nil)
	if err = g.Machine.Attach(ctx, 0, volume); err == nil {
		how.Size, how.Path = volume.Size(), "/run/volume"
		err = g.Agent.MountVolume(ctx, how)
	}
	if err == nil {
		use(g.Agent)
		err = g.Agent.UnmountVolume(ctx, 0)
	}
	if said, ok := errors.AsType[*guest.Error](err); ok {
		return errorf(ErrInvalid, "the volume's file system cannot be used (%v); attach it as writable to a sprite that is cold (`hob sleep --cold`), and mend it there with e2fsck", said)
	}
	return err
}
