package cli

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"

	"github.com/spf13/cobra"

	"github.com/hob/hob/client"
)

func (a *app) envCommand() *cobra.Command {
	cmd := parent("env", "Print the variables that point an SDK at this server",
		a.sdkEnvCommand("e2b", "For E2B's SDKs and code interpreter", e2bVariables),
		a.sdkEnvCommand("sprites", "For the Sprites SDKs and CLI", spritesVariables))
	cmd.Example = `  eval "$(hob env e2b)"`
	return cmd
}

// e2bVariables has every URL that the SDKs know, since one that is left out falls back on E2B's cloud.
func e2bVariables(c *client.Client, server client.ServerInfo) (map[string]string, error) {
	if server.SandboxDomain == "" {
		return nil, errors.New("this server is too old to speak the E2B API; upgrade it, or if it is the local one, restart it (`hob down`, or `systemctl restart hob` for the service)")
	}
	return map[string]string{
		"E2B_API_URL": c.URL(), "E2B_SANDBOX_URL": c.URL(), "E2B_VOLUME_API_URL": c.URL(),
		"E2B_DOMAIN": server.SandboxDomain, "E2B_API_KEY": client.E2BKey(c.Token()),
	}, nil
}

func spritesVariables(c *client.Client, _ client.ServerInfo) (map[string]string, error) {
	return map[string]string{"SPRITES_API_URL": c.URL(), "SPRITE_TOKEN": c.Token()}, nil
}

func (a *app) sdkEnvCommand(name, short string, variablesOf func(*client.Client, client.ServerInfo) (map[string]string, error)) *cobra.Command {
	return a.withJSON(&cobra.Command{
		Use: name, Short: short, Args: argCount(0, 0), Example: `  eval "$(hob env ` + name + `)"`,
		Long: short + ", print lines for a POSIX shell. One of them has your token.",
		RunE: func(cmd *cobra.Command, _ []string) error {
			c, err := a.connect(cmd.Context())
			if err != nil {
				return err
			}
			server, err := c.Info(cmd.Context())
			if err != nil {
				return err
			}
			variables, err := variablesOf(c, server)
			if err != nil {
				return err
			} else if a.asJSON {
				return a.print(variables)
			}
			script, err := exports(variables)
			if err == nil {
				_, err = fmt.Fprint(a.stdout, script)
			}
			return err
		},
	})
}

// exports is safe to evaluate and to show, whatever a server has said.
func exports(variables map[string]string) (script string, err error) {
	for _, name := range slices.Sorted(maps.Keys(variables)) {
		if strings.ContainsFunc(variables[name], unicode.IsControl) {
			return "", fmt.Errorf("the value of %s has a control character", name)
		}
		script += "export " + name + "='" + strings.ReplaceAll(variables[name], "'", `'\''`) + "'\n"
	}
	return script, nil
}
