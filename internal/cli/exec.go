package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/hob/hob/client"
)

const startAttempts = 5

type execFlags struct {
	command client.Command
	env     envFlags
	uploads []string
	detach  bool

	stdin, noStdin             bool
	portForward, noPortForward bool
}

func (a *app) execCommand() *cobra.Command {
	var f execFlags
	cmd := &cobra.Command{
		Use:     "exec [flags] [--] COMMAND [ARG...]",
		Aliases: []string{"x"},
		Short:   "Run a command in a sprite",
		Long: `Run a command in a sprite, passing on its input, output, signals and exit code.
No shell is involved: for pipes and variables, run sh -c '...'. Exit code 255 means that the connection was lost.`,
		Example: `  hob exec -s demo -- python3 -V
  tar c src | hob exec -s demo -- tar x
  id=$(hob exec -s demo --detach -- make test); hob logs -s demo -f "$id"`,
		Args:              argCount(1, -1),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, args []string) error {
			f.command.Args = args
			return a.withExecHint(a.exec(cmd.Context(), f), args)
		},
	}
	flags := cmd.Flags()
	flags.SetInterspersed(false)
	flags.StringVar(&f.command.Dir, "dir", "", "`folder` to run in (default: the home folder)")
	f.env.register(flags)
	flags.BoolVarP(&f.command.TTY, "tty", "t", false, `give the command a terminal; Ctrl+\ detaches`)
	flags.BoolVarP(&f.detach, "detach", "d", false, "print a session id and return; \"hob logs\" has the output and exit code")
	flags.StringArrayVar(&f.uploads, "file", nil, "first copy a file or folder in, as `LOCAL:REMOTE` (repeatable)")
	flags.BoolVarP(&f.stdin, "stdin", "i", true, "send standard input to the command")
	flags.BoolVarP(&f.noStdin, "no-stdin", "n", false, "leave standard input unread")
	flags.BoolVar(&f.portForward, "port-forward", false, "forward the ports that the command opens, even when stderr is not a terminal")
	flags.BoolVar(&f.noPortForward, "no-port-forward", false, "do not forward the ports that the command opens")
	flags.BoolVar(&a.asJSON, "json", false, "with --detach, print the session as JSON")
	cmd.MarkFlagsMutuallyExclusive("detach", "tty")
	cmd.MarkFlagsMutuallyExclusive("port-forward", "no-port-forward")
	return cmd
}

func (a *app) exec(ctx context.Context, f execFlags) (err error) {
	if a.asJSON && !f.detach {
		return usageError("--json needs --detach: otherwise the output is the command's own")
	}
	if f.command.Env, err = f.env.load(); err != nil {
		return err
	}
	r, err := a.connectTo(ctx)
	if err != nil {
		return err
	}
	for _, upload := range f.uploads {
		drive := filepath.VolumeName(upload)
		from, to, ok := strings.Cut(upload[len(drive):], ":")
		if !ok {
			return usageError("write --file %q as LOCAL:REMOTE", upload)
		}
		silent := &app{stdin: a.stdin, stdout: io.Discard, stderr: a.stderr} // stdout is the command's
		if err := silent.push(ctx, r, []string{drive + from}, remotePath(to), copyFlags{recursive: true, quiet: true}); err != nil {
			return err
		}
	}
	if f.detach {
		session, err := retryUnstarted(ctx, a, func() (client.Session, error) { return r.StartDetached(ctx, r.sprite, f.command) })
		if err != nil {
			return markLost(err)
		}
		return a.print(session, []string{session.ID})
	}
	return a.run(ctx, r, f.command, f.stdin && !f.noStdin, f.portForward || isTerminal(a.stderr) && !f.noPortForward)
}

// withExecHint explains the failures that the habits of ssh and kubectl lead to.
func (a *app) withExecHint(err error, args []string) error {
	exit, _ := errors.AsType[exitError](err)
	notFound := exit.code == exitNotFound
	switch {
	case notFound && strings.Contains(args[0], " "):
		a.note("hob: no shell is involved; to run a command line, use: hob exec -- sh -c '...'")
	case errors.Is(err, errNoneChosen) && slices.Contains(args, "-s"):
		return fmt.Errorf("%w\nAll after the command is its own, so put -s first: hob exec -s NAME -- COMMAND", err)
	case len(args) < 2 || args[1] != "--" || !spriteName.MatchString(args[0]):
	case notFound:
		a.note("hob: if %s is a sprite, use: hob exec -s %[1]s -- COMMAND", args[0])
	case errors.Is(err, errNoneChosen):
		return fmt.Errorf("%w\nIf %s is the sprite, use: hob exec -s %[2]s -- COMMAND", err, args[0])
	}
	return err
}

func (a *app) consoleCommand() *cobra.Command {
	var command client.Command
	var noPortForward bool
	cmd := a.spriteCommand("console", "Open a shell in a sprite", func(ctx context.Context, r remote) error {
		return a.console(ctx, r, command, isTerminal(a.stderr) && !noPortForward)
	})
	cmd.Aliases = []string{"c"}
	cmd.Long = `Open a login shell in a sprite. Ctrl+\ detaches and leaves it running, for "hob attach".
Ports that its programs open are forwarded to 127.0.0.1 on this machine.`
	cmd.Flags().StringVar(&command.Dir, "dir", "", "`folder` to start in (default: the home folder)")
	cmd.Flags().BoolVar(&noPortForward, "no-port-forward", false, "do not forward ports")
	return cmd
}

// console gives the shell no terminal when its input is a pipe, as it would never see that input end.
func (a *app) console(ctx context.Context, r remote, command client.Command, forwardPorts bool) error {
	command.Args, command.TTY = []string{"bash", "-l"}, isTerminal(a.stdin)
	return a.run(ctx, r, command, true, forwardPorts)
}

func (a *app) run(ctx context.Context, r remote, command client.Command, sendStdin, forwardPorts bool) error {
	if command.TTY {
		command.Rows, command.Cols = a.terminalSize()
		env := map[string]string{}
		for _, name := range []string{"TERM", "COLORTERM", "LANG", "LC_ALL"} {
			if value := os.Getenv(name); value != "" {
				env[name] = value
			}
		}
		maps.Copy(env, command.Env)
		command.Env = env
	}
	link := &link{app: a, remote: r, tty: command.TTY, owner: true, sendStdin: sendStdin, forwardPorts: forwardPorts}
	return link.run(ctx, func(ctx context.Context, streams client.Streams) (*client.Process, error) {
		return retryUnstarted(ctx, a, func() (*client.Process, error) { return r.Start(ctx, r.sprite, command, streams) })
	})
}

// retryUnstarted repeats start after a 502 or 503, the server's word that the command did not start. A proxy's
// page of the same status has no error code, and promises nothing.
func retryUnstarted[T any](ctx context.Context, a *app, start func() (T, error)) (T, error) {
	for attempt, wait := 1, time.Second; ; attempt, wait = attempt+1, 2*wait {
		result, err := start()
		refusal, ok := errors.AsType[*client.Error](err)
		fromServer := ok && refusal.Code != "" && (refusal.Status == http.StatusBadGateway || refusal.Status == http.StatusServiceUnavailable)
		if !fromServer || attempt == startAttempts {
			return result, err
		}
		a.note("hob: %v; trying again in %s", err, wait)
		if err := sleep(ctx, wait); err != nil {
			return result, err
		}
	}
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// markLost gives exit code 255 to the errors after which nobody knows how the command ended.
func markLost(err error) error {
	if refusal, ok := errors.AsType[*client.Error](err); ok && refusal.Status < http.StatusInternalServerError {
		return err
	}
	return exitError{exitLost, err}
}

// commandResult turns the end of a command in a sprite into the end of this program.
func commandResult(exit client.Exit, err error) error {
	switch {
	case err != nil:
		return markLost(err)
	case exit.Code != 0:
		return exitError{code: exit.Code}
	}
	return nil
}
