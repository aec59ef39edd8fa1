package sprite

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/hob/hob/internal/capacity"
	"github.com/hob/hob/internal/catalog"
	"github.com/hob/hob/internal/disk"
	"github.com/hob/hob/internal/egress"
	"github.com/hob/hob/internal/guest"
	"github.com/hob/hob/internal/policy"
	"github.com/hob/hob/internal/pool"
	"github.com/hob/hob/internal/usage"
	"github.com/hob/hob/internal/vm"
)

const workshopHostname = "build"

// WorkshopOptions describe a sprite that builds an image.
type WorkshopOptions struct {
	Org            string
	CPUs, MemoryMB int // 0 is the host's default
	// Image is the disk to change. Its holder is the caller's own, and has never had a writer.
	Image catalog.Image
	// Egress carries its outbound traffic until ctx ends.
	Egress func(context.Context, egress.Guest)
}

// Workshop is a sprite with no name and no record, which no request can reach and nothing restarts. It boots base,
// and has the image on a spare disk.
type Workshop struct {
	Agent *guest.Client

	volume *disk.Volume
	spares spareDisks
}

// CheckShape says why no sprite can have that many CPUs or that much memory.
func (m *Manager) CheckShape(cpus, memoryMB int) error {
	return checkSettings(Settings{CPUs: cpus, MemoryMB: memoryMB, URLAuth: "sprite", PrivateAccess: "admins"}, m.opts.MaxMemoryMB)
}

// InWorkshop calls work with a Workshop that ends when it returns. The caller must return before the Manager closes.
func (m *Manager) InWorkshop(ctx context.Context, opts WorkshopOptions, work func(context.Context, *Workshop) error) error {
	if err := m.checkOpen(); err != nil {
		return err
	}
	ctx, done, err := m.admitBirths(ctx, opts.Org, workshopHostname+" "+opts.Image.Holder)
	if err != nil {
		return err
	}
	defer done()
	room, err := m.opts.Quotas.Admit(ctx, opts.Org)
	if err != nil {
		return fromQuota(err)
	}
	shape, ticket := m.shapeOf(Settings{CPUs: opts.CPUs, MemoryMB: opts.MemoryMB}), m.room.NewTicket()
	if err := ask(ctx, ticket, capacity.Request{Kind: capacity.ForCreate, Bytes: shape.BootBytes()}); err != nil {
		return err
	}
	defer ticket.Move(capacity.Absent)
	w := new(Workshop)
	g, shut, err := m.openWorkshop(ctx, w, opts.Image, shape)
	defer shut()
	if err != nil {
		return errorf(ErrUnavailable, "cannot start the build's sprite: %v", cmp.Or(context.Cause(ctx), err))
	}

	defer m.measure(g, opts.Org, usage.Who{Name: usage.Build, Owner: callerOf(ctx).Member}, 0).Stop()

	var helpers sync.WaitGroup
	defer helpers.Wait()
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	ticket.Attach(func() int64 { return g.Machine.Usage().HostBytes() }, func(capacity.Phase, bool) {
		stop(errorf(ErrUnavailable, "the build was stopped because the host is short of memory; its finished steps are kept, so try again"))
	})
	ticket.Move(capacity.Running)
	helpers.Go(func() { w.watchRoom(ctx, room, stop) })
	standing := &egress.Standing{Subject: policy.Subject{Org: opts.Org, ID: opts.Image.Holder}}
	helpers.Go(func() {
		opts.Egress(ctx, egress.Guest{
			Network: g.Machine.Network(), Log: m.opts.Log.With("build", opts.Image.Holder),
			Standing: func() (*egress.Standing, <-chan struct{}) { return standing, nil },
		})
	})
	if err = work(ctx, w); err != nil {
		err = cmp.Or(context.Cause(ctx), err)
	}
	return err
}

// openWorkshop returns shut even if it fails.
func (m *Manager) openWorkshop(ctx context.Context, w *Workshop, image catalog.Image, shape vm.Shape) (g *pool.Guest, shut func(), err error) {
	var closers []func() error
	shut = func() {
		for _, closer := range slices.Backward(closers) {
			if err := closer(); err != nil {
				m.opts.Log.WarnContext(ctx, "cannot clear up after a build", "error", err)
			}
		}
	}
	id, base := image.Holder, m.opts.Pool.Image()
	if w.volume, err = m.opts.Disks.Open(ctx, disk.Lineage{ID: id, Epoch: catalog.FirstEpoch, Root: disk.Root(image.Root)}); err != nil {
		return nil, shut, err
	}
	closers = append(closers, func() error { return errors.Join(w.volume.Close(), m.opts.Disks.Discard(id)) })
	w.volume.Publish(func(ctx context.Context, cut disk.Cut) error {
		_, _, err := m.opts.Catalog.Amend(ctx, id, func(head *catalog.Head, _ *catalog.History) error { return head.SetDisk(cut) })
		return toDiskError(err)
	})
	root, err := openScratch(ctx, m.opts.Disks, disk.Root(base.Root))
	if err != nil {
		return nil, shut, err
	}
	closers = append(closers, root.Close)
	if g, err = m.opts.Booter.Boot(ctx, id, shape, root, pool.BootRequest("", workshopHostname, base.ImageRef)); err != nil {
		return nil, shut, err
	}
	w.Agent, w.spares = g.Agent, spareDisks{engine: m.opts.Disks, machine: g.Machine}
	closers = append(closers, func() error {
		defer w.spares.close()
		return g.Close()
	})
	return g, shut, g.Machine.Attach(ctx, guest.BuildTarget, w.volume)
}

// Step calls change with the image writable, and returns once its holder has the outcome.
func (w *Workshop) Step(ctx context.Context, change func() error) error {
	err := w.Agent.BuildBegin(ctx, guest.BuildDisk{Bytes: w.volume.Size()})
	if err == nil {
		err = change()
	}
	if err == nil {
		err = w.Agent.BuildEnd(ctx)
	}
	if err != nil {
		if problem := cmp.Or(w.volume.Status().Problem, w.spares.problem()); problem != "" {
			err = errorf(ErrUnavailable, "%s: %v", problem, err)
		}
		return err
	}
	if err := w.volume.Sync(ctx); err != nil {
		return errorf(ErrUnavailable, "store the step: %v", err)
	}
	return nil
}

// Offer attaches a throwaway copy of a root that the caller keeps from collection, for a copy to read.
func (w *Workshop) Offer(ctx context.Context, root string) (*guest.BuildDisk, error) {
	size, err := w.spares.attach(ctx, guest.BuildSource, disk.Root(root))
	return &guest.BuildDisk{Bytes: size}, err
}
