package build

import (
	"cmp"
	"context"
	"errors"

	"github.com/hob/hob/internal/auth"
	"github.com/hob/hob/internal/build/plan"
	"github.com/hob/hob/internal/catalog"
	"github.com/hob/hob/internal/images"
	"github.com/hob/hob/internal/sprite"
)

// job is one build under way.
type job struct {
	Options
	Request
	caller   auth.Principal
	files    *Context
	progress images.Progress

	disks   map[plan.Origin]catalog.Image // the images that were found, and the stages that are done
	digests map[*plan.Step]string         // of the steps that change a disk

	shown, total int // instructions
	ran, cached  int
	logged       int64
}

func (j *job) run(ctx context.Context, spec images.Spec) (none catalog.Image, err error) {
	j.disks, j.digests = map[plan.Origin]catalog.Image{}, map[*plan.Step]string{}
	for name, image := range j.Found {
		j.disks[plan.Origin{Image: name}] = image
	}
	j.files.stopped = ctx.Err
	planned, err := j.Plan(func(name string) (plan.Config, error) {
		image, err := j.diskOf(ctx, plan.Origin{Image: name})
		return plan.Config{
			User: image.User, Workdir: image.Workdir, Env: image.Env, Entrypoint: image.Entrypoint, Cmd: image.Cmd, Shell: image.Shell, OnBuild: image.OnBuild,
		}, err
	})
	if err != nil {
		return none, err
	}
	result := planned.Stages[len(planned.Stages)-1]
	config := result.Config
	spec.User, spec.Workdir, spec.Env = config.User, config.Workdir, config.Env
	spec.Entrypoint, spec.Cmd, spec.Shell = config.Entrypoint, config.Cmd, config.Shell
	if err := cmp.Or(j.Images.Check(ctx, j.caller, spec), j.survey(ctx, planned)); err != nil {
		return none, err
	}
	for _, warning := range planned.Warnings {
		j.progress.Warn("%s", warning)
	}
	for _, stage := range planned.Stages[:len(planned.Stages)-1] {
		disk, err := j.buildStage(ctx, stage)
		if err != nil {
			return none, err
		}
		// Another build may replace its last step in the cache before a later stage has read it.
		held, release, err := j.Images.Hold(ctx, disk)
		if err != nil {
			return none, err
		}
		defer release()
		j.disks[plan.Origin{Stage: stage}] = held
	}
	disk, err := j.buildStage(ctx, result)
	if err != nil {
		return none, err
	}
	j.progress.Step("Steps: %d run, %d cached.", j.ran, j.cached)
	if j.Finish == nil {
		return j.Images.Copy(ctx, j.caller, disk, spec)
	}
	held, release, err := j.Images.Hold(ctx, disk)
	if err != nil {
		return none, err
	}
	defer release()
	return j.Finish(ctx, held, spec)
}

// survey finds every file of the context that the plan needs.
func (j *job) survey(ctx context.Context, planned *plan.Plan) (err error) {
	for _, stage := range planned.Stages {
		j.total++
		for i, step := range stage.Steps {
			if !step.Implied {
				j.total++
			}
			if step.Run == nil && step.Copy == nil && step.Mkdir == nil && step.Account == "" {
				continue
			}
			if j.digests[&stage.Steps[i]], err = digestOf(step, j.files); err != nil || ctx.Err() != nil {
				return &plan.Error{Line: step.Line, Err: cmp.Or(err, ctx.Err())}
			}
		}
	}
	return nil
}

// diskOf looks for an image once, so that the whole build sees one of that name.
func (j *job) diskOf(ctx context.Context, origin plan.Origin) (image catalog.Image, err error) {
	image, known := j.disks[origin]
	switch {
	case known:
	case origin.Image == "":
		image, err = j.emptyDisk(ctx)
	default:
		image, err = j.Images.Resolve(ctx, j.caller, origin.Image, j.progress)
	}
	if err == nil {
		j.disks[origin] = image
	}
	return image, err
}

// emptyDisk is kept like a step, because each new one differs, and so would the keys of all that follows it.
func (j *job) emptyDisk(ctx context.Context) (catalog.Image, error) {
	const key = "scratch-1"
	if found, err := j.Images.Cached(ctx, j.caller, key); !errors.Is(err, images.ErrNotFound) {
		return found, err
	}
	return j.Scratch(ctx, j.caller, images.Spec{Name: key, Cache: true}, nil)
}

// show announces an instruction, and counts it if it changes the disk.
func (j *job) show(step *plan.Step, cached bool) {
	suffix := ""
	switch {
	case step.Implied:
		return
	case cached:
		j.cached, suffix = j.cached+1, " (cached)"
	case j.digests[step] != "":
		j.ran++
	}
	j.shown++
	j.progress.Step("[%d/%d] %s%s", j.shown, j.total, step.Text, suffix)
	if step.Note != "" {
		j.progress.Warn("%v", plan.Errorf(step.Line, "%s", step.Note))
	}
}

func (j *job) keyFor(ctx context.Context, step *plan.Step, before catalog.Image) (string, error) {
	roots := []string{before.Root}
	for _, c := range copiesOf(*step) {
		if c.From != nil {
			source, err := j.diskOf(ctx, *c.From)
			if err != nil {
				return "", err
			}
			roots = append(roots, source.Root)
		}
	}
	return keyOf(j.digests[step], roots), nil
}

// buildStage starts no sprite for as long as the cache has its steps.
func (j *job) buildStage(ctx context.Context, stage *plan.Stage) (catalog.Image, error) {
	j.show(&plan.Step{Place: stage.Place}, false)
	disk, err := j.diskOf(ctx, stage.From)
	forced := j.NoCache
	for i := 0; i < len(stage.Steps) && err == nil; i++ {
		step := &stage.Steps[i]
		if forced = forced || step.Force; j.digests[step] == "" {
			j.show(step, false)
			continue
		}
		key, err := j.keyFor(ctx, step, disk)
		if err != nil {
			return disk, err
		}
		found, err := j.Images.Cached(ctx, j.caller, key)
		if forced || errors.Is(err, images.ErrNotFound) {
			return j.runSteps(ctx, disk, stage.Steps[i:])
		} else if err != nil {
			return disk, err
		}
		disk = found
		j.show(step, true)
	}
	return disk, err
}

// runSteps gives each stage a sprite of its own, so that a step can tamper only with those whose keys depend on it.
func (j *job) runSteps(ctx context.Context, disk catalog.Image, steps []plan.Step) (catalog.Image, error) {
	working, release, err := j.Images.Hold(ctx, disk)
	if err != nil {
		return disk, err
	}
	defer release()
	opts := sprite.WorkshopOptions{Org: j.caller.Org, CPUs: j.CPUs, MemoryMB: j.MemoryMB, Image: working, Egress: j.Egress}
	err = j.Sprites.InWorkshop(ctx, opts, func(ctx context.Context, w *sprite.Workshop) error {
		for i := range steps {
			step := &steps[i]
			if j.show(step, false); j.digests[step] == "" {
				continue
			}
			key, err := j.keyFor(ctx, step, disk)
			if err == nil {
				err = w.Step(ctx, func() error { return j.carryOut(ctx, w, step) })
			}
			if err == nil {
				disk, err = j.Images.PublishHead(ctx, j.caller, working.Holder, images.Spec{Name: key, Cache: true})
			}
			if err != nil {
				return &StepError{step.Place, err}
			}
		}
		return nil
	})
	return disk, err
}

// StepError is the failure of a step that has begun. Those before it stay in the cache.
type StepError struct {
	plan.Place
	Err error
}

func (e *StepError) Error() string {
	return plan.Errorf(e.Line, "%.100s: %v", e.Text, e.Err).Error()
}

func (e *StepError) Unwrap() error { return e.Err }
