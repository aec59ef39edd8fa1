package agent

import (
	"context"

	"github.com/hob/hob/internal/guest"
)

// handleFiles serves the calls about files, and refuses any that the agent does not know.
func (a *agent) handleFiles(ctx context.Context, image *guest.Boot, r *guest.Request, s *guest.Stream, reply replyFunc) error {
	switch {
	case r.PollWatcher != nil:
		return fileError(watchers.poll(ctx, r.PollWatcher.ID, s))
	case r.EndWatcher != nil:
		return reply(guest.Empty{}, watchers.end(r.EndWatcher.ID))
	case r.Scoped != nil && r.Scoped.Scope.Volume != "":
		return fileError(a.inVolume(ctx, r.Scoped, s))
	case r.Scoped != nil:
		return fileError(a.asUser(ctx, image, r.Scoped, s))
	}
	f := files{user: lookupAccount(image.User)}
	if r.RestorePath != nil {
		return fileError(reply(a.restorePath(untilHostLeaves(ctx, s), f, r.RestorePath)))
	}
	read, changed := f.touched(r)
	if err := a.checkpoints.admit(ctx, read, changed); err != nil {
		return fileError(err)
	}
	return fileError(confined.Load().asCommand(f.user, func() error { return f.handle(ctx, r, s, reply) }))
}
