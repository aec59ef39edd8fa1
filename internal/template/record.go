package template

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/hob/hob/internal/catalog"
	"github.com/hob/hob/internal/images"
)

const (
	// An organization keeps maxRecords, of which maxRunning may run or wait for a turn. A quarter of each may be one prefix's.
	maxRecords = 400
	maxRunning = 64
	// maxReason keeps all the records within one document.
	maxReason = 400
	// waitLimit is how long a build's files may take to arrive, and timeLimit how long it may then take, with the wait
	// for its turn.
	waitLimit = 2 * time.Hour
	timeLimit = 6 * time.Hour
	// A host renews the record of a build that it runs, and others take silenceLimit without that for its death.
	renewEvery   = time.Minute
	silenceLimit = 5 * renewEvery
)

// Status is how far a build is.
type Status string

// A build is Waiting until it has been told its steps.
const (
	Waiting  Status = "waiting"
	Building Status = "building"
	Ready    Status = "ready"
	Failed   Status = "error"
)

// ErrBusy means that a limit on builds or uploads has been reached, and nothing was done.
var ErrBusy = errors.New("too many at once")

var (
	errDeleted  = errors.New("the template was deleted during the build")
	errStopped  = errors.New("the server stopped during the build; the finished steps are kept, so build it again")
	errTooLong  = fmt.Errorf("the build was stopped after %.0f hours; the finished steps are kept, so build it again", timeLimit.Hours())
	errNotBegun = fmt.Errorf("the build was not started within %.0f hours; build it again", waitLimit.Hours())
)

// Build is the record of one.
type Build struct {
	ID        string    `json:"id"`
	Template  Name      `json:"template"`
	Tags      []string  `json:"tags"` // that it was to get
	Status    Status    `json:"status"`
	CreatedAt time.Time `json:"created_at"`
	UpdatedAt time.Time `json:"updated_at"`

	CPUs          int `json:"cpus,omitempty"`      // 0 is the host's default
	MemoryMB      int `json:"memory_mb,omitempty"` // likewise
	MinFreeDiskMB int `json:"min_free_disk_mb,omitempty"`

	Host string `json:"host,omitempty"` // the id of the one that runs it
	// Step is where it failed: "base", a number from 1, or "finalize".
	Step   string `json:"step,omitempty"`
	Reason string `json:"reason,omitempty"`

	isSnapshot bool
}

func (b Build) hasEnded() bool { return b.Status == Ready || b.Status == Failed }

func (b Build) failed(step string, why error) Build {
	b.Status, b.Step, b.Reason = Failed, step, why.Error()
	return b
}

// BuildOf describes the build of an image from what the image itself says.
func BuildOf(image catalog.Image) Build {
	name, tag := NameOf(image)
	b := Build{Template: name, Tags: []string{tag}, Status: Ready, CreatedAt: image.CreatedAt, UpdatedAt: image.CreatedAt}
	if t := image.Template; t != nil {
		b.ID, b.CPUs, b.MemoryMB, b.isSnapshot = t.BuildID, t.CPUs, t.MemoryMB, t.Sandbox != ""
	} else {
		b.ID = uuid.NewSHA1(uuid.NameSpaceOID, []byte(image.Name+" "+image.Build)).String()
	}
	if saved := image.Memory; saved != nil {
		b.CPUs, b.MemoryMB = saved.CPUs, saved.MemoryMB
	}
	return b
}

// records is an organization's document.
type records struct {
	Builds []Build `json:"builds,omitempty"` // oldest first
}

func (r *records) index(id string) int {
	return slices.IndexFunc(r.Builds, func(b Build) bool { return b.ID == id })
}

// count returns how many builds are within a scope, which is all of them for none, and how many of those run.
func (r *records) count(scope string) (all, running int) {
	for _, b := range r.Builds {
		if b.isWithin(scope) {
			if all++; b.Status == Building {
				running++
			}
		}
	}
	return all, running
}

func (b Build) isWithin(scope string) bool { return scope == "" || b.Template.scope() == scope }

// shareOf is what a scope gets of an organization's or a host's limit.
func shareOf(limit int, scope string) int {
	if scope == "" {
		return limit
	}
	return limit / 4
}

// add gives up the oldest build that does not run, if it has to.
func (r *records) add(added Build) {
	if r.index(added.ID) >= 0 { // an earlier try landed
		return
	}
	for _, scope := range []string{added.Template.scope(), ""} {
		oldest := slices.IndexFunc(r.Builds, func(b Build) bool { return b.isWithin(scope) && b.Status != Building })
		if all, _ := r.count(scope); all >= shareOf(maxRecords, scope) && oldest >= 0 {
			r.Builds = slices.Delete(r.Builds, oldest, oldest+1)
		}
	}
	r.Builds = append(r.Builds, added)
}

// begin replaces the record of a build that waits.
func (r *records) begin(begun Build) error {
	i := r.index(begun.ID)
	if i >= 0 && r.Builds[i].Host == begun.Host { // an earlier try landed
		return nil
	} else if i < 0 || r.Builds[i].Status != Waiting {
		return errBegun(begun)
	}
	for _, scope := range []string{begun.Template.scope(), ""} {
		if _, running := r.count(scope); running >= shareOf(maxRunning, scope) {
			return images.Errorf(ErrBusy, "an organization can have %d builds under way, and one prefix %d; try again when one has ended", maxRunning, maxRunning/4)
		}
	}
	r.Builds[i] = begun
	return nil
}

func (b Build) stored() Build {
	b.Reason = fmt.Sprintf("%.*s", maxReason, b.Reason)
	return b
}

func (s *Service) changeRecords(ctx context.Context, org string, change func(*records) error) error {
	var refused error
	_, err := s.records.Of(org).Update(ctx, func(r *records) error {
		for i, b := range r.Builds {
			if b.Status != Building {
				continue
			} else if b = s.current(b); b.hasEnded() {
				r.Builds[i] = b.stored()
			}
		}
		refused = change(r)
		return refused
	})
	if err != nil && refused == nil {
		return images.Errorf(images.ErrUnavailable, "record the build: %v", err)
	}
	return err
}

// buildsOf returns an organization's builds as they are now, oldest first.
func (s *Service) buildsOf(ctx context.Context, org string) ([]Build, error) {
	r, err := s.records.Of(org).Load(ctx)
	if err != nil {
		return nil, images.Errorf(images.ErrUnavailable, "read the builds: %v", err)
	}
	builds := slices.Clone(r.Builds)
	for i, b := range builds {
		builds[i] = s.current(b)
	}
	return builds, nil
}

// current corrects a record that nothing is going to, so that no server has to write to it when it starts.
func (s *Service) current(b Build) Build {
	if j := s.jobFor(b.ID); j != nil {
		return j.build()
	}
	switch age := time.Since(b.UpdatedAt); {
	case b.Status == Waiting && age > waitLimit:
		return b.failed("", errNotBegun)
	case b.Status == Building && (b.Host == s.opts.Catalog.HostID() || age > silenceLimit):
		return b.failed("", errStopped)
	}
	return b
}
