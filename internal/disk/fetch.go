package disk

import (
	"context"
	"errors"
	"fmt"
	"math/big"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
	"golang.org/x/sync/singleflight"

	"github.com/hob/hob/internal/disk/cache"
	"github.com/hob/hob/internal/disk/pack"
	"github.com/hob/hob/internal/seal"
	"github.com/hob/hob/internal/store"
)

const (
	maxFetches    = 32 // ranged gets at once, for the whole host
	maxReadAheads = 16 // of which so many may be for chunks that nobody has asked for yet
	fetchTimeout  = time.Minute

	leafMemory  = 32 << 20
	rootMemory  = 8 << 20
	indexMemory = 8 << 20
)

// fetcher gets parts from the store. Those who want the same part at the same time share a request.
type fetcher struct {
	ctx   context.Context // the engine's: a fetch outlives a waiter that gives up, for the others' sake
	store store.Store
	keys  *seal.Keyring
	codec *pack.Codec
	cache *cache.Cache

	leaves     *memo[pack.Leaf]
	roots      *memo[*pack.Root]
	indexes    *memo[*pack.Index]
	indexLoads singleflight.Group
	scanned    *memo[*big.Int] // for each pack, the slots that have passed the cache

	fetches, readAheads *semaphore.Weighted
	passing             *semaphore.Weighted // bytes
	running             sync.WaitGroup

	mu      sync.Mutex
	flights map[cache.Key]*flight
}

func newFetcher(ctx context.Context, s store.Store, keys *seal.Keyring, codec *pack.Codec, c *cache.Cache) *fetcher {
	return &fetcher{
		ctx: ctx, store: s, keys: keys, codec: codec, cache: c,
		leaves: newMemo[pack.Leaf](leafMemory), roots: newMemo[*pack.Root](rootMemory), indexes: newMemo[*pack.Index](indexMemory),
		fetches: semaphore.NewWeighted(maxFetches), readAheads: semaphore.NewWeighted(maxReadAheads),
		scanned: newMemo[*big.Int](scannedMemory), passing: semaphore.NewWeighted(scanMemory),
		flights: map[cache.Key]*flight{},
	}
}

// wait returns when every flight has ended. The context must have ended, and nobody may start more.
func (f *fetcher) wait() { f.running.Wait() }

func (f *fetcher) fetchPart(ctx context.Context, kind pack.Kind, ref pack.Ref, gets *atomic.Int64) ([]byte, error) {
	f.mu.Lock()
	flight := f.flights[keyOf(ref)]
	if flight == nil || flight.kind != kind {
		flight = f.launchLocked(newPartFlight(kind, ref, gets), func() {})
	}
	f.mu.Unlock()
	return flight.result(ctx, ref)
}

// wish is a list of chunks that a reader will want, in order.
type wish struct {
	refs      []pack.Ref
	chunkSize int64
	isScan    bool
	goesOn    bool // the last ref is at the edge of the window, so the next wish will have more
	gets      *atomic.Int64
}

func (w wish) rest() wish {
	w.refs = w.refs[1:]
	return w
}

// demand returns a flight that brings the first chunk wished for, and perhaps some of those after it.
func (f *fetcher) demand(w wish) *flight {
	f.mu.Lock()
	defer f.mu.Unlock()
	if flight := f.flights[keyOf(w.refs[0])]; flight != nil {
		return flight
	}
	return f.launchRunLocked(w, func() {})
}

// readAhead starts to bring chunks, as far as that takes no waiting.
func (f *fetcher) readAhead(w wish) {
	f.mu.Lock()
	defer f.mu.Unlock()
	var coming *flight // which spares a wide window a lookup for each chunk, at each request
	for ; len(w.refs) > 0; w = w.rest() {
		if coming != nil && coming.brings(w.refs[0]) {
			continue
		} else if coming = f.flights[keyOf(w.refs[0])]; coming != nil || f.cache.Has(keyOf(w.refs[0])) {
			continue
		}
		// A scan's last run waits until it is whole.
		if w.isScan && w.goesOn && len(f.runLocked(w, scanRunBytes)) == len(w.refs) || !f.readAheads.TryAcquire(1) {
			return
		}
		f.launchRunLocked(w, func() { f.readAheads.Release(1) })
	}
}

func (f *fetcher) lacksLocked(ref pack.Ref) bool {
	return f.flights[keyOf(ref)] == nil && !f.cache.Has(keyOf(ref))
}

// runLocked returns as many of the leading chunks as one request can bring.
func (f *fetcher) runLocked(w wish, maxBytes int64) []pack.Ref {
	n, refs := 1, w.refs
	for n < len(refs) && int64(n)*w.chunkSize < maxBytes &&
		refs[n].Pack.ID == refs[0].Pack.ID && refs[n].Slot == refs[n-1].Slot+1 && f.lacksLocked(refs[n]) {
		n++
	}
	return refs[:n]
}

func (f *fetcher) launchRunLocked(w wish, landed func()) *flight {
	fl := &flight{kind: pack.KindChunk, size: w.chunkSize, gets: w.gets}
	if w.isScan {
		fl.refs = f.runLocked(w, scanRunBytes)
		fl.passing = f.mayPassLocked(fl.refs, w.chunkSize)
	}
	if !fl.passing {
		fl.refs = f.runLocked(w, maxRunBytes)
	}
	fl.refs = slices.Clone(fl.refs)
	return f.launchLocked(fl, landed)
}

func (f *fetcher) launchLocked(fl *flight, landed func()) *flight {
	fl.done, fl.read = make(chan struct{}), make(chan struct{})
	fl.unread.Store(int64(len(fl.refs)) * fl.size)
	for _, ref := range fl.refs {
		f.flights[keyOf(ref)] = fl
	}
	f.running.Go(func() {
		f.fly(f.ctx, fl)
		announce := sync.OnceFunc(func() {
			close(fl.done)
			landed()
		})
		// Otherwise the flight is forgotten first, so that whoever sees it fail and tries again starts a new one.
		if fl.passing && fl.isWhole() {
			announce()
		}
		if fl.passing {
			f.awaitReader(fl)
		}
		f.forget(fl)
		announce()
	})
	return fl
}

func (f *fetcher) forget(fl *flight) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, ref := range fl.refs {
		delete(f.flights, keyOf(ref))
	}
}

func (f *fetcher) fly(ctx context.Context, fl *flight) {
	if f.fetches.Acquire(ctx, 1) != nil {
		fl.fail(context.Cause(ctx))
		return
	}
	defer f.fetches.Release(1)
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()

	if fl.passing && f.getWithIndex(ctx, fl) {
		return
	}
	name := fl.refs[0].Pack
	index, err := f.sharedIndex(ctx, name, fl.gets)
	// A pack may be rewritten at any moment, which moves its parts, and a late put may even bring its first form back.
	// So parts are damaged only if they fail twice, each time with an index that is still the pack's afterwards.
	for failures := 0; err == nil && failures < 2; {
		fl.gets.Add(1)
		if f.getParts(ctx, fl, index); !slices.ContainsFunc(fl.errs, isUnreadable) {
			return
		}
		used := index
		fl.gets.Add(1)
		if index, err = f.loadIndex(ctx, name); err == nil && index.Equal(used) {
			failures++
		}
	}
	if err != nil {
		fl.fail(err)
	}
}

// sharedIndex returns a pack's index from memory, or from a request that may have begun earlier. It may be stale.
func (f *fetcher) sharedIndex(ctx context.Context, name *pack.Name, gets *atomic.Int64) (*pack.Index, error) {
	loaded, err, _ := f.indexLoads.Do(string(name.ID[:]), func() (any, error) {
		if index, ok := f.indexes.get(cache.Key{Pack: name.ID}); ok {
			return index, nil
		}
		gets.Add(1)
		return f.loadIndex(ctx, name)
	})
	index, _ := loaded.(*pack.Index)
	return index, err
}

// loadIndex reads a pack's index as it is now.
func (f *fetcher) loadIndex(ctx context.Context, name *pack.Name) (*pack.Index, error) {
	head, err := f.getRange(ctx, name, 0, int64(pack.MaxHeadSize))
	if err != nil {
		return nil, err
	}
	return f.parseIndex(name, head)
}

func (f *fetcher) parseIndex(name *pack.Name, head []byte) (*pack.Index, error) {
	index, err := pack.ParseIndex(f.keys, name, head)
	if err != nil {
		return nil, badObject(name, err)
	}
	f.indexes.add(cache.Key{Pack: name.ID}, index, 8*index.Slots())
	return index, nil
}

func (f *fetcher) getParts(ctx context.Context, fl *flight, index *pack.Index) {
	offset, length := index.Range(fl.refs[0].Slot, fl.refs[len(fl.refs)-1].Slot)
	data, err := f.getRange(ctx, fl.refs[0].Pack, offset, length)
	if err != nil {
		fl.fail(err)
		return
	}
	f.openParts(fl, index, data, offset)
}

// openParts gives each of a flight's parts its outcome, from the pack's bytes at offset.
func (f *fetcher) openParts(fl *flight, index *pack.Index, data []byte, offset int64) {
	fl.fail(nil)
	for i, ref := range fl.refs {
		contents, err := index.OpenInPlace(ref.Slot, data, offset)
		if err == nil {
			contents, err = f.codec.Decode(fl.kind, contents)
		}
		switch {
		case err != nil:
			fl.errs[i] = badPart(ref, err)
		case fl.kind == pack.KindChunk && int64(len(contents)) != fl.size:
			fl.errs[i] = badPart(ref, fmt.Errorf("a chunk of %d bytes, not %d", len(contents), fl.size))
		case fl.kind != pack.KindChunk || fl.passing:
			fl.contents[i] = contents
		default:
			fl.contents[i] = contents
			f.cache.Put(keyOf(ref), contents)
		}
	}
}

func (f *fetcher) getRange(ctx context.Context, name *pack.Name, offset, length int64) ([]byte, error) {
	if length == 0 {
		return nil, nil
	}
	data, err := f.store.GetRange(ctx, name.Key(), offset, length)
	switch {
	case errors.Is(err, store.ErrNotFound):
		return nil, badObject(name, errors.New("it is missing from the store"))
	case err != nil && f.ctx.Err() != nil:
		return nil, ErrClosed
	default:
		return data, err
	}
}
