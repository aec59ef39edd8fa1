package envd

import (
	"context"
	"errors"
	"iter"
	"time"

	"github.com/hob/hob/internal/sandbox"
)

const (
	// searchWait is how long a signed URL waits for its turn to be tried against all sandboxes.
	searchWait = 5 * time.Second
	// maxSearches bounds the connections that strangers can hold by waiting.
	maxSearches = 64
)

var errBusySearching = errors.New("too many signed URLs are being checked; try again")

var searches = newSignerSearch()

// signerSearch finds whose token made a signature, which takes a hash for each sandbox.
type signerSearch struct{ waiting, turn chan struct{} }

func newSignerSearch() signerSearch {
	return signerSearch{waiting: make(chan struct{}, maxSearches), turn: make(chan struct{}, 1)}
}

// find tries the few that are in memory at once, so that no stranger delays their URLs. All the others may be many, and
// need the store, so one request at a time tries those.
func (s signerSearch) find(ctx context.Context, signed *signature, inMemory, all iter.Seq[sandbox.Sandbox]) (sandbox.Sandbox, error) {
	if box, err := signed.signerAmong(inMemory); err == nil {
		return box, nil
	}
	select {
	case s.waiting <- struct{}{}:
		defer func() { <-s.waiting }()
	default:
		return sandbox.Sandbox{}, errBusySearching
	}
	ctx, cancel := context.WithTimeout(ctx, searchWait)
	defer cancel()
	select {
	case s.turn <- struct{}{}:
		defer func() { <-s.turn }()
		return signed.signerAmong(all)
	case <-ctx.Done():
		return sandbox.Sandbox{}, errBusySearching
	}
}

func (s *signature) signerAmong(boxes iter.Seq[sandbox.Sandbox]) (sandbox.Sandbox, error) {
	for box := range boxes {
		if s.isBy(box.AccessToken) {
			return box, nil
		}
	}
	return sandbox.Sandbox{}, errBadSignature
}
