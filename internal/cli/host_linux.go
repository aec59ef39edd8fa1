package cli

import (
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/hob/hob/internal/doctor"
	"github.com/hob/hob/internal/server"
)

// hostCommands are those that need this machine to be able to run sprites.
func (a *app) hostCommands() []*cobra.Command {
	return []*cobra.Command{a.serveCommand(), a.downCommand()}
}

func addHostFlags(cmd *cobra.Command) { server.AddConfigFlags(cmd.Flags()) }

func hostFindings(cmd *cobra.Command) []finding {
	if findings := serviceFindings(cmd); findings != nil {
		return findings
	}
	config, err := server.LoadConfig(cmd.Flags())
	if err != nil {
		var findings []finding
		for line := range strings.SplitSeq(err.Error(), "\n") {
			findings = append(findings, finding{Name: "configuration", Detail: line})
		}
		return findings
	}
	var findings []finding
	for _, warning := range server.UnknownVariables() {
		findings = append(findings, finding{Name: "configuration", Optional: true, Detail: warning})
	}
	for _, f := range doctor.Run(cmd.Context(), config) {
		findings = append(findings, finding{Name: f.Name, OK: f.OK, Optional: f.Optional, Detail: f.Detail, Remedy: f.Remedy})
	}
	return findings
}

func (a *app) serveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run the server in the foreground",
		Long: `Run the server. Ctrl-C or TERM saves every disk and stops it; a second signal stops it at once.

Each flag has a variable (--cache-size is HOB_CACHE_SIZE) and a key in the TOML file (cache_size).
HOB_ADMIN_TOKEN sets the first token, and HOB_MASTER_KEY the store's key; both are otherwise generated.`,
		Args: argCount(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			config, err := server.LoadConfig(cmd.Flags())
			if err != nil {
				return err
			}
			// Every path is absolute by now, and a server should not keep a user's folder busy.
			if err := os.Chdir("/"); err != nil {
				return err
			}
			ctx, stop := interruptible(cmd.Context())
			defer stop()
			log := config.NewLog(a.stderr)
			for _, warning := range server.UnknownVariables() {
				log.Warn(warning)
			}
			return server.Run(ctx, config, log)
		},
	}
	addHostFlags(cmd)
	return cmd
}
