package cli

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/hob/hob/client"
)

const chooseGrantees = "choose the sprites with --label, --prefix or --all"

func (a *app) grantCommands() []*cobra.Command {
	return []*cobra.Command{a.netGrantCommand(), a.netForwardCommand(), a.netGrantsCommand(), a.netRevokeCommand()}
}

func addGranteeFlags(cmd *cobra.Command, to *client.Grantees) {
	cmd.Flags().StringSliceVar(&to.Labels, "label", nil, "for sprites with this `label` (repeatable; a sprite needs them all)")
	cmd.Flags().StringVar(&to.NamePrefix, "prefix", "", "for sprites whose names start with this `text`")
	cmd.Flags().BoolVar(&to.AllowAll, "all", false, "for every sprite")
}

func checkGrantees(cmd *cobra.Command, to client.Grantees) error {
	switch flags := cmd.Flags(); {
	// An unset shell variable must not widen a grant.
	case flags.Changed("prefix") && to.NamePrefix == "" || flags.Changed("label") && len(to.Labels) == 0:
		return usageError("the value after --label or --prefix is empty")
	case !to.AllowAll && to.NamePrefix == "" && len(to.Labels) == 0:
		return usageError("nothing is granted to anyone by default: %s", chooseGrantees)
	}
	return nil
}

func (a *app) netGrantCommand() *cobra.Command {
	var grant client.PrivateGrant
	cmd := &cobra.Command{
		Use: "grant [HOST|CIDR]", Short: "Let sprites reach a private host, a range or another sprite", Args: argCount(0, 1),
		Long: `Opens a private destination to the chosen sprites, at once. A sprite's network policy must allow it too.
Sprites reach another one as NAME.sprite.internal, which wakes it.`,
		Example: "  hob net grant db.corp.example --port 5432 --label dev\n  hob net grant 10.1.0.0/16 --prefix ci-\n  hob net grant --to-sprite cache --port 6379 --all",
		PreRunE: func(cmd *cobra.Command, args []string) error {
			if (len(args) == 1) == (grant.Sprite != "") {
				return usageError("give one destination: a host, a range, or --to-sprite NAME")
			}
			return checkGrantees(cmd, grant.To)
		},
		RunE: a.forEverySprite(chooseGrantees, func(ctx context.Context, c *client.Client, args []string) error {
			grant.Host = strings.Join(args, "") // the server tells a range from a name
			made, err := c.In(a.orgFlag).AddGrant(ctx, grant)
			if err != nil {
				return err
			}
			return a.print(made, []string{fmt.Sprintf("Grant %s opens %s to %s.", made.ID, describeGranted(made), describeGrantees(made.To))})
		}),
	}
	cmd.Flags().StringVar(&grant.Sprite, "to-sprite", "", "`name` of the sprite to be reached")
	cmd.Flags().IntSliceVar(&grant.Ports, "port", nil, "only this `port` (repeatable; default: all)")
	addGranteeFlags(cmd, &grant.To)
	return a.withOrgFlag(cmd)
}

func (a *app) netForwardCommand() *cobra.Command {
	var forward client.Forward
	cmd := &cobra.Command{
		Use: "forward DOMAIN... --proxy URL", Short: "Send sprites' connections to some domains through your proxy", Args: argCount(1, -1),
		Long:    "The proxy gets each connection as a CONNECT, with a signed OpenID Connect statement of which sprite is calling.",
		Example: "  hob net forward api.example.com '*.corp.example' --proxy https://proxy.example.com:3128 --label dev",
		PreRunE: func(cmd *cobra.Command, _ []string) error { return checkGrantees(cmd, forward.To) },
		RunE: a.forEverySprite(chooseGrantees, func(ctx context.Context, c *client.Client, args []string) error {
			forward.Domains = args
			made, err := c.In(a.orgFlag).AddForward(ctx, forward)
			if err != nil {
				return err
			}
			return a.print(made, []string{fmt.Sprintf("Forward %s sends %s, for %s.", made.ID, describeForwarded(made), describeGrantees(made.To))})
		}),
	}
	cmd.Flags().StringVar(&forward.Proxy, "proxy", "", "http or https `URL` of the proxy")
	_ = cmd.MarkFlagRequired("proxy") // fails only for a flag that does not exist
	addGranteeFlags(cmd, &forward.To)
	return a.withOrgFlag(cmd)
}

func (a *app) netGrantsCommand() *cobra.Command {
	return a.withOrgFlag(&cobra.Command{
		Use: "grants", Aliases: []string{"forwards"}, Short: "List the private grants and forwards", Args: argCount(0, 0),
		RunE: a.forEverySprite("grants are listed for all sprites", func(ctx context.Context, c *client.Client, _ []string) error {
			all, err := c.In(a.orgFlag).Grants(ctx)
			if err != nil {
				return err
			}
			rows := [][]string{{"ID", "KIND", "FOR", "DESTINATION"}}
			for _, grant := range all.Private {
				rows = append(rows, []string{grant.ID, "grant", describeGrantees(grant.To), describeGranted(grant)})
			}
			for _, forward := range all.Forwards {
				rows = append(rows, []string{forward.ID, "forward", describeGrantees(forward.To), describeForwarded(forward)})
			}
			if len(all.Forwards) > 0 {
				rows = append(rows, nil, []string{"Statements for proxies have the issuer " + all.Issuer})
			}
			return a.print(all, rows...)
		}),
	})
}

func (a *app) netRevokeCommand() *cobra.Command {
	return a.withOrgFlag(&cobra.Command{
		Use: "revoke ID", Short: "End a private grant or a forward, and the connections that rely on it", Args: argCount(1, 1),
		RunE: a.forEverySprite("a grant is revoked for all its sprites", func(ctx context.Context, c *client.Client, args []string) error {
			if err := c.In(a.orgFlag).RevokeGrant(ctx, args[0]); err != nil {
				return err
			}
			return a.print(map[string]string{"revoked": args[0]}, []string{"Revoked " + args[0] + "."})
		}),
	})
}

func describeGrantees(to client.Grantees) string {
	if to.AllowAll {
		return "every sprite"
	}
	var parts []string
	if to.NamePrefix != "" {
		parts = append(parts, "names "+to.NamePrefix+"*")
	}
	for _, label := range to.Labels {
		parts = append(parts, "label "+label)
	}
	return strings.Join(parts, " and ")
}

func describeGranted(grant client.PrivateGrant) string {
	place := grant.Host + grant.CIDR
	if grant.Sprite != "" {
		place = grant.Sprite + ".sprite.internal"
	}
	if len(grant.Ports) == 0 {
		return place + " (all ports)"
	}
	ports := make([]string, len(grant.Ports))
	for i, port := range grant.Ports {
		ports[i] = strconv.Itoa(port)
	}
	return place + ":" + strings.Join(ports, ",")
}

func describeForwarded(forward client.Forward) string {
	return strings.Join(forward.Domains, ", ") + " through " + forward.Proxy
}
