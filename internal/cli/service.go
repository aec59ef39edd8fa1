package cli

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/hob/hob/client"
)

func (a *app) serviceCommand() *cobra.Command {
	cmd := parent("service", "Keep programs running in a sprite, and start them at each boot",
		a.serviceCreateCommand(), a.serviceListCommand(), a.serviceInfoCommand(),
		a.serviceStartCommand("start", "Start a service, and those that it needs", (*client.Client).StartService),
		a.serviceStopCommand(),
		a.serviceStartCommand("restart", "Stop a service and start it again", (*client.Client).RestartService),
		a.serviceSignalCommand(), a.serviceLogsCommand(), a.serviceDeleteCommand())
	cmd.Aliases = []string{"services"}
	return cmd
}

// oneService is a command whose only argument is a service's name.
func (a *app) oneService(verb, short string, run func(ctx context.Context, r remote, name string) error) *cobra.Command {
	return a.withJSON(&cobra.Command{
		Use: verb + " NAME", Short: short, Args: argCount(1, 1), ValidArgsFunction: cobra.NoFileCompletions,
		RunE: a.onSprite(func(ctx context.Context, r remote, args []string) error { return run(ctx, r, args[0]) }),
	})
}

// nameThenCommand keeps a stray word before -- from becoming the program, and the program from becoming the name.
func nameThenCommand(cmd *cobra.Command, args []string) error {
	switch dash := cmd.ArgsLenAtDash(); {
	case len(args) == 0 || dash == 0:
		return fmt.Errorf("the %s has no name; usage: %s", cmd.Parent().Name(), cmd.UseLine())
	case dash > 1:
		return fmt.Errorf("unexpected argument %q before --: choose the sprite with -s, and join a flag's values with commas; usage: %s", args[1], cmd.UseLine())
	}
	return nil
}

func (a *app) serviceCreateCommand() *cobra.Command {
	var req client.ServiceRequest
	var env envFlags
	var watch watchFlags
	cmd := &cobra.Command{
		Use: "create NAME [flags] -- COMMAND [ARG...]", Aliases: []string{"update"},
		Short: "Define a service, or replace its definition, and start it",
		Long: `Define a service, or replace its whole definition, and start it. No shell is involved: for one, run sh -c '...'.
The program must stay in the foreground. Its first output is shown, and the exit code is 1 if it ends meanwhile.`,
		Example: `  hob service create -s demo web --http-port 3000 --dir app -- node server.js
  hob service create -s demo worker --needs db -e QUEUE=mail -- ./worker`,
		ValidArgsFunction: cobra.NoFileCompletions,
		Args: func(cmd *cobra.Command, args []string) error {
			if err := nameThenCommand(cmd, args); err != nil {
				return err
			}
			if (len(args) > 1) == (req.Cmd != "") || len(args) > 1 && len(req.Args) > 0 {
				return fmt.Errorf("give the command once, after -- or with --cmd and --args; usage: %s", cmd.UseLine())
			}
			return nil
		},
		RunE: a.onSprite(func(ctx context.Context, r remote, args []string) (err error) {
			if len(args) > 1 {
				req.Cmd, req.Args = args[1], args[2:]
			}
			if req.Env, err = env.load(); err != nil {
				return err
			}
			return a.watchStart(ctx, r, args[0], watch, func(opts client.StartServiceOptions) error {
				return r.PutService(ctx, r.sprite, args[0], req, opts)
			})
		}),
	}
	flags := cmd.Flags()
	flags.StringVar(&req.Cmd, "cmd", "", "the `program`, in place of a command after --")
	flags.StringSliceVar(&req.Args, "args", nil, "its `arguments`, separated by commas")
	flags.StringVar(&req.Dir, "dir", "", "`folder` to run in (default: the home folder)")
	flags.StringSliceVar(&req.Needs, "needs", nil, "`services` that start before this one, separated by commas")
	flags.IntVar(&req.HTTPPort, "http-port", 0, "send the sprite's URL to this `port`")
	env.register(flags)
	watch.register(cmd)
	return a.withJSON(cmd)
}

type watchFlags struct {
	duration time.Duration
	noStream bool
}

func (w *watchFlags) register(cmd *cobra.Command) {
	cmd.Flags().DurationVar(&w.duration, "duration", 5*time.Second, "how long to show its output")
	cmd.Flags().BoolVar(&w.noStream, "no-stream", false, "return as soon as it has started")
	cmd.MarkFlagsMutuallyExclusive("duration", "no-stream")
}

func (a *app) serviceStartCommand(verb, short string, start func(*client.Client, context.Context, string, string, client.StartServiceOptions) error) *cobra.Command {
	var watch watchFlags
	cmd := a.oneService(verb, short, func(ctx context.Context, r remote, name string) error {
		return a.watchStart(ctx, r, name, watch, func(opts client.StartServiceOptions) error { return start(r.Client, ctx, r.sprite, name, opts) })
	})
	watch.register(cmd)
	return cmd
}

// watchStart shows a service's first output as progress, and then its state as the result.
func (a *app) watchStart(ctx context.Context, r remote, name string, watch watchFlags, start func(client.StartServiceOptions) error) error {
	var exit *int
	opts := client.StartServiceOptions{Watch: watch.duration, OnEvent: func(event client.ServiceEvent) error {
		switch event.Type {
		case "stdout", "stderr":
			a.quote(strings.TrimRight(tidyLog(event.Data), "\n"))
		case "exit":
			exit = event.ExitCode
		}
		return nil
	}}
	if watch.noStream {
		opts.Watch = 0
	}
	if err := start(opts); err != nil {
		return err
	}
	if err := a.printStatus(ctx, r, name); err != nil || exit == nil {
		return err
	}
	return fmt.Errorf("%s exited with code %d, and will be restarted until `hob service stop -s %s %[1]s`", name, *exit, r.sprite)
}

func (a *app) printStatus(ctx context.Context, r remote, name string) error {
	service, err := r.Service(ctx, r.sprite, name)
	if err != nil {
		return err
	}
	verb := "is"
	if service.State.Status == "failed" {
		verb = "has"
	}
	return a.print(service, []string{fmt.Sprintf("%s %s %s.", name, verb, service.State.Status)})
}

func (a *app) serviceStopCommand() *cobra.Command {
	var opts client.StopServiceOptions
	cmd := a.oneService("stop", "Stop a service until it is next started", func(ctx context.Context, r remote, name string) error {
		if opts.Timeout < 0 {
			return usageError("--timeout is negative; 0s kills the service at once")
		}
		opts.Timeout = max(opts.Timeout, time.Nanosecond) // zero would be the default
		if err := r.StopService(ctx, r.sprite, name, opts); err != nil && !hasStatus(err, http.StatusConflict) {
			return err
		}
		return a.printStatus(ctx, r, name)
	})
	cmd.Flags().DurationVar(&opts.Timeout, "timeout", 10*time.Second, "how long until KILL follows TERM")
	return cmd
}

func (a *app) serviceListCommand() *cobra.Command {
	return a.withJSON(&cobra.Command{
		Use: "list", Aliases: []string{"ls"}, Short: "List a sprite's services", Args: argCount(0, 0),
		RunE: a.onSprite(func(ctx context.Context, r remote, _ []string) error {
			services, err := r.Services(ctx, r.sprite)
			if err != nil {
				return err
			}
			if len(services) == 0 && !a.asJSON {
				a.note("No services in %s; `hob service create` makes one.", r.sprite)
				return nil
			}
			rows := [][]string{{"NAME", "STATUS", "STARTED", "RESTARTS", "PORT", "COMMAND"}}
			for _, s := range services {
				rows = append(rows, []string{
					s.Name, s.State.Status, relativeTime(s.State.StartedAt), strconv.Itoa(s.State.RestartCount), numberOrDash(s.HTTPPort), shorten(serviceCommandLine(s)),
				})
			}
			return a.print(services, rows...)
		}),
	})
}

func numberOrDash(n int) string {
	if n == 0 {
		return "-"
	}
	return strconv.Itoa(n)
}

func serviceCommandLine(s client.Service) string {
	return orDash(strings.Join(append([]string{s.Cmd}, s.Args...), " "))
}

func (a *app) serviceInfoCommand() *cobra.Command {
	cmd := a.oneService("info", "Describe a service; only --json shows the values of its variables", func(ctx context.Context, r remote, name string) error {
		s, err := r.Service(ctx, r.sprite, name)
		if err != nil {
			return err
		}
		return a.print(s, slices.DeleteFunc([][]string{
			{"Name", s.Name},
			{"Status", s.State.Status},
			{"Last failure", orDash(s.State.Error)},
			{"Next restart", relativeTime(s.State.NextRestartAt)},
			{"PID", numberOrDash(s.State.PID)},
			{"Started", relativeTime(s.State.StartedAt)},
			{"Restarts", strconv.Itoa(s.State.RestartCount)},
			{"Command", serviceCommandLine(s)},
			{"Folder", orDash(s.Dir)},
			{"Variables", orDash(strings.Join(slices.Sorted(maps.Keys(s.Env)), ", "))},
			{"Needs", orDash(strings.Join(s.Needs, ", "))},
			{"HTTP port", numberOrDash(s.HTTPPort)},
		}, func(row []string) bool { return row[1] == "-" })...)
	})
	cmd.Aliases = []string{"get", "status"}
	return cmd
}

func (a *app) serviceSignalCommand() *cobra.Command {
	return a.withJSON(&cobra.Command{
		Use: "signal NAME SIGNAL", Short: "Send a signal, such as HUP, to a service's first process", Args: argCount(2, 2), ValidArgsFunction: cobra.NoFileCompletions,
		RunE: a.onSprite(func(ctx context.Context, r remote, args []string) error {
			sent := client.ServiceSignal{Name: args[0], Signal: args[1]}
			if err := r.SignalService(ctx, r.sprite, sent.Name, sent.Signal); err != nil {
				return err
			}
			return a.print(sent, []string{fmt.Sprintf("Sent %s to %s.", sent.Signal, sent.Name)})
		}),
	})
}

func (a *app) serviceLogsCommand() *cobra.Command {
	var opts client.ServiceLogsOptions
	var lines uint32
	var timestamps bool
	var cmd *cobra.Command
	cmd = a.oneService("logs", "Print a service's output", func(ctx context.Context, r remote, name string) error {
		if cmd.Flags().Changed("lines") {
			opts.Lines = new(int(lines))
		}
		out, end := asLog(a.stdout)
		defer end()
		opts.OnEvent = func(event client.ServiceEvent) (err error) {
			switch {
			case event.Type == "complete":
			case a.asJSON:
				err = writeJSON(a.stdout, event, "")
			case timestamps:
				_, err = fmt.Fprintf(out, "%s [%s] %s", time.UnixMilli(event.Timestamp).UTC().Format("2006-01-02T15:04:05.000Z"), event.Type, event.Data)
			default:
				_, err = fmt.Fprint(out, event.Data)
			}
			return err
		}
		return r.ServiceLogs(ctx, r.sprite, name, opts)
	})
	cmd.Flags().BoolVarP(&opts.Follow, "follow", "f", false, "keep printing, which keeps the sprite awake")
	cmd.Flags().Uint32VarP(&lines, "lines", "n", 0, "only this `number` of the last lines (default: all)")
	cmd.Flags().BoolVarP(&timestamps, "timestamps", "t", false, "show each line's time and stream")
	return cmd
}

func (a *app) serviceDeleteCommand() *cobra.Command {
	cmd := a.oneService("delete", "Stop a service and forget it; its log stays in the sprite", func(ctx context.Context, r remote, name string) error {
		if err := r.DeleteService(ctx, r.sprite, name); err != nil {
			return err
		}
		return a.print(map[string]string{"name": name}, []string{"Deleted " + name + "."})
	})
	cmd.Aliases = []string{"rm"}
	return cmd
}
