package sandbox

import (
	"cmp"
	"context"
	"crypto/rand"
	"maps"
	"time"

	"github.com/hob/hob/internal/auth"
	"github.com/hob/hob/internal/catalog"
	"github.com/hob/hob/internal/sprite"
)

const (
	maxMetadataPairs = 256
	maxMetadataSize  = 32 << 10
	// A start that takes more than one part in startShare of a sandbox's time is not counted against it.
	startShare = 20
)

// Create makes a running sandbox. Its settings have any variables, network policy and Sandbox that were asked for, and
// without a Sandbox it has DefaultTimeout. After an error there is none.
func (s *Service) Create(ctx context.Context, caller auth.Principal, from Template, settings sprite.Settings) (Sandbox, error) {
	record := catalog.Sandbox{Lifecycle: catalog.SandboxLifecycle{TimeoutSeconds: int(DefaultTimeout.Seconds())}}
	if settings.Sandbox != nil {
		record = *settings.Sandbox
	}
	id, name, err := newName(caller)
	if err = cmp.Or(err, checkMetadata(record.Metadata)); err != nil {
		return Sandbox{}, err
	}
	record.TemplateID, record.Alias, record.User, record.Workdir = from.ID, from.Alias, cmp.Or(from.User, DefaultUser), from.Workdir
	variables := map[string]string{}
	maps.Copy(variables, from.Variables)
	maps.Copy(variables, settings.Environment)
	settings.Org, settings.Name, settings.Sandbox, settings.Environment = caller.Org, name, begin(record, id), variables
	settings.CPUs, settings.MemoryMB, settings.DiskGB = cmp.Or(settings.CPUs, from.CPUs), cmp.Or(settings.MemoryMB, from.MemoryMB), from.DiskGB

	done, err := s.desks.takeTurn(ctx, sprite.Ref{Org: caller.Org, Name: name})
	if err != nil {
		return Sandbox{}, err
	}
	defer done()
	if from.Image.Template == nil && from.Image.Memory == nil { // any other has it
		from.Image.Account = DefaultUser
	}
	info, err := s.Sprites.CreateFrom(ctx, from.Image, settings, false)
	if err != nil {
		return Sandbox{}, err
	}
	box := s.remember(info)
	return s.start(ctx, box, func(c sprite.Computer) error { return PrepareAccount(ctx, c.Agent) })
}

// Once calls create, which must put the request in its record, unless a sandbox that the same request made still exists.
// A request with no key is never the same.
func (s *Service) Once(ctx context.Context, caller auth.Principal, request catalog.SandboxRequest, create func() (Sandbox, error)) (Sandbox, error) {
	if request.Key == "" {
		return create()
	}
	done, err := s.desks.takeTurn(ctx, sprite.Ref{Org: caller.Org, Name: caller.Prefix + "/" + request.Key}) // which is no sprite's name
	if err != nil {
		return Sandbox{}, err
	}
	defer done()
	earlier, _, err := s.List(ctx, caller, Query{RequestKey: request.Key})
	if err != nil {
		return Sandbox{}, err
	}
	for _, box := range earlier {
		if box.Settings.Name != caller.Prefix+box.ID {
			continue // a token with another prefix chose that key
		} else if box.Request != request {
			return Sandbox{}, errorf(sprite.ErrConflict, "this idempotency key was used for another request, which made sandbox %s; choose a new one", box.ID)
		}
		return box, nil
	}
	return create()
}

// newName keeps a sandbox among the sprites that its maker may use.
func newName(caller auth.Principal) (id, name string, err error) {
	id = catalog.NewSandboxID()
	if room := sprite.MaxNameLength - len(id); len(caller.Prefix) > room {
		err = errorf(sprite.ErrInvalid, "this token's prefix leaves no room for a sandbox's id in a sprite's name; use one with a prefix of at most %d characters", room)
	}
	return id, caller.Prefix + id, err
}

func checkMetadata(metadata map[string]string) error {
	size := 0
	for key, value := range metadata {
		size += len(key) + len(value)
	}
	if len(metadata) > maxMetadataPairs || size > maxMetadataSize {
		return errorf(sprite.ErrInvalid, "the metadata is larger than %d pairs or %d KiB; put the rest in a file", maxMetadataPairs, maxMetadataSize>>10)
	}
	return nil
}

// begin returns the record of a new sandbox that is otherwise like b.
func begin(b catalog.Sandbox, id string) *catalog.Sandbox {
	b.ID, b.AccessToken, b.TrafficToken, b.StartedAt = id, rand.Text(), rand.Text(), now()
	b.Pause, b.Kept = catalog.SandboxPause{}, false
	setDeadline(&b, time.Duration(b.Lifecycle.TimeoutSeconds)*time.Second)
	return &b
}

// start readies a new sandbox, or else purges it. The caller has the turn, which keeps its deadline waiting.
func (s *Service) start(ctx context.Context, box Sandbox, prepare func(sprite.Computer) error) (Sandbox, error) {
	started, timeout := box, time.Duration(box.Lifecycle.TimeoutSeconds)*time.Second
	err := s.useSprite(ctx, box, "create", prepare)
	if err == nil && time.Since(box.StartedAt) > timeout/startShare {
		started, err = s.changeRunning(ctx, box, func(b *catalog.Sandbox) { extend(b, timeout) })
	}
	if err = cmp.Or(err, context.Cause(ctx)); err == nil {
		return started, nil
	}
	if failed := s.kill(ctx, box); failed != nil {
		s.Log.WarnContext(ctx, "a sandbox that did not start remains until its deadline", "sprite", box.Settings.Name, "error", failed)
	}
	return Sandbox{}, err
}
