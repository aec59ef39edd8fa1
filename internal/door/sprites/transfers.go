package sprites

import (
	"errors"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/hob/hob/internal/auth"
)

// A host runs only a few exports and imports at once. These keep one client from holding them all, or one for nothing.
const (
	maxTransfersOfPrefix = 2
	// A client may fall maxTransferLag behind minTransferRate, which is in bytes a second.
	minTransferRate = 32 << 10
	maxTransferLag  = 10 * time.Minute
)

// transferShares counts the exports and imports of tokens that are limited to a prefix.
type transferShares struct {
	mu   sync.Mutex
	held map[[2]string]int // by organization and prefix
}

func (s *transferShares) begin(caller auth.Principal) (end func(), err error) {
	if !caller.IsConfined() {
		return func() {}, nil
	}
	key := [2]string{caller.Org, caller.Scope()}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.held[key] >= maxTransfersOfPrefix {
		return nil, refuse(http.StatusServiceUnavailable, "unavailable",
			"tokens limited to the prefix %q may run %d exports and imports at once; try again when one has ended", caller.Scope(), maxTransfersOfPrefix)
	}
	if s.held == nil {
		s.held = map[[2]string]int{}
	}
	s.held[key]++
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.held[key]--; s.held[key] == 0 {
			delete(s.held, key)
		}
	}, nil
}

// pace is how far a client is behind minTransferRate. Only time spent waiting for it counts, and a fast start earns nothing.
type pace struct{ lag time.Duration }

func (p *pace) note(since time.Time, bytes int) {
	p.lag = max(0, p.lag+time.Since(since)-time.Duration(bytes)*time.Second/minTransferRate)
}

// pacedBody gives up on a client that sends too slowly.
type pacedBody struct {
	body io.Reader
	pace
	failure error // why the body could not be read, which is no fault of the file
}

func (b *pacedBody) Read(p []byte) (int, error) {
	if b.lag > maxTransferLag {
		b.failure = refuse(http.StatusRequestTimeout, "timeout", "the file arrives at less than %d KiB a second; send it over a faster link", minTransferRate>>10)
		return 0, b.failure
	}
	began := time.Now()
	n, err := b.body.Read(p)
	if b.note(began, n); !errors.Is(err, io.EOF) {
		b.failure = err
	}
	return n, err
}

// pacedReply gives up on a client that reads too slowly.
type pacedReply struct {
	w http.ResponseWriter
	pace
}

func (r *pacedReply) Write(p []byte) (int, error) {
	control, began := http.NewResponseController(r.w), time.Now()
	_ = control.SetWriteDeadline(began.Add(maxTransferLag - r.lag))
	defer func() { _ = control.SetWriteDeadline(time.Time{}) }()
	n, err := r.w.Write(p)
	r.note(began, n)
	return n, err
}
