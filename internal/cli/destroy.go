package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/hob/hob/client"
)

func (a *app) destroyCommand() *cobra.Command {
	var force, purge, deleted bool
	var labels []string
	cmd := a.spriteCommand("destroy", "Delete a sprite and every file in it", func(ctx context.Context, r remote) error {
		destroy, what := r.Delete, r.sprite
		if deleted {
			what = "every deleted sprite named " + r.sprite
			destroy = func(ctx context.Context, name string) error { return r.PurgeDeleted(ctx, name, "") }
		} else if purge {
			destroy = r.Purge
		}
		if purge || deleted {
			what += " for good"
		}
		if !force {
			if err := a.confirmDestroy(ctx, r, what, !deleted); err != nil {
				return err
			}
		}
		if err := destroy(ctx, r.sprite); hasStatus(err, 404) && purge && !deleted {
			return fmt.Errorf("%w\nTo purge one that was destroyed before, use --deleted", err)
		} else if err != nil {
			return err
		}
		return a.print(map[string]string{"destroyed": r.sprite}, []string{"Destroyed " + what + "."})
	})
	destroyOne := cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		switch {
		case len(labels) == 0:
			return destroyOne(cmd, args)
		case len(labels) > 1 || labels[0] == "":
			return usageError("give --label once, with a value")
		case len(args) > 0 || a.spriteFlag != "" || deleted:
			return usageError("--label chooses live sprites by itself: leave out the name and --deleted")
		}
		return a.destroyLabelled(cmd.Context(), labels[0], force, purge)
	}
	cmd.Flags().StringArrayVar(&labels, "label", nil, "destroy every sprite that has this `label`, showing them first")
	cmd.Long = "Delete a sprite, and free its name. \"hob undelete\" brings it back for seven days, or the server's --keep-deleted."
	cmd.Flags().BoolVarP(&force, "force", "f", false, "do not ask first")
	cmd.Flags().BoolVar(&purge, "purge", false, "delete it for good")
	cmd.Flags().BoolVar(&deleted, "deleted", false, "purge the sprites of this name that were destroyed before, and leave a live one alone")
	return a.withJSON(cmd)
}

func (a *app) confirmDestroy(ctx context.Context, r remote, what string, live bool) error {
	if live {
		if _, err := r.Get(ctx, r.sprite); err != nil {
			return err
		}
	}
	if !isTerminal(a.stdin) {
		return fmt.Errorf("there is no terminal to ask on: add --force to destroy %s and every file in it", what)
	}
	if !a.agrees(fmt.Sprintf("Destroy %s on %s, and every file in it?", what, r.URL())) {
		return fmt.Errorf("%s was not destroyed", r.sprite)
	}
	return nil
}

func (a *app) undeleteCommand() *cobra.Command {
	var req client.UndeleteRequest
	var checkpoint string
	cmd := a.spriteCommand("undelete", "Bring back a destroyed sprite, or a deleted checkpoint", func(ctx context.Context, r remote) error {
		if checkpoint != "" {
			back, err := r.UndeleteCheckpoint(ctx, r.sprite, checkpoint)
			if err != nil {
				return err
			}
			return a.print(back, []string{"Checkpoint " + back.ID + " is back."})
		}
		back, err := r.Undelete(ctx, r.sprite, req)
		if err != nil {
			return err
		}
		return a.print(back, []string{back.Name + " is back."})
	})
	cmd.Example = "  hob list --deleted\n  hob undelete demo --as old-demo\n  hob undelete -s demo --checkpoint v3"
	cmd.ValidArgsFunction = cobra.NoFileCompletions
	cmd.Flags().StringVar(&checkpoint, "checkpoint", "", "bring back the checkpoint with this `ID`, of a live sprite")
	cmd.Flags().StringVar(&req.As, "as", "", "give the sprite this `name`")
	cmd.Flags().StringVar(&req.ID, "id", "", "of several that had the name, the one with this `ID` (default: the latest)")
	cmd.MarkFlagsMutuallyExclusive("checkpoint", "as")
	cmd.MarkFlagsMutuallyExclusive("checkpoint", "id")
	return a.withJSON(cmd)
}

func (a *app) listDeleted(ctx context.Context, c *client.Client, opts client.ListOptions) error {
	deleted, err := c.Deleted(ctx, opts)
	if err != nil {
		return err
	}
	if deleted.HasMore {
		a.note("There are more than these; narrow the list with --prefix.")
	} else if len(deleted.Sprites) == 0 && !a.asJSON {
		a.note("No destroyed sprite is kept.")
		return nil
	}
	rows := [][]string{{"NAME", "DESTROYED", "PURGED", "DISK", "ID"}}
	for _, s := range deleted.Sprites {
		rows = append(rows, []string{s.Name, relativeTime(s.DeletedAt), relativeTime(s.KeepUntil), size(s.UsedBytes), s.ID})
	}
	return a.print(deleted.Sprites, rows...)
}
