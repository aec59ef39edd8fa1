package images

import (
	"context"
	"errors"
	"runtime/debug"
	"slices"
	"sync"
	"time"

	"github.com/hob/hob/internal/auth"
	"github.com/hob/hob/internal/catalog"
)

const (
	fetchLimit         = 2 * time.Hour
	maxFetches         = 8
	maxFetchesOfPrefix = 2
	// keptEvents is how far a caller may fall behind a fetch before it misses some.
	keptEvents = 256
)

// ErrNotOffered is a Source's answer for a name that is none of its business.
var ErrNotOffered = errors.New("the source has no such image")

// Source makes a missing image, and stores it in the library. The name is canonical, and has no scope.
type Source func(ctx context.Context, caller auth.Principal, name string, progress Progress) (catalog.Image, error)

// AddSource offers missing images to one more source. Call it before any request.
func (l *Library) AddSource(source Source) { l.sources = append(l.sources, source) }

// SetLastSource is AddSource for the one that would take any name, and so is asked after the others.
func (l *Library) SetLastSource(source Source) { l.last = source }

type fetchKey struct{ org, prefix, name string }

// fetch is one asking of the sources, which all who want that image share.
type fetch struct {
	done  chan struct{}
	image catalog.Image
	err   error

	mu      sync.Mutex
	events  []Event // the latest
	count   int     // of all there have been
	changed chan struct{}
}

// Resolve is Find, but offers a missing image to the sources. Their work goes on if the caller leaves, so that a
// client which gave up waiting finds the image when it tries again.
func (l *Library) Resolve(ctx context.Context, caller auth.Principal, name string, progress Progress) (catalog.Image, error) {
	image, err := l.Find(ctx, caller, name)
	if !errors.Is(err, ErrNotFound) || catalog.ImageScope(name) != "" || caller.ReadOnly {
		return image, err
	}
	name, _ = Canonical(name) // Find has checked it
	f, err := l.join(ctx, caller, name)
	if err != nil {
		return image, err
	}
	for seen, ended := 0, false; ; {
		f.mu.Lock()
		events, changed := f.events[max(0, len(f.events)-(f.count-seen)):], f.changed
		seen = f.count
		f.mu.Unlock()
		for _, event := range events {
			progress.tell(event.Kind, event.Text)
		}
		if ended {
			return f.image, f.err
		}
		select {
		case <-changed:
		case <-f.done:
			ended = true
		case <-ctx.Done():
			return image, context.Cause(ctx)
		}
	}
}

func (l *Library) join(ctx context.Context, caller auth.Principal, name string) (*fetch, error) {
	key := fetchKey{caller.Org, caller.Scope(), name}
	l.mu.Lock()
	defer l.mu.Unlock()
	ours := 0
	for other, f := range l.fetches {
		if other == key {
			return f, nil
		} else if other.org == key.org && other.prefix == key.prefix && key.prefix != "" {
			ours++
		}
	}
	if l.background.Err() != nil {
		return nil, Errorf(ErrUnavailable, "the server is shutting down; try again once it is back")
	} else if len(l.fetches) >= maxFetches || ours >= maxFetchesOfPrefix {
		return nil, Errorf(ErrUnavailable, "a host fetches %d images at once, and %d for one prefix; try again when one has arrived", maxFetches, maxFetchesOfPrefix)
	}
	f := &fetch{done: make(chan struct{}), changed: make(chan struct{})}
	l.fetches[key] = f
	l.fetchers.Go(func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), fetchLimit)
		defer cancel()
		defer context.AfterFunc(l.background, cancel)()
		f.image, f.err = l.Safely(func() (catalog.Image, error) { return l.askSources(ctx, caller, name, f.add) })
		l.mu.Lock()
		defer l.mu.Unlock()
		delete(l.fetches, key)
		close(f.done)
	})
	return f, nil
}

// Safely fails only the making of an image if that panics, as a parser may on a caller's bytes. It is for a goroutine
// of its own, where a panic would end the server.
func (l *Library) Safely(job func() (catalog.Image, error)) (_ catalog.Image, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			l.opts.Log.Error("the making of an image panicked", "cause", cause, "stack", string(debug.Stack()))
			err = errors.New("the image was not made, because of a bug in hob; the server's log has the details")
		}
	}()
	return job()
}

func (f *fetch) add(event Event) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.events, f.count = append(f.events[max(0, len(f.events)+1-keptEvents):], event), f.count+1
	close(f.changed)
	f.changed = make(chan struct{})
}

func (l *Library) askSources(ctx context.Context, caller auth.Principal, name string, progress Progress) (catalog.Image, error) {
	if image, err := l.Find(ctx, caller, name); !errors.Is(err, ErrNotFound) { // an earlier fetch may just have ended
		return image, err
	}
	for _, source := range append(slices.Clone(l.sources), l.last) {
		if source == nil {
			continue
		} else if image, err := source(ctx, caller, name, progress); !errors.Is(err, ErrNotOffered) {
			return image, err
		}
	}
	return catalog.Image{}, errNoImage(name)
}
