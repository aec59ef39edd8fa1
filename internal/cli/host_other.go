//go:build !linux

package cli

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/hob/hob/client"
)

var errNeedsLinux = errors.New("sprites run on Linux: start `hob serve` there, then run `hob login URL` here, or set HOB_URL and HOB_TOKEN")

func runningLocalServer() (*client.Client, error) { return nil, errNeedsLinux }

func (*app) ensureLocalServer(context.Context) (*client.Client, error) { return nil, errNeedsLinux }

func usesService() bool { return false }

func addHostFlags(*cobra.Command) {}

func hostFindings(*cobra.Command) []finding { return nil }

// hostCommands keeps the Linux commands' names, to say where they work.
func (*app) hostCommands() (commands []*cobra.Command) {
	for _, name := range []string{"serve", "down"} {
		commands = append(commands, &cobra.Command{
			Use: name, Hidden: true, DisableFlagParsing: true,
			RunE: func(*cobra.Command, []string) error { return errNeedsLinux },
		})
	}
	return commands
}
