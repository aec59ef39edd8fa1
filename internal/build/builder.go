// Package build makes images by carrying out plans in sprites, and keeps each step's disk for the next build.
package build

import (
	"cmp"
	"context"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/hob/hob/internal/auth"
	"github.com/hob/hob/internal/build/plan"
	"github.com/hob/hob/internal/catalog"
	"github.com/hob/hob/internal/egress"
	"github.com/hob/hob/internal/images"
	"github.com/hob/hob/internal/sprite"
)

const (
	maxBuilds         = 4
	maxBuildsOfPrefix = 2
	timeLimit         = 6 * time.Hour // without the wait for a turn
)

var errClosing = images.Errorf(images.ErrUnavailable, "the server is shutting down; the finished steps are kept, so try again once it is back")

// Options are a Builder's parts. It closes none of them.
type Options struct {
	Images  *images.Library
	Sprites *sprite.Manager
	// Scratch stores an image that has only what every sprite needs.
	Scratch func(context.Context, auth.Principal, images.Spec, images.Progress) (catalog.Image, error)
	// Egress carries a build's outbound traffic until ctx ends.
	Egress func(context.Context, egress.Guest)
	// TempDir is on a disk. What is kept there has no name.
	TempDir string
}

// Builder runs one host's builds.
type Builder struct {
	opts    Options
	open    context.Context // ends at Close
	close   context.CancelFunc
	working sync.WaitGroup

	mu      sync.Mutex
	callers []auth.Principal // one for each build under way
	left    chan struct{}    // closed when one of them ends
}

// New returns a Builder.
func New(opts Options) *Builder {
	b := &Builder{opts: opts, left: make(chan struct{})}
	b.open, b.close = context.WithCancel(context.Background())
	return b
}

// Close stops the builds that are under way.
func (b *Builder) Close() error {
	b.mu.Lock()
	b.close()
	b.mu.Unlock()
	b.working.Wait()
	return nil
}

// Request is one build.
type Request struct {
	Name   string
	Shared bool   // tokens with a prefix may use the image
	Source string // what it is built from, for people
	// Plan is given a way to find each image that it names.
	Plan func(find func(image string) (plan.Config, error)) (*plan.Plan, error)
	// Context is a tar of the files that the plan may copy.
	Context        io.Reader
	Parts          []Part
	NoCache        bool
	CPUs, MemoryMB int // 0 is the host's default

	// Found are images that the caller has looked up already, by the names that the plan gives them.
	Found map[string]catalog.Image
	// Patient waits for a turn, where another build would be refused.
	Patient bool
	// Finish, if set, makes the image from the last step's disk, which lasts until it returns.
	Finish func(ctx context.Context, disk catalog.Image, spec images.Spec) (catalog.Image, error)
}

// Build returns once the image has its name. Whatever can be checked is checked before the first step runs.
func (b *Builder) Build(ctx context.Context, caller auth.Principal, r Request, progress images.Progress) (catalog.Image, error) {
	spec := images.Spec{Name: r.Name, Shared: r.Shared, Source: r.Source}
	if err := cmp.Or(b.opts.Sprites.CheckShape(r.CPUs, r.MemoryMB), b.opts.Images.Check(ctx, caller, spec)); err != nil {
		return catalog.Image{}, err
	}
	leave, err := b.awaitTurn(ctx, caller, r.Patient, progress)
	if err != nil {
		return catalog.Image{}, err
	}
	defer leave()
	files, err := ReadContext(b.opts.TempDir, r.Context, r.Parts...)
	if err != nil {
		return catalog.Image{}, err
	}
	defer files.Close()

	if !b.beginWork() { // only now, or Close would wait for an upload
		return catalog.Image{}, errClosing
	}
	defer b.working.Done()
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	defer context.AfterFunc(b.open, func() { stop(errClosing) })()
	ctx, cancel := context.WithTimeoutCause(ctx, timeLimit, plan.Errorf(0, "the build was stopped after %.0f hours; its finished steps are kept", timeLimit.Hours()))
	defer cancel()
	j := &job{Options: b.opts, Request: r, caller: caller, files: files, progress: progress}
	image, err := j.run(ctx, spec)
	if err != nil {
		err = cmp.Or(context.Cause(ctx), err)
	}
	return image, err
}

func (b *Builder) awaitTurn(ctx context.Context, caller auth.Principal, patient bool, progress images.Progress) (leave func(), err error) {
	for first := true; ; first = false {
		leave, left, err := b.admit(caller)
		if err == nil || !patient {
			return leave, err
		} else if first {
			progress.Step("Waiting for another build to end.")
		}
		select {
		case <-left:
		case <-b.open.Done():
			return nil, errClosing
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

// admit returns with a refusal a channel that is closed when it is worth asking again.
func (b *Builder) admit(caller auth.Principal) (leave func(), left <-chan struct{}, err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	ours := 0
	for _, other := range b.callers {
		if other.Org == caller.Org && other.Scope() == caller.Scope() && caller.IsConfined() {
			ours++
		}
	}
	if len(b.callers) >= maxBuilds || ours >= maxBuildsOfPrefix {
		return nil, b.left, images.Errorf(images.ErrUnavailable, "a host runs %d builds at once, and %d for one prefix; try again when one has ended", maxBuilds, maxBuildsOfPrefix)
	}
	b.callers = append(b.callers, caller)
	return func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		i := slices.Index(b.callers, caller)
		b.callers = slices.Delete(b.callers, i, i+1)
		close(b.left)
		b.left = make(chan struct{})
	}, nil, nil
}

func (b *Builder) beginWork() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.open.Err() == nil {
		b.working.Add(1)
	}
	return b.open.Err() == nil
}

// Prune gives up the cached steps that the caller owns. The next collection frees what no image or sprite shares.
func (b *Builder) Prune(ctx context.Context, caller auth.Principal) error {
	return b.opts.Images.DropCache(ctx, caller)
}
