package cli

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/hob/hob/client"
)

const maxCommandWidth = 80

// withSprite adapts a command that takes its sprite from -s or .sprite.
func (a *app) withSprite(run func(context.Context, remote, []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		r, err := a.connectTo(cmd.Context())
		if err != nil {
			return err
		}
		return run(cmd.Context(), r, args)
	}
}

func (a *app) sessionsCommand() *cobra.Command {
	cmd := a.sessionsListCommand() // alone, it lists
	cmd.Use, cmd.Aliases, cmd.Short, cmd.Args = "sessions", []string{"s"}, "List, attach to and kill a sprite's commands", cobra.NoArgs
	cmd.AddCommand(a.sessionsListCommand(), a.attachCommand(), a.killCommand())
	return cmd
}

func (a *app) sessionsListCommand() *cobra.Command {
	var opts client.SessionsOptions
	cmd := &cobra.Command{
		Use: "list", Aliases: []string{"ls"}, Short: "List a sprite's running commands", Args: argCount(0, 0),
		RunE: a.withSprite(func(ctx context.Context, r remote, _ []string) error {
			sessions, err := r.Sessions(ctx, r.sprite, opts)
			if err != nil {
				return err
			}
			if len(sessions) == 0 && !a.asJSON {
				a.note("No sessions in %s.", r.sprite)
				return nil
			}
			rows := [][]string{{"ID", "STATE", "KIND", "STARTED", "COMMAND"}}
			for _, s := range sessions {
				rows = append(rows, []string{s.ID, sessionState(s), sessionKind(s), relativeTime(s.Created), shorten(s.Command)})
			}
			return a.print(orEmpty(sessions), rows...)
		}),
	}
	cmd.Flags().BoolVarP(&opts.All, "all", "a", false, "include detached commands that have finished")
	return a.withJSON(cmd)
}

func sessionState(s client.Session) string {
	switch {
	case s.Lost:
		return "lost"
	case s.ExitCode != nil:
		return fmt.Sprint("exited ", *s.ExitCode)
	}
	return "running"
}

func sessionKind(s client.Session) string {
	switch {
	case s.TTY:
		return "tty"
	case s.Detached:
		return "detached"
	}
	return "pipe"
}

func shorten(text string) string {
	if runes := []rune(text); len(runes) > maxCommandWidth {
		return string(runes[:maxCommandWidth-1]) + "…"
	}
	return text
}

func oldestFirst(ctx context.Context, r remote, opts client.SessionsOptions) ([]client.Session, error) {
	sessions, err := r.Sessions(ctx, r.sprite, opts)
	slices.SortStableFunc(sessions, func(a, b client.Session) int { return a.Created.Compare(b.Created) })
	return sessions, err
}

func (a *app) attachCommand() *cobra.Command {
	var noStdin, noPortForward bool
	cmd := &cobra.Command{
		Use:   "attach [ID | COMMAND]",
		Short: "Return to a running command",
		Long: `Return to a running command, by its session id or by how its command line starts.
Its recent output is shown first. Ctrl+\ detaches again.`,
		Args:              argCount(0, 1),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: a.withSprite(func(ctx context.Context, r remote, args []string) error {
			session, err := a.findSession(ctx, r, strings.Join(args, ""))
			if err != nil {
				return err
			}
			link := &link{app: a, remote: r, tty: session.TTY, sendStdin: !noStdin && !session.Detached, forwardPorts: isTerminal(a.stderr) && !noPortForward}
			return link.run(ctx, func(ctx context.Context, streams client.Streams) (*client.Process, error) {
				replayed := make(chan int, 1)
				if session.TTY && isTerminal(a.stdout) {
					streams.Stdout = &replayFilter{terminal: streams.Stdout, size: replayed}
				}
				process, err := r.Attach(ctx, r.sprite, session.ID, streams)
				if err == nil {
					replayed <- process.Info().ReplayedBytes
				}
				return process, err
			})
		}),
	}
	cmd.Flags().BoolVarP(&noStdin, "no-stdin", "n", false, "only watch")
	cmd.Flags().BoolVar(&noPortForward, "no-port-forward", false, "do not forward ports")
	return cmd
}

func (a *app) findSession(ctx context.Context, r remote, wanted string) (client.Session, error) {
	sessions, err := oldestFirst(ctx, r, client.SessionsOptions{})
	switch {
	case err != nil:
		return client.Session{}, err
	case wanted != "":
		i := slices.IndexFunc(sessions, func(s client.Session) bool { return s.ID == wanted })
		if i < 0 {
			i = slices.IndexFunc(sessions, func(s client.Session) bool { return strings.HasPrefix(s.Command, wanted) })
		}
		if i < 0 {
			return client.Session{}, fmt.Errorf("nothing running in %s matches %q: see `hob sessions list -s %[1]s --all`", r.sprite, wanted)
		}
		return sessions[i], nil
	case len(sessions) == 0:
		return client.Session{}, fmt.Errorf("no session is running in %s: start one with `hob console -s %[1]s`", r.sprite)
	case len(sessions) == 1:
		return sessions[0], nil
	case !isTerminal(a.stdin):
		return client.Session{}, usageError("%s has %d sessions: give an id from `hob sessions list -s %[1]s`", r.sprite, len(sessions))
	}
	var options []string
	for _, s := range sessions {
		options = append(options, fmt.Sprintf("%s (id %s, started %s)", shorten(s.Command), s.ID, relativeTime(s.Created)))
	}
	i, err := a.pick("session", options)
	return sessions[i], err
}

func (a *app) killCommand() *cobra.Command {
	var opts client.KillOptions
	cmd := &cobra.Command{
		Use: "kill ID", Short: "End a command and its children", Args: argCount(1, 1), ValidArgsFunction: cobra.NoFileCompletions,
		RunE: a.withSprite(func(ctx context.Context, r remote, args []string) error {
			result := struct {
				ID       string `json:"id"`
				ExitCode *int   `json:"exit_code,omitempty"`
			}{ID: args[0]}
			var said string
			var err error
			if opts.Timeout == 0 {
				err = r.Signal(ctx, r.sprite, result.ID, opts.Signal)
				said = fmt.Sprintf("Sent %s to session %s.", opts.Signal, result.ID)
			} else {
				var exit client.Exit
				exit, err = r.Kill(ctx, r.sprite, result.ID, opts)
				result.ExitCode, said = &exit.Code, fmt.Sprintf("Session %s ended with exit code %d.", result.ID, exit.Code)
			}
			if hasStatus(err, http.StatusGone) {
				result.ExitCode, said = nil, fmt.Sprintf("Session %s had already ended.", result.ID)
			} else if err != nil {
				return err
			}
			return a.print(result, []string{said})
		}),
	}
	cmd.Flags().StringVar(&opts.Signal, "signal", "TERM", "`name` of the signal to send first")
	cmd.Flags().DurationVar(&opts.Timeout, "timeout", 10*time.Second, "how long until KILL follows; 0 only sends the signal")
	return a.withJSON(cmd)
}

func (a *app) logsCommand() *cobra.Command {
	var follow bool
	cmd := &cobra.Command{
		Use:   "logs [ID]",
		Short: "Print a detached command's output, and exit with its code",
		Long: `Print the output of a command started by "hob exec --detach", by default the latest, and exit with its code.
Without -f, a command that is still running gives a note and exit code 0.`,
		Args:              argCount(0, 1),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: a.withSprite(func(ctx context.Context, r remote, args []string) error {
			if len(args) == 1 {
				return a.logs(ctx, r, args[0], follow)
			}
			sessions, err := oldestFirst(ctx, r, client.SessionsOptions{All: true})
			if err != nil {
				return markLost(err)
			}
			for _, s := range slices.Backward(sessions) {
				if s.Detached {
					return a.logs(ctx, r, s.ID, follow)
				}
			}
			return fmt.Errorf("%s has no logs: only commands started by `hob exec --detach` keep them", r.sprite)
		}),
	}
	cmd.Flags().BoolVarP(&follow, "follow", "f", false, "keep printing until the command ends")
	return a.withJSON(cmd)
}

func (a *app) logs(ctx context.Context, r remote, id string, follow bool) error {
	stdout, endStdout := asLog(a.stdout)
	defer endStdout()
	stderr, endStderr := asLog(a.stderr)
	defer endStderr()
	opts := client.LogsOptions{Stdout: stdout, Stderr: stderr, Follow: follow, OnTruncated: func(n int64) {
		a.note("hob: the log was full, and dropped its oldest %s", size(n))
	}}
	emit := func(client.LogEvent) error { return nil }
	if a.asJSON {
		emit = func(event client.LogEvent) error { return writeJSON(a.stdout, event, "") }
		opts.Stdout, opts.Stderr = eventWriter{"stdout", emit}, eventWriter{"stderr", emit}
		opts.OnTruncated = func(n int64) { _ = emit(client.LogEvent{Type: "truncated", Bytes: n}) } // the next line fails likewise
	}
	exit, err := r.Logs(ctx, r.sprite, id, opts)
	switch {
	case err == nil:
		err = emit(client.LogEvent{Type: "exit", ExitCode: &exit.Code, Reason: exit.Reason})
	case errors.Is(err, client.ErrStillRunning):
		a.note("hob: session %s is still running; -f waits for its end", id)
		return emit(client.LogEvent{Type: "running"})
	case errors.Is(err, client.ErrSessionLost):
		err = errors.Join(err, emit(client.LogEvent{Type: "lost"}))
	}
	return commandResult(exit, err)
}

type eventWriter struct {
	stream string
	emit   func(client.LogEvent) error
}

func (w eventWriter) Write(p []byte) (int, error) {
	return len(p), w.emit(client.LogEvent{Type: w.stream, Data: p})
}
