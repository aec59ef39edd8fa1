package disk

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/hob/hob/internal/disk/cache"
	"github.com/hob/hob/internal/disk/hostfs"
	"github.com/hob/hob/internal/disk/pack"
	"github.com/hob/hob/internal/disk/writelog"
	"github.com/hob/hob/internal/seal"
	"github.com/hob/hob/internal/store"
)

// Options configures an Engine. Store, Keys and Dir are required.
type Options struct {
	Store store.Store
	Keys  *seal.Keyring
	Dir   string // logs and the cache go below it; one engine at a time may use it

	CacheBytes       int64         // bound on the read cache; default 20 GiB
	MaxLag           time.Duration // how far a store that keeps up may be behind; default 5 s
	MaxUnsyncedBytes int64         // how much a volume logs before its writes wait; default 512 MiB
	Log              *slog.Logger  // default: nothing is logged

	// For tests. An import fixes a disk's shape, and its descendants inherit it.
	FS         hostfs.FS // default: the real one
	ChunkSize  int64     // default 64 KiB
	LeafChunks int64     // default 1024
	PackBytes  int       // size at which a pack is closed; default 8 MiB
}

func (o Options) withDefaults() Options {
	o.CacheBytes = cmp.Or(o.CacheBytes, 20<<30)
	o.MaxLag = cmp.Or(o.MaxLag, 5*time.Second)
	o.MaxUnsyncedBytes = cmp.Or(o.MaxUnsyncedBytes, 512<<20)
	o.Log = cmp.Or(o.Log, slog.New(slog.DiscardHandler))
	o.FS = cmp.Or(o.FS, hostfs.OS())
	o.ChunkSize = cmp.Or(o.ChunkSize, 64<<10)
	o.LeafChunks = cmp.Or(o.LeafChunks, 1024)
	o.PackBytes = cmp.Or(o.PackBytes, 8<<20)
	return o
}

// Engine serves a host's volumes. They share its cache and its limits on memory.
type Engine struct {
	options Options
	codec   *pack.Codec
	cache   *cache.Cache
	logs    *writelog.Folder
	fetcher *fetcher

	// Small builds have their own turns, so that a few busy disks do not delay every other's cut.
	smallBuilds, largeBuilds, uploads *semaphore.Weighted

	ctx     context.Context
	cancel  context.CancelCauseFunc
	calls   sync.WaitGroup // Open, Import and Discard
	closing sync.Once

	mu      sync.Mutex
	volumes map[string]*Volume // nil while an ID is being opened or discarded
}

// NewEngine opens the logs and cache under o.Dir. It makes no request to the store.
func NewEngine(o Options) (*Engine, error) {
	if o.Store == nil || o.Keys == nil || o.Dir == "" {
		return nil, errors.New("a disk engine needs a store, keys and a folder")
	}
	if o.CacheBytes < 0 || o.MaxLag < 0 || o.MaxUnsyncedBytes < 0 || o.PackBytes < 0 {
		return nil, errors.New("a disk engine's cache size, lag and other limits must not be negative")
	}
	o = o.withDefaults()
	e := &Engine{
		options:     o,
		smallBuilds: semaphore.NewWeighted(maxSmallBuilds),
		largeBuilds: semaphore.NewWeighted(maxLargeBuilds),
		uploads:     semaphore.NewWeighted(maxUploads),
		volumes:     map[string]*Volume{},
	}
	var err error
	if e.codec, err = pack.NewCodec(); err != nil {
		return nil, err
	}
	if e.logs, err = writelog.OpenFolder(o.FS, filepath.Join(o.Dir, "logs"), filepath.Join(o.Dir, "set-aside")); err != nil {
		return nil, fmt.Errorf("open write logs: %w", err)
	}
	if e.cache, err = cache.Open(o.FS, filepath.Join(o.Dir, "cache"), o.CacheBytes, o.Log); err != nil {
		return nil, err
	}
	e.ctx, e.cancel = context.WithCancelCause(context.Background())
	e.fetcher = newFetcher(e.ctx, o.Store, o.Keys, e.codec, e.cache)
	return e, nil
}

// Close closes every open volume, then the cache.
func (e *Engine) Close() (err error) {
	e.closing.Do(func() {
		e.mu.Lock()
		e.cancel(ErrClosed)
		e.mu.Unlock()
		e.calls.Wait()

		e.mu.Lock()
		volumes := slices.Collect(maps.Values(e.volumes))
		e.mu.Unlock()
		for _, v := range volumes {
			err = errors.Join(err, v.Close())
		}
		e.fetcher.wait()
		err = errors.Join(err, e.cache.Close())
	})
	return err
}

// Open returns the volume at a lineage's root, plus whatever this host logged on top of it.
// If the store cannot be reached, it fails rather than waits.
func (e *Engine) Open(ctx context.Context, lineage Lineage) (v *Volume, err error) {
	if err := e.claim(lineage.ID); err != nil {
		return nil, err
	}
	defer func() { e.settle(lineage.ID, v) }()

	base, err := e.loadState(ctx, lineage.Root)
	if err != nil {
		return nil, fmt.Errorf("open disk %s: %w", lineage.ID, err)
	}
	logged := writelog.Lineage{Volume: lineage.ID, Epoch: lineage.Epoch, Root: string(lineage.Root)}
	recovery, err := e.logs.Recover(logged, base.Position, base.Size)
	if errors.Is(err, writelog.ErrDamaged) {
		err = fmt.Errorf("%w; to go on from an older state of the disk, move that file away", err)
	}
	if err != nil {
		return nil, fmt.Errorf("open disk %s: %w", lineage.ID, translateLogError(err))
	}
	return newVolume(e, lineage, base, recovery), nil
}

// CacheStats describes the read cache.
func (e *Engine) CacheStats() cache.Stats { return e.cache.Stats() }

// Pending returns the IDs that have local logs, and so may have writes that the store lacks.
func (e *Engine) Pending() ([]string, error) {
	ids, err := e.logs.Volumes()
	if err != nil {
		return nil, fmt.Errorf("list write logs: %w", err)
	}
	return ids, nil
}

// LoggedEpoch returns the latest epoch in which a volume that is not open has local logs, or 0 if it has none.
func (e *Engine) LoggedEpoch(id string) (uint64, error) {
	if err := e.claim(id); err != nil {
		return 0, err
	}
	defer e.settle(id, nil)
	epoch, err := e.logs.LastEpoch(id)
	return epoch, translateLogError(err)
}

// Discard removes the local logs of a volume that is not open, and with them its unsynced writes.
func (e *Engine) Discard(id string) error {
	if err := e.claim(id); err != nil {
		return err
	}
	defer e.settle(id, nil)
	if err := e.logs.Discard(id); err != nil {
		return fmt.Errorf("discard the write logs of %s: %w", id, err)
	}
	return nil
}

// enter admits a call that Close must wait for. The caller ends it with e.calls.Done.
func (e *Engine) enter() error {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.ctx.Err() != nil {
		return ErrClosed
	}
	e.calls.Add(1)
	return nil
}

// claim gives the caller sole use of an ID's logs, until settle.
func (e *Engine) claim(id string) error {
	if err := pack.CheckWriter(id); err != nil {
		return err
	}
	if err := e.enter(); err != nil {
		return err
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if _, taken := e.volumes[id]; taken {
		e.calls.Done()
		return fmt.Errorf("disk %s is in use; close it first", id)
	}
	e.volumes[id] = nil
	return nil
}

// settle passes a claim to a volume, or with nil gives it up.
func (e *Engine) settle(id string, v *Volume) {
	defer e.calls.Done()
	if v == nil {
		e.release(id)
		return
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	e.volumes[id] = v
}

func (e *Engine) release(id string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	delete(e.volumes, id)
}

// within returns a context that ends with either of two, and for the same cause.
func within(ctx, lifetime context.Context) (context.Context, func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(lifetime, func() { cancel(context.Cause(lifetime)) })
	return ctx, func() {
		stop()
		cancel(nil)
	}
}
