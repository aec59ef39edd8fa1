package cli

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/hob/hob/client"
)

func (a *app) hookCommand() *cobra.Command {
	cmd := parent("hook", "Run commands when a sprite wakes, boots or is forked", a.hookAddCommand(), a.hookListCommand(), a.hookLogsCommand(), a.hookRemoveCommand())
	cmd.Aliases = []string{"hooks"}
	return cmd
}

func (a *app) hookAddCommand() *cobra.Command {
	var req client.HookRequest
	var env envFlags
	var timeout time.Duration
	cmd := &cobra.Command{
		Use: "add NAME [flags] -- COMMAND [ARG...]", Aliases: []string{"create"}, Short: "Add a hook, or replace one",
		Args:              cobra.MatchAll(nameThenCommand, argCount(2, -1)),
		Long:              "Add a hook, or replace one. No shell is involved. $SPRITE_HOOK_REASON tells the command why it is run.",
		Example:           "  hob hook add new-key -s demo --on fork -- sh -c 'uuidgen > ~/node-id'",
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: a.onSprite(func(ctx context.Context, r remote, args []string) (err error) {
			if timeout <= 0 || timeout%time.Second != 0 {
				return usageError("--timeout takes whole seconds, such as 30s or 5m")
			}
			req.Cmd, req.Args, req.TimeoutSeconds = args[1], args[2:], int(timeout.Seconds())
			if req.Env, err = env.load(); err != nil {
				return err
			}
			hook, err := r.PutHook(ctx, r.sprite, args[0], req)
			if err != nil {
				return err
			}
			return a.print(hook, []string{fmt.Sprintf("Hook %s runs on: %s.", hook.Name, strings.Join(hook.On, ", "))})
		}),
	}
	cmd.Flags().StringSliceVar(&req.On, "on", nil, "`events` to run on: warm, cold, wake (either), fork or boot (default: wake,fork)")
	cmd.Flags().DurationVar(&timeout, "timeout", time.Minute, "`time` after which it is stopped, up to 1h")
	cmd.Flags().StringVar(&req.Dir, "dir", "", "`folder` to run in (default: the home folder)")
	env.register(cmd.Flags())
	return a.withJSON(cmd)
}

func (a *app) hookListCommand() *cobra.Command {
	return a.withJSON(&cobra.Command{
		Use: "list", Aliases: []string{"ls"}, Short: "List hooks, in the order in which they run", Args: argCount(0, 0),
		RunE: a.onSprite(func(ctx context.Context, r remote, _ []string) error {
			hooks, err := r.Hooks(ctx, r.sprite)
			if err != nil {
				return err
			}
			rows := [][]string{{"NAME", "ON", "LAST RUN", "COMMAND"}}
			for _, hook := range hooks {
				rows = append(rows, []string{hook.Name, strings.Join(hook.On, ","), describeHookRun(hook), strings.Join(append([]string{hook.Cmd}, hook.Args...), " ")})
			}
			return a.print(orEmpty(hooks), rows...)
		}),
	})
}

func describeHookRun(hook client.Hook) string {
	switch last := hook.LastRun; {
	case hook.Running:
		return "running"
	case last == nil:
		return "-"
	case last.TimedOut:
		return "timed out " + relativeTime(last.EndedAt)
	default:
		return fmt.Sprintf("exit %d %s", last.ExitCode, relativeTime(last.EndedAt))
	}
}

func (a *app) hookLogsCommand() *cobra.Command {
	return a.withJSON(&cobra.Command{
		Use: "logs NAME", Short: "Print the output of a hook's latest runs", Args: argCount(1, 1), ValidArgsFunction: cobra.NoFileCompletions,
		RunE: a.onSprite(func(ctx context.Context, r remote, args []string) error {
			text, err := r.HookLog(ctx, r.sprite, args[0])
			if err != nil {
				return err
			}
			var rows [][]string
			for line := range strings.Lines(tidyLog(string(text))) {
				rows = append(rows, []string{strings.TrimSuffix(line, "\n")})
			}
			return a.print(map[string]string{"log": string(text)}, rows...)
		}),
	})
}

func (a *app) hookRemoveCommand() *cobra.Command {
	return a.withJSON(&cobra.Command{
		Use: "rm NAME", Aliases: []string{"delete"}, Short: "Remove a hook and its log", Args: argCount(1, 1), ValidArgsFunction: cobra.NoFileCompletions,
		RunE: a.onSprite(func(ctx context.Context, r remote, args []string) error {
			if err := r.DeleteHook(ctx, r.sprite, args[0]); err != nil {
				return err
			}
			return a.print(map[string]string{"removed": args[0]}, []string{"Removed " + args[0] + "."})
		}),
	})
}
