// Package interpreter keeps the code interpreter's template: the image code-interpreter, saved with its kernels running.
package interpreter

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/hob/hob/internal/auth"
	"github.com/hob/hob/internal/catalog"
	"github.com/hob/hob/internal/images"
	"github.com/hob/hob/internal/interpreter/inguest"
)

const (
	// source tells a template that was made here from an image that someone gave its name.
	source = "the image " + inguest.Image + ", with its kernels running"
	// warmingLimit includes storing the image.
	warmingLimit = time.Hour
	// remakeInterval keeps unlike hosts from replacing each other's template at every create.
	remakeInterval = 10 * time.Minute
)

// ErrTaken means that the template's name is another image's.
var ErrTaken = errors.New("another image has the template's name")

// Options are the parts of Templates.
type Options struct {
	Images *images.Library
	// Suits reports whether a machine that ran on an origin is as this host would start one.
	Suits func(catalog.Origin) bool
	Log   *slog.Logger
}

// Templates makes each organization's template when it is first needed. It is safe for concurrent use.
type Templates struct {
	opts       Options
	background context.Context // ends at Close
	stop       context.CancelFunc
	warmers    sync.WaitGroup

	mu     sync.Mutex
	latest map[string]*warming // by organization
}

// warming is one making of a template, which all who want it share.
type warming struct {
	build string // of the image, if the store had that
	done  chan struct{}
	// These are set before done is closed.
	endedAt  time.Time
	template catalog.Image
	err      error
}

// New returns Templates, and makes them a source of the library.
func New(opts Options) *Templates {
	t := &Templates{opts: opts, latest: map[string]*warming{}}
	t.background, t.stop = context.WithCancel(context.Background())
	opts.Images.AddSource(func(ctx context.Context, caller auth.Principal, name string, progress images.Progress) (catalog.Image, error) {
		if name != inguest.Template {
			return catalog.Image{}, images.ErrNotOffered
		}
		progress.Step("Starting the kernels of %s, to save them as %s", inguest.Image, inguest.Template)
		return t.Find(ctx, caller)
	})
	return t
}

// Close ends the warmings that are under way.
func (t *Templates) Close() error {
	t.mu.Lock()
	t.stop()
	t.mu.Unlock()
	t.warmers.Wait()
	return nil
}

// Find returns the template, having made it if it was missing or outdated. That goes on if the caller leaves.
func (t *Templates) Find(ctx context.Context, caller auth.Principal) (catalog.Image, error) {
	asked, everyone := time.Now(), auth.Principal{Org: caller.Org}
	old, err := t.opts.Images.Find(ctx, caller, inguest.Template)
	switch {
	case errors.Is(err, images.ErrNotFound):
		if _, err := t.opts.Images.Find(ctx, everyone, inguest.Template); err == nil {
			return old, errNotShared
		}
	case err != nil:
		return old, err
	case old.Source != source:
		return old, ErrTaken
	}
	if caller.ReadOnly {
		return old, err
	}
	exists := err == nil
	from, err := t.opts.Images.Find(ctx, everyone, inguest.Image)
	if exists && (err != nil || old.Digest == from.Build && old.Memory != nil && t.opts.Suits(old.Memory.Origin)) {
		return old, nil //nolint:nilerr // with no image to make it from, the old one serves
	}
	since := asked
	if exists {
		since = asked.Add(-remakeInterval)
	}
	w := t.join(caller.Org, from.Build, since, asked)
	select {
	case <-ctx.Done():
		return catalog.Image{}, context.Cause(ctx)
	case <-w.done:
	}
	switch {
	case exists && (w.err != nil || w.endedAt.Before(asked)):
		return old, nil //nolint:nilerr // at worst its sandboxes boot, and start their own kernels
	case w.err == nil && caller.IsConfined() && !t.opts.Images.IsShared(caller.Org, w.template):
		return catalog.Image{}, errNotShared
	}
	return w.template, w.err
}

var errNotShared = images.Errorf(images.ErrNotFound, "the image %s is not shared with tokens that have a prefix; see `hob image share`", inguest.Template)

// join returns the warming that is under way, or ended while the caller looked, or was of that build and ended after
// since. Otherwise it starts one.
func (t *Templates) join(org, build string, since, asked time.Time) *warming {
	t.mu.Lock()
	defer t.mu.Unlock()
	if w := t.latest[org]; w != nil && (w.endedAt.IsZero() || w.endedAt.After(asked) || w.build == build && w.endedAt.After(since)) {
		return w
	}
	w := &warming{build: build, done: make(chan struct{})}
	if t.background.Err() != nil {
		w.err = images.Errorf(images.ErrUnavailable, "the server is shutting down; try again once it is back")
		close(w.done)
		return w
	}
	t.latest[org] = w
	t.warmers.Go(func() {
		ctx, cancel := context.WithTimeout(t.background, warmingLimit)
		defer cancel()
		template, err := t.opts.Images.Safely(func() (catalog.Image, error) { return t.warm(ctx, org) })
		if err != nil && !errors.Is(err, images.ErrNotFound) && t.background.Err() == nil {
			t.opts.Log.Warn("cannot make the code interpreter's template", "org", org, "error", err)
		}
		t.mu.Lock()
		defer t.mu.Unlock()
		w.template, w.err, w.endedAt = template, err, time.Now()
		if err == nil {
			w.build = template.Digest
		}
		close(w.done)
	})
	return w
}
