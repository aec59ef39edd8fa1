package catalog

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/hob/hob/internal/store"
)

const (
	documentsPrefix = "documents/"
	documentLimit   = 20 * time.Second
)

// Document is one record that all hosts share and each keeps in memory. One that was never written is the zero T.
// The values that it returns must not be modified.
type Document[T any] struct {
	// Consequence, if it is set before any use, is logged when the stored record is found unreadable.
	Consequence string

	catalog *Catalog
	key     string
	standIn *T
	turn    chan struct{} // held while the store is asked, so that no older version replaces a newer

	mu           sync.Mutex
	value        *T
	version      store.Version
	isUnreadable bool
	changed      chan struct{}
	freshness
}

// NewDocument returns the document at a slash-separated path. It reads nothing yet. In a fleet, once it has been
// read, it is read again as soon as another node changes it.
func NewDocument[T any](c *Catalog, path string) *Document[T] {
	return follow(newUnfollowedDocument[T](c, path))
}

func newUnfollowedDocument[T any](c *Catalog, path string) *Document[T] {
	standIn := new(T)
	return &Document[T]{catalog: c, key: documentsPrefix + path, standIn: standIn, value: standIn, turn: make(chan struct{}, 1), changed: make(chan struct{})}
}

// Cached never waits. It returns the same pointer until the document changes, and a channel that is then closed.
// If its copy is old, it begins to read a new one.
func (d *Document[T]) Cached() (*T, <-chan struct{}) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.reloadIfOldLocked()
	return d.value, d.changed
}

// IsStandIn reports whether a value from Cached is the zero T that stands for a record which has not been read, or cannot be.
func (d *Document[T]) IsStandIn(value *T) bool { return value == d.standIn }

// Load reads the document from the store.
func (d *Document[T]) Load(ctx context.Context) (*T, error) { return d.Update(ctx, nil) }

// Update changes the document. If another writer gets in between, change runs again on the newer one, which may already
// include it. An error from change is returned and nothing is written.
func (d *Document[T]) Update(ctx context.Context, change func(*T) error) (*T, error) {
	value, err := d.update(ctx, change)
	if err == nil && change != nil { // only now, since another node that is announcing waits for this one's turn
		d.catalog.announceNow(ctx, d.key)
	}
	return value, err
}

func (d *Document[T]) update(ctx context.Context, change func(*T) error) (*T, error) {
	ctx, cancel := context.WithTimeout(ctx, documentLimit)
	defer cancel()
	select {
	case d.turn <- struct{}{}:
		defer func() { <-d.turn }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	var value *T
	var version store.Version
	err := retryConflicts(ctx, func() (err error) {
		value = new(T)
		switch version, err = d.catalog.read(ctx, d.key, value); {
		case unreadable(err):
			return d.drop(err)
		case err != nil && !errors.Is(err, store.ErrNotFound):
			return err
		case change == nil:
			return nil
		}
		if err = change(value); err == nil {
			version, err = d.catalog.write(ctx, d.key, value, replacing(version))
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.askedAt, d.isUnreadable = time.Now(), false; version != d.version || d.IsStandIn(d.value) {
		d.replaceLocked(value, version)
	}
	return d.value, nil
}

func (d *Document[T]) replaceLocked(value *T, version store.Version) {
	close(d.changed)
	d.value, d.version, d.changed = value, version, make(chan struct{})
}

// drop gives up the copy, from which nothing could now be revoked, and adds the remedy to the error.
func (d *Document[T]) drop(err error) error {
	if errors.Is(err, ErrDamaged) {
		err = fmt.Errorf("%w; copy that object back from a backup, or delete it from the store and set up again what it held", err)
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if !d.isUnreadable && d.Consequence != "" {
		d.catalog.log.Error(d.Consequence, "error", err)
	}
	if d.isUnreadable = true; !d.IsStandIn(d.value) {
		d.replaceLocked(d.standIn, "")
	}
	return err
}
