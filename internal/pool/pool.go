package pool

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"time"

	"github.com/hob/hob/internal/catalog"
	"github.com/hob/hob/internal/disk"
	"github.com/hob/hob/internal/guest"
	"github.com/hob/hob/internal/memory"
	"github.com/hob/hob/internal/vm"
)

const (
	wakeLimit = 10 * time.Second
	// unnamed is the hostname of a machine that no sprite has yet.
	unnamed = "sprite"
)

// Newborn is a running guest on a new disk. It has an id, but no head yet, so its disk has written nothing to the store.
type Newborn struct {
	ID     string
	Guest  *Guest
	Volume *disk.Volume
	// Annex is that of the saved memory which it was woken from, if it was.
	Annex []byte

	bytes int64 // of the host's memory, while it waits
}

// Options configure a Pool.
type Options struct {
	Booter *Booter
	Disks  *disk.Engine
	Memory *memory.Shelf // for images with processes
	Image  catalog.Image // base
	Shape  vm.Shape      // of the machines that wait
	Size   int           // for the default image
	Log    *slog.Logger
}

// Pool makes the machines of new sprites, ahead of time where it can.
type Pool struct {
	opts    Options
	stop    context.CancelFunc
	fillers sync.WaitGroup
	hasRoom func(bytes int64) bool

	mu          sync.Mutex
	preferred   *lane   // of the default image
	others      []*lane // the last used first
	comingBytes int64
	changed     chan struct{}
}

// New returns an empty Pool, which prefers base.
func New(opts Options) *Pool {
	return &Pool{opts: opts, stop: func() {}, preferred: &lane{image: opts.Image}, changed: make(chan struct{})}
}

// Fill keeps the pool full from now on, in the background.
func (p *Pool) Fill() {
	var ctx context.Context
	ctx, p.stop = context.WithCancel(context.Background())
	// Two, so that an image that hangs as it boots cannot hold up the default.
	p.fillers.Go(func() { p.fill(ctx, p.preferredVacancyLocked) })
	p.fillers.Go(func() { p.fill(ctx, p.otherVacancyLocked) })
}

// Image is base.
func (p *Pool) Image() catalog.Image { return p.opts.Image }

// Take returns a machine that calls itself hostname. The caller must adopt it or Discard it. For an image with
// processes, the error is ErrNoneWaiting unless one waits.
func (p *Pool) Take(ctx context.Context, image catalog.Image, shape vm.Shape, hostname string) (*Newborn, error) {
	for shape == p.ShapeFor(image) {
		n := p.takeWaiting(image)
		if n == nil {
			break
		}
		err := n.wake(ctx, image, hostname)
		if err == nil {
			return n, nil
		}
		p.opts.Log.WarnContext(ctx, "a waiting machine did not wake", "error", errors.Join(err, p.Discard(n)))
	}
	if image.Memory != nil {
		return nil, ErrNoneWaiting
	}
	return p.boot(ctx, image, shape, hostname)
}

func (n *Newborn) wake(ctx context.Context, image catalog.Image, hostname string) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), wakeLimit)
	defer cancel()
	if err := n.Guest.Machine.Resume(ctx); err != nil {
		return err
	} else if image.Memory != nil {
		return n.Guest.Agent.Wake(ctx, guest.AsFork, IdentityOf(n.ID, hostname))
	}
	return n.Guest.Agent.Resume(ctx, guest.Identity{Hostname: hostname})
}

// Discard destroys a machine that no sprite adopted, and its disk.
func (p *Pool) Discard(n *Newborn) error {
	var err error
	if n.Guest != nil {
		err = n.Guest.Close()
	}
	return errors.Join(err, n.Volume.Close(), p.opts.Disks.Discard(n.ID))
}

// Close destroys the waiting machines.
func (p *Pool) Close() (err error) {
	p.stop()
	p.fillers.Wait()
	for n := p.takeSpare(); n != nil; n = p.takeSpare() {
		err = errors.Join(err, p.Discard(n))
	}
	return err
}

// IdentityOf is what the sprite with that id and hostname knows itself by.
func IdentityOf(id, hostname string) guest.Identity {
	return guest.Identity{Hostname: hostname, MachineID: strings.ReplaceAll(strings.TrimPrefix(id, "sprite-"), "-", "")}
}

// BootRequest is how the sprite with that id and hostname boots an image.
func BootRequest(id, hostname string, image catalog.ImageRef) guest.Boot {
	return guest.Boot{Resume: guest.Resume{Identity: IdentityOf(id, hostname)}, User: image.User, Workdir: image.Workdir, Env: image.Env}
}

func (p *Pool) newDisk(ctx context.Context, image catalog.Image) (n *Newborn, err error) {
	n = &Newborn{ID: catalog.NewID()}
	if n.Volume, err = p.opts.Disks.Open(ctx, disk.Lineage{ID: n.ID, Epoch: catalog.FirstEpoch, Root: disk.Root(image.Root)}); err != nil {
		return nil, fmt.Errorf("open image %s: %w", image.Name, err)
	}
	return n, nil
}

func (p *Pool) boot(ctx context.Context, image catalog.Image, shape vm.Shape, hostname string) (*Newborn, error) {
	n, err := p.newDisk(ctx, image)
	if err != nil {
		return nil, err
	}
	if n.Guest, err = p.opts.Booter.Boot(ctx, n.ID, shape, n.Volume, BootRequest(n.ID, hostname, image.ImageRef)); err != nil {
		return nil, errors.Join(err, p.Discard(n))
	}
	return n, nil
}
