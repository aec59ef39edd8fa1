package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/hob/hob/client"
)

func (a *app) sshKeyCommand() *cobra.Command {
	cmd := parent("key", "Add, list and remove the public keys that SSH accepts", a.sshKeyAddCommand(), a.sshKeyListCommand(), a.sshKeyRemoveCommand())
	cmd.Aliases = []string{"keys"}
	return cmd
}

// readPublicKey keeps a private key on this machine.
func (a *app) readPublicKey(path string) (string, error) {
	text, _, err := a.readInput(path)
	if strings.Contains(text, "PRIVATE KEY-") || strings.Contains(text, "PuTTY-User-Key-File") {
		return "", errors.New("that is a private key, and it was not sent; give the public one, whose file name ends in .pub")
	}
	return text, err
}

func reachOf(key client.SSHKey) string {
	switch {
	case key.Sprite != "":
		return key.Sprite
	case key.Prefix != "":
		return key.Prefix + "*"
	}
	return "every sprite"
}

// noteOtherReach warns that a change to one registration of a key leaves its others.
func (a *app) noteOtherReach(keys []client.SSHKey, changed client.SSHKey) {
	for _, key := range keys {
		if key.ID != changed.ID && key.Fingerprint == changed.Fingerprint && key.Problem == "" {
			a.note("Another registration of the same key reaches %s; `hob ssh key remove %s` ends that.", reachOf(key), key.ID)
		}
	}
}

func (a *app) sshKeyAddCommand() *cobra.Command {
	var req client.SSHKeyRequest
	cmd := &cobra.Command{
		Use: "add FILE", Short: "Register a public key", Args: argCount(1, 1),
		Long: `Register the public key in FILE, or on standard input with "-". With -s it reaches only that sprite.
A key is never wider than the token that registers it, and ends with that token.`,
		Example: "  hob ssh key add ~/.ssh/id_ed25519.pub\n  hob ssh key add guest.pub -s demo --expires 7d",
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			for _, limit := range []string{"prefix", "expires"} {
				if flag := cmd.Flags().Lookup(limit); flag.Changed && flag.Value.String() == "" {
					return usageError("the value after --%s is empty", limit)
				}
			}
			if req.PublicKey, err = a.readPublicKey(args[0]); err != nil {
				return err
			}
			c, err := a.connect(cmd.Context())
			if err != nil {
				return err
			}
			req.Sprite, req.Expires = a.spriteFlag, daysAsHours(req.Expires)
			key, err := c.AddSSHKey(cmd.Context(), req)
			if err != nil {
				return err
			}
			keys, _ := c.SSHKeys(cmd.Context()) // the key is added all the same
			a.noteOtherReach(keys, key)
			return a.print(key, []string{fmt.Sprintf("Key %s (%s) reaches %s.", key.ID, key.Fingerprint, reachOf(key))})
		},
	}
	cmd.Flags().StringVar(&req.Name, "name", "", "`text` to know it by (default: its comment)")
	cmd.Flags().StringVar(&req.Prefix, "prefix", "", "limit it to sprites whose names start with this `text`")
	cmd.Flags().StringVar(&req.Expires, "expires", "", "`when` it ends: a duration such as 12h or 30d, or an RFC 3339 time (default: with the token)")
	return a.withJSON(cmd)
}

func (a *app) sshKeyListCommand() *cobra.Command {
	return a.withJSON(&cobra.Command{
		Use: "list", Aliases: []string{"ls"}, Short: "List public keys", Args: argCount(0, 0),
		RunE: a.withServer(func(ctx context.Context, c *client.Client, _ []string) error {
			keys, err := c.SSHKeys(ctx)
			if err != nil {
				return err
			}
			rows := [][]string{{"ID", "NAME", "FINGERPRINT", "REACHES", "TOKEN", "EXPIRES"}}
			for _, key := range keys {
				reach := reachOf(key)
				if key.Problem != "" {
					reach = "nothing: " + key.Problem
				}
				rows = append(rows, []string{key.ID, orDash(key.Name), key.Fingerprint, reach, key.TokenID, relativeTime(key.ExpiresAt)})
			}
			return a.print(orEmpty(keys), rows...)
		}),
	})
}

func (a *app) sshKeyRemoveCommand() *cobra.Command {
	return a.withJSON(&cobra.Command{
		Use: "remove ID", Aliases: []string{"rm"}, Short: "Remove a public key, and end its sessions", Args: argCount(1, 1),
		RunE: a.withServer(func(ctx context.Context, c *client.Client, args []string) error {
			before, err := c.SSHKeys(ctx)
			if err == nil {
				err = c.RemoveSSHKey(ctx, args[0])
			}
			if err != nil {
				return err
			}
			if i := slices.IndexFunc(before, func(key client.SSHKey) bool { return key.ID == args[0] }); i >= 0 {
				a.noteOtherReach(before, before[i])
			}
			return a.print(map[string]string{"removed": args[0]}, []string{"Removed " + args[0] + "."})
		}),
	})
}
