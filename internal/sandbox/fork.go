package sandbox

import (
	"context"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/hob/hob/internal/auth"
	"github.com/hob/hob/internal/catalog"
	"github.com/hob/hob/internal/sprite"
)

// parallelForks is how many forks wake at once.
const parallelForks = 4

// Outcome is one fork, or why it is not there.
type Outcome struct {
	Sandbox Sandbox
	Err     error
}

// Fork starts count sandboxes from one copy of a running one's disk and memory. Each has its own id, tokens and
// deadline, and may fail alone.
func (s *Service) Fork(ctx context.Context, caller auth.Principal, box Sandbox, count int, timeout time.Duration) ([]Outcome, error) {
	if count < 1 || count > sprite.MaxForks {
		return nil, errorf(sprite.ErrInvalid, "count is %d, and must be from 1 to %d", count, sprite.MaxForks)
	}
	names := make([]string, count)
	for i := range names {
		_, name, err := newName(caller)
		if err != nil {
			return nil, err
		}
		done, err := s.desks.takeTurn(ctx, sprite.Ref{Org: caller.Org, Name: name})
		if err != nil {
			return nil, err
		}
		defer done()
		names[i] = name
	}
	var made []sprite.Info
	failure := s.useIfRunning(ctx, box, "fork", func(ctx context.Context, _ sprite.Computer) (err error) {
		made, err = s.Sprites.ForkAs(ctx, box.Ref(), names, sprite.ForkOptions{}, func(name string, parent sprite.Settings) *catalog.Sandbox {
			if parent.Sandbox == nil {
				parent = box.Settings
			}
			record := *parent.Sandbox
			record.Request, record.Lifecycle.TimeoutSeconds = catalog.SandboxRequest{}, int(timeout.Seconds())
			return begin(record, strings.TrimPrefix(name, caller.Prefix))
		})
		return err
	})
	if len(made) == 0 {
		return nil, failure
	}
	outcomes := slices.Repeat([]Outcome{{Err: failure}}, count)
	var group errgroup.Group
	group.SetLimit(parallelForks)
	for i, info := range made {
		group.Go(func() error {
			outcomes[i].Sandbox, outcomes[i].Err = s.start(ctx, s.remember(info), func(sprite.Computer) error { return nil })
			return nil
		})
	}
	return outcomes, group.Wait()
}
