package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/hob/hob/client"
)

func (a *app) keepCommand() *cobra.Command {
	cmd := a.spriteCommand("keep", "Take a sandbox off its deadline, or a sprite off its timers", func(ctx context.Context, r remote) error {
		sprite, err := r.Keep(ctx, r.sprite)
		if err != nil {
			return err
		}
		return a.print(sprite, []string{sprite.Name + " stays until it is destroyed."})
	})
	cmd.Long = `Clear a sprite's --ttl and --delete-after-idle. An E2B sandbox also loses its deadline for good, and from then on
sleeps like any sprite. Its SDK can still use, pause and kill it; "hob undelete" brings back one that was killed.`
	return a.withJSON(cmd)
}

// sandboxMark follows a sandbox's status in a list.
func sandboxMark(b *client.Sandbox) string {
	switch {
	case b == nil:
		return ""
	case b.State == client.SandboxPaused:
		return " (sandbox, paused)"
	case b.Kept:
		return " (sandbox, kept)"
	}
	return " (sandbox, " + sandboxFate(b) + " " + relativeTime(b.EndAt) + ")"
}

func sandboxFate(b *client.Sandbox) string {
	if b.PausesAtEnd {
		return "pauses"
	}
	return "ends"
}

func describeSandbox(b *client.Sandbox) string {
	if b == nil {
		return ""
	}
	text := b.ID + ", from template " + b.Template + ", " + b.State
	if b.Kept {
		text += ", kept"
	} else if !b.EndAt.IsZero() {
		text += "; it " + sandboxFate(b) + " at " + localTime(b.EndAt)
	}
	return text
}
