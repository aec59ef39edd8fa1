package cli

import (
	"context"
	"fmt"
	"regexp"

	"github.com/spf13/cobra"

	"github.com/hob/hob/client"
	"github.com/hob/hob/internal/typed"
)

var masterKeyPattern = regexp.MustCompile(`^[0-9a-fA-F]{64}$`)

func (a *app) rotateKeyCommand() *cobra.Command {
	var file string
	cmd := &cobra.Command{
		Use: "rotate-key", Short: "Give the store a new master key, while sprites run", Args: cobra.ArbitraryArgs,
		Long: `Seals the store's data keys with a new master key. No data is rewritten, and the old key no longer opens the store.

A server that generated its key makes the next one too. One that has it from HOB_MASTER_KEY or --master-key-file
needs --new-key-file. On each other host of the store, run this again with the same new key.`,
		Example: "  hob admin rotate-key\n  (umask 077; set -C; openssl rand -hex 32 > new.key) && hob admin rotate-key --new-key-file new.key",
	}
	cmd.RunE = a.forNoSprite(func(ctx context.Context, c *client.Client, args []string) (err error) {
		var req client.KeyRotationRequest
		if len(args) > 0 { // not quoted, since it may be a key
			return usageError("this takes no argument; put a new key in a file, and name that with --new-key-file")
		} else if cmd.Flags().Changed("new-key-file") {
			if req.NewKey, err = a.readNewKey(file); err != nil {
				return err
			}
		}
		done, err := c.RotateMasterKey(ctx, req)
		if err != nil {
			return err
		}
		lines := [][]string{{fmt.Sprintf("The master key now has the fingerprint %s, in place of %s.", done.Fingerprint, done.OldFingerprint)}}
		if done.Fingerprint == done.OldFingerprint {
			lines[0][0] = fmt.Sprintf("The server had that key already (fingerprint %s).", done.Fingerprint)
		}
		for i, step := range done.Steps {
			lines = append(lines, []string{fmt.Sprintf("%d. %s", i+1, step)})
		}
		return a.print(done, lines...)
	})
	cmd.Flags().StringVar(&file, "new-key-file", "", "`file` on this machine with the new key, as 64 hex digits; - reads standard input")
	return a.withJSON(cmd)
}

func (a *app) readNewKey(file string) (string, error) {
	if file == "" || masterKeyPattern.MatchString(file) {
		return "", usageError("--new-key-file takes the name of a file that has the key, or - for standard input")
	}
	key, name, err := a.readInput(file)
	if key = typed.Value(key); err == nil && !masterKeyPattern.MatchString(key) {
		err = fmt.Errorf("%s holds no master key, which is 64 hex digits; make one with `openssl rand -hex 32`", name)
	}
	return key, err
}
