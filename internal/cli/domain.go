package cli

import (
	"context"
	"fmt"
	"slices"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/hob/hob/client"
)

func (a *app) domainCommand() *cobra.Command {
	return parent("domain", "Lead DNS names of your own to sprites", a.domainAddCommand(), a.domainListCommand(), a.domainRemoveCommand())
}

func (a *app) domainAddCommand() *cobra.Command {
	var req client.DomainRequest
	cmd := &cobra.Command{
		Use: "add DOMAIN", Short: "Lead a domain to a sprite, in place of any other", Args: argCount(1, 1), ValidArgsFunction: cobra.NoFileCompletions,
		Example: "  hob domain add app.example.com -s web\n  hob fork -s web web-2 && hob domain add app.example.com -s web-2",
		RunE: func(cmd *cobra.Command, args []string) error {
			r, err := a.connectTo(cmd.Context())
			if err != nil {
				return err
			}
			domain, err := r.In(a.orgFlag).SetDomain(cmd.Context(), r.sprite, args[0], req)
			if err != nil {
				return err
			}
			text := fmt.Sprintf("%s leads to %s.", domain.URL, domain.Sprite)
			if domain.Previous == "" {
				text += " Its DNS record must point at this server."
			} else if domain.Previous != domain.Sprite {
				text += " It led to " + domain.Previous + "."
			}
			return a.print(domain, []string{text})
		},
	}
	cmd.Flags().IntVar(&req.Port, "port", 0, "lead to this `port` in place of the default one")
	return a.withOrgFlag(cmd)
}

func (a *app) domainListCommand() *cobra.Command {
	return a.withOrgFlag(&cobra.Command{
		Use: "list", Aliases: []string{"ls"}, Short: "List domains: all, or with -s those of one sprite", Args: argCount(0, 0),
		RunE: a.withServer(func(ctx context.Context, c *client.Client, _ []string) error {
			domains, err := c.In(a.orgFlag).Domains(ctx)
			if err != nil {
				return err
			}
			domains = slices.DeleteFunc(domains, func(d client.Domain) bool { return a.spriteFlag != "" && d.Sprite != a.spriteFlag })
			rows := [][]string{{"DOMAIN", "SPRITE", "PORT", "PROBLEM"}}
			for _, d := range domains {
				port := "default"
				if d.Port != 0 {
					port = strconv.Itoa(d.Port)
				}
				rows = append(rows, []string{d.Domain, orDash(d.Sprite), port, orDash(d.Problem)})
			}
			return a.print(orEmpty(domains), rows...)
		}),
	})
}

func (a *app) domainRemoveCommand() *cobra.Command {
	return a.withOrgFlag(&cobra.Command{
		Use: "rm DOMAIN", Aliases: []string{"remove", "delete"}, Short: "End a domain", Args: argCount(1, 1), ValidArgsFunction: cobra.NoFileCompletions,
		RunE: a.withServer(func(ctx context.Context, c *client.Client, args []string) error {
			if err := c.In(a.orgFlag).RemoveDomain(ctx, args[0]); err != nil {
				return err
			}
			return a.print(map[string]string{"removed": args[0]}, []string{"Removed " + args[0] + "."})
		}),
	})
}
