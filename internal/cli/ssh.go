package cli

import (
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/hob/hob/client"
)

func (a *app) sshCommands() []*cobra.Command {
	var forwardAgent, terminal bool
	var forwards []string
	cmd := &cobra.Command{
		Use: "ssh [NAME] [-- COMMAND]", Short: "Reach a sprite with ssh, scp, rsync, git or an editor",
		Long: `Open a session with this machine's ssh. It registers hob's own key, and leaves ~/.ssh alone.
To use ssh, scp, sftp, rsync, git or an editor directly, run "hob ssh config" once.`,
		Example:           "  hob ssh demo\n  hob ssh -s demo -A -- git pull\n  hob ssh config && scp notes.txt demo@hob:",
		ValidArgsFunction: a.completeSpriteArg,
		RunE: func(cmd *cobra.Command, args []string) error {
			var command, options []string
			if dash := cmd.ArgsLenAtDash(); dash >= 0 {
				args, command = args[:dash], args[dash:]
			}
			if len(args) > 1 {
				return usageError("put -- before the command, as in `hob ssh %s -- uname -a`", args[0])
			}
			if forwardAgent {
				options = append(options, "-A")
			}
			if terminal {
				options = append(options, "-t")
			}
			for _, forward := range forwards {
				options = append(options, "-L", forward)
			}
			return a.openSSH(cmd.Context(), args, options, command)
		},
	}
	cmd.Flags().BoolVarP(&forwardAgent, "forward-agent", "A", false, "let the sprite use your ssh-agent's keys while the session lasts")
	cmd.Flags().BoolVarP(&terminal, "tty", "t", false, "give the command a terminal")
	cmd.Flags().StringArrayVarP(&forwards, "forward", "L", nil, "forward a local port, given as `PORT:HOST:PORT`; repeatable")
	cmd.AddCommand(a.sshConfigCommand(), a.sshKeyCommand(), a.sshProxyCommand())
	return []*cobra.Command{cmd}
}

func (a *app) openSSH(ctx context.Context, named, options, command []string) error {
	program, err := exec.LookPath("ssh")
	if err != nil {
		return errors.New("ssh is not on PATH: install OpenSSH's client, or use `hob console`")
	}
	r, err := a.connectTo(ctx, named...)
	if err != nil {
		return err
	}
	if _, err := r.Get(ctx, r.sprite); err != nil {
		return err
	}
	host := sshHost{alias: sessionAlias(r.URL())}
	if err := host.prepare(ctx, r.Client); err != nil {
		return err
	}
	if err := host.save(); err != nil {
		return err
	}
	options = append(options, "-F", host.configPath(), "-l", r.sprite+host.userSuffix, "--", host.alias)
	ssh := exec.CommandContext(ctx, program, append(options, command...)...)
	ssh.Stdin, ssh.Stdout, ssh.Stderr = a.stdin, a.stdout, a.stderr
	signals, stop := notify(os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	if err := ssh.Start(); err != nil {
		return err
	}
	exited := make(chan error)
	go func() { exited <- ssh.Wait() }()
	for {
		select {
		case sig := <-signals:
			_ = ssh.Process.Signal(sig)
		case err := <-exited:
			if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.Exited() {
				return exitError{code: exit.ExitCode()}
			} else if ok {
				return exitError{code: exitLost}
			}
			return err
		}
	}
}

func (a *app) sshProxyCommand() *cobra.Command {
	return &cobra.Command{
		Use: "proxy [URL]", Short: "Carry SSH through the API, as a ProxyCommand", Args: argCount(0, 1),
		Long: `Join standard input and output to a server's SSH, through a WebSocket. It needs no token, and obeys HTTPS_PROXY.
With no URL it uses this machine's own server, and starts it if need be.`,
		Example: "  ssh -o ProxyCommand='hob ssh proxy https://hob.example.com' demo@hob",
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			var c *client.Client
			if len(args) == 0 {
				c, err = a.ensureLocalServer(cmd.Context())
			} else {
				c, err = newClient(withScheme(args[0]), "")
			}
			if err != nil {
				return err
			}
			conn, err := c.DialSSH(cmd.Context())
			if err != nil {
				return err
			}
			ended := make(chan struct{}, 2)
			for to, from := range map[io.Writer]io.Reader{conn: a.stdin, a.stdout: conn} {
				go func() {
					_, _ = io.CopyBuffer(struct{ io.Writer }{to}, struct{ io.Reader }{from}, make([]byte, 256<<10))
					ended <- struct{}{}
				}()
			}
			<-ended // ssh itself reports a connection that ends too soon
			return nil
		},
	}
}
