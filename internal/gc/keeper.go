package gc

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hob/hob/internal/catalog"
	"github.com/hob/hob/internal/seal"
)

// ErrStopping ends the jobs that are under way when a Keeper is closed.
var ErrStopping = errors.New("the server is shutting down; run this again once it is back")

// Progress is told what a job is doing. It is called often and concurrently.
type Progress func(step string)

// KeeperOptions are a Keeper's parts.
type KeeperOptions struct {
	Options
	Master   seal.MasterKey
	Uploads  *Meter        // the store as this host's disks use it
	Interval time.Duration // between collections; 0 for none in the background
	Fleet    Fleet         // nil on a lone host
	// After follows each collection that succeeds, to measure what is left. It may be nil.
	After func(context.Context) error
	// Ended is told of each collection that was not called off. It may be nil.
	Ended func(Collected, error)
}

// Keeper is one host's care of its store. It collects when that is due, and checks, measures and copies when asked.
type Keeper struct {
	collector *Collector
	catalog   *catalog.Catalog
	uploads   *Meter
	fleet     Fleet
	after     func(context.Context) error
	ended     func(Collected, error)
	log       *slog.Logger

	masterMu sync.RWMutex // held while the key is used, so that a rotation is never taken for damage
	master   seal.MasterKey

	// Jobs of one kind take turns, which bounds their memory.
	checking, measuring, copying, collecting chan struct{}

	life context.Context
	end  context.CancelCauseFunc
	mu   sync.Mutex // orders the start of a job and Close
	jobs sync.WaitGroup
}

// NewKeeper returns at once, whatever state the store is in.
func NewKeeper(opts KeeperOptions) *Keeper {
	k := &Keeper{
		collector: New(opts.Options), catalog: opts.Catalog, master: opts.Master, uploads: opts.Uploads, fleet: opts.Fleet, after: opts.After, log: opts.Log,
		ended:    opts.Ended,
		checking: make(chan struct{}, 1), measuring: make(chan struct{}, 2), copying: make(chan struct{}, 1), collecting: make(chan struct{}, 1),
	}
	k.life, k.end = context.WithCancelCause(context.Background())
	if opts.Interval > 0 {
		k.jobs.Go(func() { k.collectWhenDue(opts.Interval) })
	}
	return k
}

// Close ends every job and waits for it.
func (k *Keeper) Close() error {
	k.mu.Lock()
	k.end(ErrStopping)
	k.mu.Unlock()
	k.jobs.Wait()
	return nil
}

// ChangeMaster runs a rotation of the master key. Even if it fails, rotate returns the key to go on with.
func (k *Keeper) ChangeMaster(rotate func(current seal.MasterKey) (seal.MasterKey, error)) (err error) {
	k.masterMu.Lock()
	defer k.masterMu.Unlock()
	k.master, err = rotate(k.master)
	return err
}

func (k *Keeper) ledger(ctx context.Context) (*catalog.Ledger, error) {
	k.masterMu.RLock()
	defer k.masterMu.RUnlock()
	return k.catalog.Ledger(ctx, k.master)
}

func runJob[Result any](ctx context.Context, k *Keeper, turns chan struct{}, progress Progress, job func(context.Context) (Result, error)) (result Result, err error) {
	k.mu.Lock()
	if k.life.Err() != nil {
		k.mu.Unlock()
		return result, ErrStopping
	}
	k.jobs.Add(1)
	k.mu.Unlock()
	defer k.jobs.Done()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(k.life, func() { cancel(ErrStopping) })()

	progress("waiting for an earlier run to end")
	select {
	case turns <- struct{}{}:
		defer func() { <-turns }()
	case <-ctx.Done():
		return result, context.Cause(ctx)
	}
	progress("reading the store")
	if result, err = job(ctx); err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	return result, err
}

func unwatched(string) {}

// counting returns a function that reports one more of total as done.
func (p Progress) counting(what string, total int) func() {
	var done atomic.Int64
	return func() { p(fmt.Sprintf("%s: %d of %d", what, done.Add(1), total)) }
}

// Collect runs a collection now.
func (k *Keeper) Collect(ctx context.Context, progress Progress) (Collected, error) {
	return runJob(ctx, k, k.collecting, progress, func(ctx context.Context) (Collected, error) {
		progress("collecting")
		k.uploads.reset()
		result, err := k.collector.Collect(ctx)
		if k.ended != nil && ctx.Err() == nil && !errors.Is(err, catalog.ErrSuperseded) {
			k.ended(result, err)
		}
		if err == nil {
			k.uploads.kept.Store(result.KeptBytes)
			k.log.InfoContext(ctx, "collected", "freed_bytes", result.FreedBytes, "kept_bytes", result.KeptBytes)
		}
		if err == nil && k.after != nil {
			progress("measuring storage")
			if err := k.after(ctx); err != nil && ctx.Err() == nil {
				k.log.WarnContext(ctx, "cannot bring usage up to date, so it may count the last sizes of storage until the next collection", "error", err)
			}
		}
		return result, err
	})
}
