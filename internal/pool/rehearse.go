package pool

import (
	"context"
	"errors"
	"fmt"

	"github.com/hob/hob/internal/catalog"
	"github.com/hob/hob/internal/guest"
)

// rehearse goes through what a create and a first command will do. That reads their files, and under
// emulation translates their code, which is most of their cost.
func (n *Newborn) rehearse(ctx context.Context, image catalog.Image) error {
	ctx, cancel := withBootLimit(ctx)
	defer cancel()
	agent := n.Guest.Agent
	start := func(argv []string) (*guest.Attachment, error) {
		return agent.Exec(ctx, guest.Exec{Argv: argv, Stdin: true})
	}
	if image.Account != "" {
		if err := agent.AddAccount(ctx, image.Account); err != nil && !isRefusal(err) {
			return err
		}
		start = func(argv []string) (*guest.Attachment, error) {
			return agent.Spawn(ctx, guest.Spawn{Process: guest.Process{Argv: argv}, User: image.Account})
		}
	}
	shell := []string{"bash", "-c", "echo"}
	if image.Org == "" { // the profile of any but a built-in image may do anything
		shell = []string{"bash", "-l", "-c", "echo"}
	}
	for _, argv := range [][]string{shell, {"sh", "-c", "echo"}, {"true"}} {
		run, err := start(argv)
		if isRefusal(err) { // an image need have none of them
			continue
		} else if err != nil {
			return err
		}
		stop := context.AfterFunc(ctx, func() { run.Close() }) // nor need they end
		for out := (guest.Output{}); err == nil && out.Exit == nil; {
			out, err = run.Next()
		}
		stop()
		if run.Close(); err != nil {
			return fmt.Errorf("run %s: %w", argv[0], err)
		}
	}
	return agent.Resume(ctx, guest.Identity{Hostname: "new-" + unnamed})
}

func isRefusal(err error) bool {
	_, is := errors.AsType[*guest.Error](err)
	return is
}
