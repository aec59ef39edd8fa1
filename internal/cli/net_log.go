package cli

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/hob/hob/client"
)

func registerSince(flags *pflag.FlagSet, since *time.Duration) {
	flags.Func("since", "only the last `duration`, such as 10m or 2h", func(text string) (err error) {
		if *since, err = time.ParseDuration(daysAsHours(text)); err != nil || *since <= 0 {
			return errors.New("give a duration such as 10m, 12h or 2d")
		}
		return nil
	})
}

func (a *app) netLogCommand() *cobra.Command {
	var filter client.EgressFilter
	var follow bool
	cmd := a.spriteCommand("log", "Print what a sprite has tried to reach, and the rule that decided", func(ctx context.Context, r remote) error {
		if follow {
			return a.followEgress(ctx, r, filter)
		}
		log, err := r.Egress(ctx, r.sprite, filter)
		if err != nil {
			return err
		}
		rows := [][]string{{"TIME", "VERDICT", "PROTOCOL", "DESTINATION", "COUNT", "RULE"}}
		for _, event := range log.Events {
			rows = append(rows, egressRow(event))
		}
		a.noteMissingEvents(log)
		return a.print(log, rows...)
	})
	cmd.Example = "  hob net log -s demo -f --denied"
	flags := cmd.Flags()
	flags.BoolVarP(&follow, "follow", "f", false, "keep printing new events; with --json, one on each line")
	flags.BoolVar(&filter.Denied, "denied", false, "only what was denied, or would have been")
	flags.BoolVar(&filter.Allowed, "allowed", false, "only what was let through")
	flags.StringVar(&filter.Host, "host", "", "only this `name`, and those below it")
	flags.StringVar(&filter.Connector, "connector", "", "only requests through this `connector`, or with '*' through any")
	flags.IntVarP(&filter.Limit, "limit", "n", 0, "only the latest `number` of events")
	registerSince(flags, &filter.Since)
	return cmd
}

func (a *app) followEgress(ctx context.Context, r remote, filter client.EgressFilter) error {
	watch, err := r.FollowEgress(ctx, r.sprite, filter)
	if err != nil {
		return err
	}
	defer watch.Close()
	for {
		batch, err := watch.Next()
		if err != nil {
			return err
		}
		a.noteMissingEvents(batch)
		for _, event := range batch.Events {
			if row := egressRow(event); a.asJSON {
				err = writeJSON(a.stdout, event, "")
			} else {
				_, err = fmt.Fprintln(a.stdout, escape(fmt.Sprintf("%s  %-10s  %-4s  %-36s  %3s  %s", row[0], row[1], row[2], row[3], row[4], row[5])))
			}
			if err != nil {
				return err
			}
		}
	}
}

func egressRow(e client.EgressEvent) []string {
	verdict, destination, rule := "deny", e.Host, e.Rule
	if e.WouldDeny {
		verdict = "would-deny"
	} else if e.Allowed {
		verdict = "allow"
	}
	if e.Port != 0 && e.Protocol != "dns" {
		destination = net.JoinHostPort(e.Host, strconv.Itoa(e.Port))
	}
	if e.Connector != "" {
		rule += fmt.Sprintf("; connector %s: %s %s", e.Connector, e.Method, e.Path)
	}
	if e.Tool != "" {
		rule += ", tool " + e.Tool
	}
	if e.Status != 0 {
		rule += fmt.Sprintf(" (%d)", e.Status)
	}
	// A space would let a guest's name pass for the columns after it.
	destination = strings.ReplaceAll(destination, " ", `\x20`)
	return []string{e.Time.Local().Format(time.DateTime), verdict, e.Protocol, destination, strconv.FormatInt(e.Count, 10), rule}
}

func (a *app) noteMissingEvents(log client.EgressLog) {
	if d := log.Dropped; d != (client.EgressDropped{}) {
		a.note("Dropped to make room for newer events: %d allowed, %d denied, %s.", d.Allowed, d.Denied, count(d.CredentialUses, "credential use"))
	}
	if log.Problem != "" {
		a.note("Warning: %s.", log.Problem)
	}
}

func (a *app) netSuggestCommand() *cobra.Command {
	var opts client.SuggestOptions
	cmd := a.spriteCommand("suggest", "Print the policy that a sprite's traffic has needed", func(ctx context.Context, r remote) error {
		found, err := r.SuggestNetworkPolicy(ctx, r.sprite, opts)
		if err != nil {
			return err
		}
		if len(found.Denied) > 0 {
			const named = 10
			a.note("This allows %s that the sprite was refused, such as %s; --allowed leaves them out.",
				count(int64(len(found.Denied)), "destination"), strings.Join(found.Denied[:min(len(found.Denied), named)], ", "))
		}
		if found.Problem != "" {
			a.note("Warning: %s.", found.Problem)
		}
		return a.printPolicyFile(found.Policy)
	})
	cmd.Long = "Print, as JSON for `hob net set`, the policy that a sprite's traffic has needed.\nThe sprite chose that traffic, so read the policy before you set it."
	cmd.Example = "  hob net suggest -s demo > policy.json\n  hob net set -s demo policy.json"
	cmd.Flags().BoolVar(&opts.Allowed, "allowed", false, "leave out what was never let through")
	cmd.Flags().BoolVar(&opts.Ports, "ports", false, "allow each name only on the ports that were used")
	registerSince(cmd.Flags(), &opts.Since)
	return cmd
}

// printPolicyFile gives each rule a line, for a person to read and edit.
func (a *app) printPolicyFile(policy client.NetworkPolicy) error {
	lines := make([]string, len(policy.Rules))
	for i, rule := range policy.Rules {
		var line strings.Builder
		if err := writeJSON(&line, rule, ""); err != nil {
			return err
		}
		lines[i] = "  " + strings.TrimSpace(line.String())
	}
	_, err := fmt.Fprintf(a.stdout, "{\"rules\": [\n%s\n]}\n", strings.Join(lines, ",\n"))
	return err
}
