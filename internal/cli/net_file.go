package cli

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/hob/hob/client"
	"github.com/hob/hob/internal/typed"
)

func (a *app) readNetworkPolicy(path string) (client.NetworkPolicy, error) {
	text, name, err := a.readInput(path)
	if err != nil {
		return client.NetworkPolicy{}, err
	}
	var policy client.NetworkPolicy
	object, err := typed.JSON(text)
	if err == nil {
		policy, err = client.ParseNetworkPolicy(object)
	}
	if unknown, ok := errors.AsType[*client.UnknownFieldError](err); ok {
		err = withGuess(err, typed.Nearest(unknown.Field, unknown.Known))
	}
	if err != nil {
		return policy, fmt.Errorf("%s is not a network policy: %w", name, err)
	}
	return policy, nil
}

func (a *app) netSetCommand() *cobra.Command {
	var reportOnly *bool
	cmd := &cobra.Command{
		Use: "set FILE", Short: "Replace the network policy with one in JSON; - is standard input", Args: argCount(1, 1),
		Example: "  hob net show -s demo --json > policy.json\n  hob net set -s other policy.json",
		RunE: func(cmd *cobra.Command, args []string) error {
			policy, err := a.readNetworkPolicy(args[0])
			if err != nil {
				return err
			}
			if reportOnly != nil {
				policy.ReportOnly = *reportOnly
			}
			r, err := a.connectTo(cmd.Context())
			if err != nil {
				return err
			}
			if err := r.SetNetworkPolicy(cmd.Context(), r.sprite, policy); err != nil {
				return err
			}
			return a.showNetwork(cmd.Context(), r)
		},
	}
	optionalSwitch(cmd.Flags(), &reportOnly, "report-only", "log what it would deny, and let that through")
	return cmd
}

// networkFlags give a new sprite a policy from its first moment.
type networkFlags struct {
	allow []string
	file  *string
}

func (f *networkFlags) register(flags *pflag.FlagSet) {
	flags.StringArrayVar(&f.allow, "allow", nil, "let it reach only this `destination`, as in \"hob net allow\" (repeatable)")
	flags.Func("network-policy", "JSON `file` of a network policy, as in \"hob net set\"", func(path string) error {
		f.file = &path
		return nil
	})
}

func (f *networkFlags) load(a *app) (_ *client.NetworkPolicy, err error) {
	if f.file == nil && len(f.allow) == 0 {
		return nil, nil
	}
	var policy client.NetworkPolicy
	if f.file != nil {
		if policy, err = a.readNetworkPolicy(*f.file); err != nil {
			return nil, err
		}
	}
	rules, err := rulesFor("allow", f.allow, nil)
	policy.Rules = append(policy.Rules, rules...)
	return &policy, err
}
