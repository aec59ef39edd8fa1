package template

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/hob/hob/internal/build"
	"github.com/hob/hob/internal/catalog"
	"github.com/hob/hob/internal/guest"
	"github.com/hob/hob/internal/images"
)

const (
	readyLimit    = 10 * time.Minute
	readyInterval = time.Second
	// defaultReady is the wait that E2B gives a start command with no ready command.
	defaultReady = "sleep 20"
)

var errNeverReady = fmt.Errorf("the ready command did not succeed within %.0f minutes", readyLimit.Minutes())

// launch runs a start command, which it leaves running, and repeats the ready command until that succeeds.
func launch(ctx context.Context, agent *guest.Client, l catalog.TemplateLaunch, templateID string, progress images.Progress) error {
	var watching sync.WaitGroup
	defer watching.Wait()
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	ctx, cancel := context.WithTimeoutCause(ctx, readyLimit, errNeverReady)
	defer cancel()
	spawn := func(command string) (*guest.Attachment, error) {
		return agent.Spawn(ctx, guest.Spawn{
			Process: guest.Process{Argv: []string{"/bin/bash", "-l", "-c", command}},
			User:    l.User, BaseDir: l.Workdir, BaseEnv: []string{"E2B_SANDBOX=true", "E2B_TEMPLATE_ID=" + templateID},
		})
	}

	if l.Start != "" {
		progress.Step("Starting: %.200s", l.Start)
		session, err := spawn(l.Start)
		if err != nil {
			return fmt.Errorf("start command failed: %w", err)
		}
		watching.Go(func() {
			defer session.Close()
			exit, err := build.Relay(session, func(line string) { progress.Log("[start] " + line) })
			if err == nil && exit.Code != 0 {
				err = exitError(exit)
			}
			if err != nil {
				fail(fmt.Errorf("start command failed: %w", err))
			}
		})
	}
	ready := cmp.Or(l.Ready, defaultReady)
	progress.Step("Waiting until this succeeds: %.200s", ready)
	for {
		session, err := spawn(ready)
		if err != nil {
			return cmp.Or(context.Cause(ctx), fmt.Errorf("ready command failed: %w", err))
		}
		exit, err := build.Relay(session, func(line string) { progress.Log("[ready] " + line) })
		if session.Close(); err != nil || exit.Code == 0 {
			return cmp.Or(context.Cause(ctx), err)
		}
		select {
		case <-time.After(readyInterval):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}
