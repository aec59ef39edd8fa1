package disk

import (
	"sync"
	"sync/atomic"

	"github.com/hob/hob/internal/disk/pack"
)

const (
	minReadAhead = 256 << 10 // a request costs far more than these bytes do
	maxReadAhead = 16 << 20
	maxRunBytes  = 1 << 20 // of chunks in one request
)

// stream sizes a volume's read-ahead: it doubles while each miss follows closely on the one before.
type stream struct {
	// refill is the chunk, halfway through a wide window, whose read counts as a miss. That keeps fetches ahead of the
	// reader. It is 0 if there is none.
	refill atomic.Int64

	mu     sync.Mutex
	first  int64 // the chunk whose miss began the stream
	last   int64 // the chunk last missed
	end    int64 // where the read-ahead for it stopped
	window int64 // in chunks
}

// miss returns the chunk to stop fetching at, for a request that missed at chunk and runs up to end.
func (s *stream) miss(chunk, end, chunkSize int64) (stop int64, isScan bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	least := max(minReadAhead/chunkSize, 1)
	switch {
	case s.window == 0 || chunk > s.end || chunk < s.last-s.window:
		s.first, s.window = chunk, least
	case (chunk-s.first)*chunkSize >= scanAfter:
		s.window, isScan = min(2*(chunk-s.first), scanWindow/chunkSize), true
	case chunk > s.last: // otherwise it is a concurrent request of the same stream, a little behind
		s.window = min(2*s.window, maxReadAhead/chunkSize)
	}
	// Stopping at a round number keeps a moving window from asking for one chunk at a time.
	step := min(s.window, max(maxRunBytes/chunkSize, 1))
	s.last, s.end = chunk, max(end, (chunk+s.window+step/2)/step*step)
	if s.refill.Store(0); s.window*chunkSize > maxRunBytes {
		s.refill.Store(chunk + s.window/2)
	}
	return s.end, isScan
}

func (s *stream) needsRefill(chunk int64) bool {
	return s != nil && chunk > 0 && s.refill.Load() == chunk
}

// knownRefs returns the stored chunks from first up to end, stopping at a leaf that is not in memory, which it
// starts to load.
func (f *fetcher) knownRefs(root *pack.Root, first, end int64, gets *atomic.Int64) []pack.Ref {
	refs := make([]pack.Ref, 0, max(end-first, 0)+1) // a miss puts its own in front
	for first < end {
		number := first / root.LeafChunks
		leaf, ok := f.knownLeaf(root, number)
		if !ok {
			f.loadLeafAhead(root, number, gets)
			break
		}
		next := min((number+1)*root.LeafChunks, end)
		for chunk := first; leaf != nil && chunk < next; chunk++ {
			if ref := leaf[chunk%root.LeafChunks]; !ref.IsHole() {
				refs = append(refs, ref)
			}
		}
		first = next
	}
	return refs
}

// loadLeafAhead starts to bring a leaf into memory, if that takes no waiting. Whoever needs it reports any failure.
func (f *fetcher) loadLeafAhead(root *pack.Root, number int64, gets *atomic.Int64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.flights[keyOf(root.Find(number))] != nil || !f.readAheads.TryAcquire(1) {
		return
	}
	f.running.Go(func() {
		defer f.readAheads.Release(1)
		_, _ = f.loadLeafFor(f.ctx, root, number, gets)
	})
}
