package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/hob/hob/client"
)

func registerSleep(flags *pflag.FlagSet, settings *client.SleepSettings) {
	flags.StringVar(&settings.Sleep, "sleep", "", "`rule` for sleeping: auto, strict (despite work in the background) or never")
	flags.Func("idle", "`time` that it is quiet before it sleeps, such as 5m; 0 is the server's default", func(text string) error {
		idle, err := time.ParseDuration(daysAsHours(text))
		if settings.IdleSeconds = new(int(idle.Seconds())); err != nil || idle < 0 || idle%time.Second != 0 {
			return errors.New("give whole seconds with a unit, such as 30s or 5m")
		}
		return nil
	})
}

func (a *app) sleepCommand() *cobra.Command {
	var req client.SleepRequest
	cmd := a.spriteCommand("sleep", "Pause a sprite until its next request, keeping its processes", func(ctx context.Context, r remote) error {
		if err := r.Sleep(ctx, r.sprite, req); err != nil {
			return err
		}
		sprite, err := r.Get(ctx, r.sprite)
		if err != nil {
			return err
		}
		return a.print(sprite, []string{fmt.Sprintf("%s is %s.", sprite.Name, sprite.Status)})
	})
	cmd.Flags().BoolVar(&req.Cold, "cold", false, "also move its memory to the store, so that it costs this host nothing")
	cmd.Flags().BoolVar(&req.Force, "force", false, "make it cold now, and cut off whoever is using it")
	return a.withJSON(cmd)
}

func describeStatus(s client.Sprite) string {
	switch {
	case s.Status != client.StatusCold:
		return s.Status
	case s.MemoryBytes > 0:
		return "cold, with its processes in " + size(s.MemoryBytes) + " of saved memory"
	}
	return "cold, and boots at its next request"
}

func describeSleep(s client.Sprite) string {
	if s.Sandbox != nil && !s.Sandbox.EndAt.IsZero() && s.Sleep == client.SleepAuto {
		return "not before its deadline"
	}
	after := "after " + time.Duration(s.IdleSeconds*float64(time.Second)).String()
	if s.Sandbox != nil && s.Sandbox.State == client.SandboxPaused {
		return after + " without requests, until an SDK resumes it"
	}
	return map[string]string{
		client.SleepAuto: after + " without requests or work", client.SleepStrict: after + " without requests", client.SleepNever: "never",
	}[s.Sleep]
}
