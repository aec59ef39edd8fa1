// Package cli is the hob command. It reaches servers through package client, as any outside program would.
package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/hob/hob/client"
)

const (
	exitFailure  = 1
	exitUsage    = 2
	exitNotFound = 127 // from a sprite that has no such program
	exitLost     = 255 // as ssh: the command's own exit code is unknown
)

// app is one run of the program.
type app struct {
	stdin          io.Reader
	stdout, stderr io.Writer

	spriteFlag string
	orgFlag    string
	asJSON     bool

	selected, selectedBy string // the sprite, and the .sprite file that chose it, if one did

	server    *client.Client // once connect has chosen one
	whenEmpty string         // a note for a table that has only its heading
}

// exitError chooses the exit code. With a nil err, nothing more is printed.
type exitError struct {
	code int
	err  error
}

func (e exitError) Unwrap() error { return e.err }

func (e exitError) Error() string {
	if e.err == nil {
		return "exit code " + strconv.Itoa(e.code)
	}
	return e.err.Error()
}

func usageError(format string, args ...any) error {
	return exitError{exitUsage, fmt.Errorf(format, args...)}
}

func signalExit(sig os.Signal) exitError {
	number, _ := sig.(syscall.Signal)
	return exitError{code: 128 + int(number)}
}

// Main runs the command line and returns the exit code.
func Main(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	a := &app{stdin: stdin, stdout: stdout, stderr: stderr}
	root := a.rootCommand()
	root.SetArgs(args)
	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	exit, ok := errors.AsType[exitError](err)
	if !ok { // it came from cobra, before the command ran
		err = explainCommand(cmd, err)
		exit = exitError{exitUsage, err}
	}
	if cmd.Name() == "help" {
		cmd = root
	}
	if exit.err != nil {
		a.note("hob: %s", strings.TrimSpace(err.Error()))
		if failed, ok := errors.AsType[*client.Error](err); ok && failed.Status >= 500 && failed.RequestID != "" {
			a.note("The request's id, for the server's log, is %.64s", failed.RequestID)
		}
		if exit.code == exitUsage {
			a.note("See `%s --help`.", cmd.CommandPath())
		}
	}
	return exit.code
}

func init() {
	// pflag prints this after every on-off flag, which buries the flags' names.
	const noise = "[=true|false]"
	cobra.AddTemplateFunc("plainSwitches", strings.NewReplacer(noise, strings.Repeat(" ", len(noise))).Replace)
}

func (a *app) rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "hob",
		Short: "Persistent Linux computers for agents, on your own hardware",
		Long: `hob runs sprites: persistent Linux computers, each a microVM with its own disk.

It uses the server in HOB_URL and HOB_TOKEN, or else the one saved by "hob login".
With neither, on Linux, it starts a server on this machine when one is needed.`,
		Example:            "  hob create demo\n  hob exec -s demo -- uname -a",
		Version:            client.Version,
		SilenceErrors:      true,
		SilenceUsage:       true,
		DisableSuggestions: true, // explainCommand makes them, at every level
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error {
			// An unset shell variable must not fall through to the default: another sprite, or all of its disk.
			for _, name := range []string{"sprite", "checkpoint", "path", "id", "as", "org", "member"} {
				if flag := cmd.Flags().Lookup(name); flag != nil && flag.Changed && flag.Value.String() == "" {
					return fmt.Errorf("the value after %s is empty", strings.Replace("--"+name, "--sprite", "-s", 1))
				}
			}
			return nil
		},
	}
	root.SetUsageTemplate(strings.ReplaceAll(root.UsageTemplate(), ".FlagUsages |", ".FlagUsages | plainSwitches |"))
	root.SetIn(a.stdin)
	root.SetOut(a.stdout)
	root.SetErr(a.stderr)
	root.SetVersionTemplate("hob {{.Version}}\n")
	root.PersistentFlags().StringVarP(&a.spriteFlag, "sprite", "s", "", "`name` of the sprite (default: the one chosen by \"hob use\")")
	_ = root.RegisterFlagCompletionFunc("sprite", a.completeSprites) // fails only for a flag that does not exist

	addGroup(root, "Sprites:", a.createCommand(), a.listCommand(), a.dashboardCommand(), a.useCommand(), a.infoCommand(),
		parent("config", "Change a sprite's settings", a.configUpdateCommand(), a.spriteOwnerCommand()), parent("policy", "Limit what a sprite can do", a.privilegesCommand(), a.resourcesPolicyCommand()),
		a.sleepCommand(), a.keepCommand(), a.restartCommand(), a.upgradeCommand(), a.destroyCommand(), a.undeleteCommand())
	addGroup(root, "Inside a sprite:", a.execCommand(), a.consoleCommand(), a.sessionsCommand(), a.attachCommand(), a.logsCommand(), a.serviceCommand(), a.scheduleCommand(),
		parent("file", "Copy files to and from a sprite", a.pushCommand(), a.pullCommand()), a.proxyCommand(), a.hookCommand())
	addGroup(root, "On the web:", a.urlCommand(), a.domainCommand())
	addGroup(root, "Reaching out:", parent("net", "Choose what a sprite can reach, and see what it tried", append(a.netCommands(), a.grantCommands()...)...),
		a.connectorCommand(), a.approvalsCommand())
	addGroup(root, "Checkpoints and copies:", append(a.browseCommands(), a.checkpointCommand(), a.restoreCommand(), a.forkCommand(),
		a.exportCommand(), a.importCommand())...)
	addGroup(root, "Images and shared data:", slices.Concat([]*cobra.Command{a.imageCommand()}, a.volumeCommands(), a.bucketCommands())...)
	addGroup(root, "For other tools:", append(slices.Concat(a.sshCommands(), a.mcpCommands()), a.envCommand())...)
	addGroup(root, "Teams:", append(a.teamCommands(), a.auditCommand())...)
	addGroup(root, "Servers:", append(slices.Concat(a.hostCommands(), a.careCommands()), a.loginCommand(), a.logoutCommand(), a.tokenCommand(), a.apiCommand(),
		a.doctorCommand(), a.versionCommand())...)
	root.InitDefaultCompletionCmd()
	for _, cmd := range root.Commands() {
		shareVerbs(cmd)
		if cmd.Name() == "completion" {
			cmd.RunE = showHelp
		}
	}
	root.SetFlagErrorFunc(explainFlag)
	refuseUnknownTopics(root)
	a.markFailures(root)
	return root
}

func addGroup(root *cobra.Command, title string, commands ...*cobra.Command) {
	root.AddGroup(&cobra.Group{ID: title, Title: title})
	for _, cmd := range commands {
		cmd.GroupID = title
		root.AddCommand(cmd)
	}
}

// parent is a command that only holds others. Left to itself, cobra would answer a mistyped one with exit code 0.
func parent(name, short string, children ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{Use: name, Short: short, Args: cobra.NoArgs, RunE: showHelp}
	cmd.AddCommand(children...)
	return cmd
}

func showHelp(cmd *cobra.Command, _ []string) error { return cmd.Help() }

// markFailures gives every error from a running command an exit code, which sets them apart from cobra's own.
func (a *app) markFailures(cmd *cobra.Command) {
	if run := cmd.RunE; run != nil {
		cmd.RunE = func(cmd *cobra.Command, args []string) error {
			a.whenEmpty = firstStep(cmd)
			err := run(cmd, args)
			exit, marked := errors.AsType[exitError](err)
			if err == nil || marked && (exit.code != exitLost || exit.err == nil) {
				return err
			}
			return exitError{cmp.Or(exit.code, exitFailure), a.withRemedy(cmd, err)}
		}
	}
	for _, child := range cmd.Commands() {
		a.markFailures(child)
	}
}

// argCount is cobra.RangeArgs with a message that shows what is wanted. A negative most means no limit.
func argCount(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		switch {
		case len(args) < least:
			return fmt.Errorf("missing argument; usage: %s", cmd.UseLine())
		case most >= 0 && len(args) > most:
			return withSpriteHint(fmt.Errorf("unexpected argument %q; usage: %s", args[most], cmd.UseLine()), cmd, args[0])
		}
		return nil
	}
}

func hasStatus(err error, statuses ...int) bool {
	refusal, ok := errors.AsType[*client.Error](err)
	return ok && slices.Contains(statuses, refusal.Status)
}

// notify is signal.Notify, except that a signal which the parent ignores, as nohup does, stays ignored.
func notify(signals ...os.Signal) (received <-chan os.Signal, stop func()) {
	c := make(chan os.Signal, 8)
	for _, sig := range signals {
		if !signal.Ignored(sig) {
			signal.Notify(c, sig)
		}
	}
	return c, func() { signal.Stop(c) }
}

// interruptible returns a context that Ctrl-C or TERM ends, with the exit code as its cause, so that a command can
// tidy up. A second signal ends the program at once.
func interruptible(ctx context.Context) (context.Context, func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	signals, stop := notify(os.Interrupt, syscall.SIGTERM)
	go func() {
		defer stop()
		select {
		case sig := <-signals:
			cancel(signalExit(sig))
		case <-ctx.Done():
		}
	}()
	return ctx, func() { cancel(nil) }
}

func (a *app) versionCommand() *cobra.Command {
	return a.withJSON(&cobra.Command{
		Use: "version", Short: "Print this program's version", Args: argCount(0, 0),
		RunE: func(*cobra.Command, []string) error {
			return a.print(map[string]string{"version": client.Version}, []string{"hob " + client.Version})
		},
	})
}
