package cli

import (
	"cmp"
	"context"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/hob/hob/client"
)

func (a *app) trustCommand() *cobra.Command {
	return parent("trust", "Let CI jobs in by their OIDC tokens, with no stored secret", a.trustAddCommand(), a.trustListCommand(), a.trustRemoveCommand())
}

// trustFlags say which jobs a rule is for.
type trustFlags struct {
	github, gitlab string
	claims         []string
}

const githubIssuer = "https://token.actions.githubusercontent.com"

var (
	githubRepository = regexp.MustCompile(`^[\w-]+/[\w.*-]+$`)
	gitlabProject    = regexp.MustCompile(`^[\w.-]+(/[\w.*-]+)+$`)
)

func (f trustFlags) applyTo(req *client.TrustRuleRequest) error {
	req.Claims = map[string][]string{}
	switch {
	case f.github != "" && !githubRepository.MatchString(f.github):
		return usageError("--github takes OWNER/REPO or 'OWNER/*', not %q", f.github)
	case f.gitlab != "" && !gitlabProject.MatchString(f.gitlab):
		return usageError("--gitlab takes GROUP/PROJECT or 'GROUP/*', not %q", f.gitlab)
	case f.github != "":
		req.Issuer, req.Claims["repository"] = cmp.Or(req.Issuer, githubIssuer), []string{f.github}
	case f.gitlab != "":
		req.Issuer, req.Claims["project_path"] = cmp.Or(req.Issuer, "https://gitlab.com"), []string{f.gitlab}
	case req.Issuer == "":
		return usageError("say whose jobs to trust, with --github OWNER/REPO, --gitlab GROUP/PROJECT, or --issuer and --claim")
	}
	for _, claim := range f.claims {
		name, pattern, _ := strings.Cut(claim, "=")
		if name == "" || pattern == "" {
			return usageError("write --claim as NAME=PATTERN, such as ref=refs/heads/main, not %q", claim)
		} else if name == "repository" && f.github != "" || name == "project_path" && f.gitlab != "" {
			return usageError("--claim %s would admit more jobs than --github or --gitlab does, not fewer; use only one of them, or add a second rule", name)
		}
		req.Claims[name] = append(req.Claims[name], pattern)
	}
	return nil
}

func (a *app) trustAddCommand() *cobra.Command {
	var req client.TrustRuleRequest
	var flags trustFlags
	cmd := &cobra.Command{
		Use: "add NAME", Short: "Trust the OIDC tokens of some CI jobs", Args: argCount(1, 1),
		Long: `Let the OIDC tokens of some CI jobs stand in for a token with these limits. It is never an admin's, and the rule ends if
you are removed from the organization. --sprite limits it to the sprite that has that name now.`,
		Example: "  hob trust add tests --github acme/web --prefix ci- --max-sprites 10\n" +
			"  hob trust add deploy --gitlab acme/web --claim ref_path=refs/heads/main --sprite web",
		PreRunE: func(cmd *cobra.Command, _ []string) error {
			return cmp.Or(refuseEmptyLimits(cmd, "prefix", "label", "max-sprites"), flags.applyTo(&req))
		},
		RunE: a.withServer(func(ctx context.Context, c *client.Client, args []string) error {
			req.Name, req.Sprite, req.Life = args[0], a.spriteFlag, daysAsHours(req.Life)
			if req.Audience == "" {
				server, err := c.Info(ctx)
				if err != nil {
					return err
				}
				req.Audience = c.Audience(server.Organization)
			}
			rule, err := c.AddTrustRule(ctx, req)
			if err != nil {
				return err
			}
			login := "hob login --ci " + c.URL() + " --audience " + rule.Audience
			if flags.github == "" && rule.Issuer != githubIssuer { // only GitHub Actions can be asked for a token
				login = "hob login --ci " + c.URL() + ", with a token for the audience " + rule.Audience + " in HOB_OIDC_TOKEN"
			}
			return a.print(rule, []string{"Trusted:", rule.Name}, []string{"Issuer:", rule.Issuer}, []string{"Claims:", conditions(rule)}, []string{"In the job:", login})
		}),
	}
	cmd.Flags().Var(onlyOnce{&flags.github}, "github", "trust the GitHub Actions jobs of this `owner/repo`")
	cmd.Flags().Var(onlyOnce{&flags.gitlab}, "gitlab", "trust the GitLab jobs of this `group/project`")
	cmd.MarkFlagsMutuallyExclusive("github", "gitlab")
	cmd.Flags().StringVar(&req.Issuer, "issuer", "", "the issuer's `URL` (default: that of github.com or gitlab.com)")
	cmd.Flags().StringVar(&req.Audience, "audience", "", "the `audience` that jobs ask for (default: hob://SERVER/ORGANIZATION)")
	cmd.Flags().StringArrayVar(&flags.claims, "claim", nil, "require `name=pattern`, where * is any text; a name that is repeated may match either")
	cmd.Flags().StringVar(&req.Life, "life", "", "the `time` that a token from \"hob login --ci\" lasts, up to 24h (default: 1h)")
	limitFlags(cmd, &req.Prefix, &req.TokenLimits)
	return a.withJSON(cmd)
}

func conditions(rule client.TrustRule) string {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(rule.Claims)) {
		parts = append(parts, name+"="+strings.Join(rule.Claims[name], " or "))
	}
	return strings.Join(parts, ", ")
}

func (a *app) trustListCommand() *cobra.Command {
	return a.withJSON(&cobra.Command{
		Use: "list", Aliases: []string{"ls"}, Short: "List the trust rules", Args: argCount(0, 0),
		RunE: a.forNoSprite(func(ctx context.Context, c *client.Client, _ []string) error {
			rules, err := c.TrustRules(ctx)
			if err != nil {
				return err
			}
			rows := [][]string{{"NAME", "ISSUER", "AUDIENCE", "CLAIMS", "PREFIX", "LIMITS", "LIFE", "MEMBER"}}
			for _, r := range rules {
				rows = append(rows, []string{r.Name, r.Issuer, r.Audience, conditions(r), orDash(r.Prefix), tokenLimits(r.TokenLimits), r.Life, orDash(r.Member)})
			}
			return a.print(orEmpty(rules), rows...)
		}),
	})
}

func (a *app) trustRemoveCommand() *cobra.Command {
	return a.withJSON(&cobra.Command{
		Use: "rm NAME", Aliases: []string{"remove"}, Short: "Remove a trust rule, and end the tokens of its jobs", Args: argCount(1, 1),
		RunE: a.forNoSprite(func(ctx context.Context, c *client.Client, args []string) error {
			if err := c.RemoveTrustRule(ctx, args[0]); err != nil {
				return err
			}
			return a.print(map[string]string{"removed": args[0]}, []string{"Removed " + args[0] + "."})
		}),
	})
}
