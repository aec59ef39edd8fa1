package template

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"time"

	"github.com/hob/hob/internal/auth"
	"github.com/hob/hob/internal/build"
	"github.com/hob/hob/internal/build/plan"
	"github.com/hob/hob/internal/catalog"
	"github.com/hob/hob/internal/guest"
	"github.com/hob/hob/internal/images"
	"github.com/hob/hob/internal/oci"
	"github.com/hob/hob/internal/sprite"
)

// e2bBase is what E2B's clients call the image that they build on by default.
const e2bBase = "e2bdev/base"

// job is one build on this host.
type job struct {
	*Service
	caller auth.Principal
	recipe Recipe
	stop   context.CancelCauseFunc
	done   chan struct{}

	mu     sync.Mutex
	record Build
	log    buildLog
}

func (j *job) build() Build {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.record
}

func (j *job) leave() {
	j.stop(nil)
	j.recipe = Recipe{} // with its login
	close(j.done)
	j.working.Done()
}

func (j *job) hasLeft() bool {
	select {
	case <-j.done:
		return true
	default:
		return false
	}
}

// run records the outcome before it shows it, so that a client which has seen it cannot see a restart undo it.
func (j *job) run(ctx context.Context, parts []build.Part, err error) {
	ctx, cancel := context.WithTimeoutCause(sprite.LimitedTo(ctx, j.caller), timeLimit, errTooLong)
	defer cancel()
	if err == nil {
		stopRenewing := j.keepRenewing(ctx)
		_, err = j.opts.Images.Safely(func() (catalog.Image, error) { return j.makeImage(ctx, parts) })
		stopRenewing()
	}
	b := j.build()
	if b.Status, b.UpdatedAt = Ready, time.Now().UTC(); err != nil {
		step, why := j.recipe.blame(err)
		b = b.failed(step, cmp.Or(context.Cause(ctx), why))
	}
	err = j.changeRecords(context.WithoutCancel(ctx), j.caller.Org, func(r *records) error {
		if i := r.index(b.ID); i >= 0 {
			r.Builds[i] = b.stored()
		}
		return nil
	})
	if err != nil {
		j.opts.Log.WarnContext(ctx, "the end of a template's build is not recorded", "build", b.ID, "error", err)
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.record = b; b.Status == Failed {
		j.log.add(Error, "Build failed: "+b.Reason, false)
	} else {
		j.log.add(Info, "Built the template "+b.Template.Alias()+".", false)
	}
}

func (j *job) makeImage(ctx context.Context, parts []build.Part) (catalog.Image, error) {
	from, err := j.base(ctx)
	if err != nil {
		return from, &plan.Error{Err: err}
	}
	b := j.build()
	planned, err := j.recipe.plan(from)
	if err != nil {
		return from, err
	}
	return j.opts.Builder.Build(ctx, j.caller, build.Request{
		Name: b.Template.image(b.Tags[0]), Source: "template " + b.Template.ID(j.caller.Org), CPUs: b.CPUs, MemoryMB: b.MemoryMB,
		Plan:  func(func(string) (plan.Config, error)) (*plan.Plan, error) { return planned, nil },
		Found: map[string]catalog.Image{from.Name: from}, Parts: parts, NoCache: j.recipe.Force, Patient: true,
		Finish: func(ctx context.Context, disk catalog.Image, spec images.Spec) (catalog.Image, error) {
			image, err := j.finish(ctx, from, disk, spec)
			if err != nil {
				return image, &plan.Error{Line: len(j.recipe.Steps) + 1, Err: err}
			}
			return image, nil
		},
	}, j.progress())
}

// base returns the image that the steps start from.
func (j *job) base(ctx context.Context) (catalog.Image, error) {
	r := j.recipe
	if r.FromTemplate != nil {
		return r.FromTemplate(ctx)
	}
	name, err := images.Canonical(cmp.Or(r.FromImage, e2bBase))
	if err != nil {
		return catalog.Image{}, err
	} else if name == e2bBase {
		return j.opts.Images.Base(), nil
	}
	had, err := j.opts.Images.Find(ctx, j.caller, name)
	switch {
	case err != nil && !errors.Is(err, images.ErrNotFound):
		return had, err
	case err == nil && had.Source != "pull": // a pull would replace what may be the only copy
		return had, nil
	case r.Login != nil:
		return j.opts.Registries.Pull(ctx, j.caller, name, *r.Login, j.progress())
	case err != nil:
		return j.opts.Images.Resolve(ctx, j.caller, name, j.progress())
	case !r.Force:
		return had, nil
	}
	pulled, err := j.opts.Registries.Pull(ctx, j.caller, name, oci.Credentials{}, j.progress())
	if err != nil {
		j.progress().Warn("%s cannot be pulled again, so the server's copy is used: %v", name, err)
		return had, nil
	}
	return pulled, nil
}

// finish gives the last step's disk its processes, if it is to have any, and its tags.
func (j *job) finish(ctx context.Context, from, disk catalog.Image, spec images.Spec) (image catalog.Image, err error) {
	b := j.build()
	t := &catalog.ImageTemplate{BuildID: b.ID, User: spec.User, Workdir: spec.Workdir, CPUs: b.CPUs, MemoryMB: b.MemoryMB}
	if need := disk.UsedBytes + int64(b.MinFreeDiskMB)<<20; need > disk.SizeBytes {
		t.DiskGB = int(need>>30) + 1
	}
	if r := j.recipe; r.Start != "" || r.Ready != "" {
		t.Launch = catalog.TemplateLaunch{Start: r.Start, Ready: r.Ready, User: t.User, Workdir: t.Workdir}
	} else if from.Template != nil && r.FromTemplate != nil {
		t.Launch = from.Template.Launch
	}
	if old, err := j.opts.Images.Find(ctx, j.caller, spec.Name); err == nil && old.Shared {
		j.progress().Warn("the build that this replaces was public, and this one is not; publish it again, or see `hob image share`")
	}
	if spec.Template = t; t.Launch == (catalog.TemplateLaunch{}) {
		image, err = j.opts.Images.Copy(ctx, j.caller, disk, spec)
	} else {
		image, err = j.opts.Images.Prime(ctx, j.caller, disk, images.Priming{
			Spec: spec, CPUs: t.CPUs, MemoryMB: t.MemoryMB, DiskGB: t.DiskGB,
			Start: func(ctx context.Context, c sprite.Computer) error {
				return launch(ctx, c.Agent, t.Launch, b.Template.ID(j.caller.Org), j.progress())
			},
		}, j.progress())
	}
	if err != nil {
		return image, err
	}
	return image, j.addTags(ctx, j.caller, image, b.Tags)
}

// blame returns the step that an error is about, and the error without a line's number, which a recipe does not have.
// A failed command is reported in the words that E2B's clients look for.
func (r Recipe) blame(err error) (step string, why error) {
	line := 0
	if failure, ok := errors.AsType[*build.StepError](err); ok {
		line, err = failure.Line, failure.Err
	} else if failure, ok := errors.AsType[*plan.Error](err); ok {
		line, err = failure.Line, failure.Err
	}
	if exit, ok := errors.AsType[*build.ExitError](err); ok {
		err = exitError(exit.Exit)
	}
	switch {
	case line == 0:
		return "base", err
	case line > len(r.Steps):
		return "finalize", err
	}
	failed := r.Steps[line-1]
	if !failed.is("RUN") || len(failed.Args) == 0 {
		return strconv.Itoa(line), fmt.Errorf("%s: %w", failed.text(), err)
	} else if guest.HasCode(err, guest.CodeNoUser) && len(failed.Args) > 1 {
		err = fmt.Errorf("command failed: unauthenticated: invalid username: '%.80s'", failed.Args[1])
	}
	return strconv.Itoa(line), fmt.Errorf("failed to run command '%.200s': %w", failed.Args[0], err)
}

func exitError(exit guest.Exit) error {
	if exit.OutOfMemory {
		return fmt.Errorf("exit status %d, out of memory; give the template more with memoryMB", exit.Code)
	}
	return fmt.Errorf("exit status %d", exit.Code)
}
