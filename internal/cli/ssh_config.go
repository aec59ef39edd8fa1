package cli

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"
)

var sshAlias = regexp.MustCompile(`^[a-z0-9][a-z0-9._-]{0,99}$`)

func (a *app) sshConfigCommand() *cobra.Command {
	var host sshHost
	var file string
	var onlyPrint bool
	cmd := &cobra.Command{
		Use: "config", Short: "Teach ssh, scp, sftp, rsync, git and editors to reach NAME@hob", Args: argCount(0, 0),
		Long: `Register a key, pin the server's host key, and write a stanza for the host "hob", on which a sprite's name is the user.
With -s, the host is NAME.hob, and the key is registered for that sprite alone.
The stanza has a file of its own. ~/.ssh/config gains one Include line, and is otherwise left as it is.`,
		Example: "  hob ssh config && ssh demo@hob\n  hob ssh config -s demo && code --remote ssh-remote+demo.hob",
		RunE: func(cmd *cobra.Command, _ []string) error {
			if host.sprite = a.spriteFlag; host.sprite != "" {
				host.alias = cmp.Or(host.alias, host.sprite+".hob")
			}
			if host.alias = cmp.Or(host.alias, "hob"); !sshAlias.MatchString(host.alias) {
				return usageError("%q cannot be a host's name: use up to 100 of a-z, 0-9, '.', '_' and '-'", host.alias)
			}
			if onlyPrint {
				file = ""
			} else if file == "" {
				home, err := os.UserHomeDir()
				if err != nil {
					return err
				}
				file = filepath.Join(home, ".ssh", "config")
			}
			return a.configureSSH(cmd.Context(), host, file)
		},
	}
	cmd.Flags().StringVar(&host.alias, "host", "", "the `name` that ssh knows this server by (default: hob)")
	cmd.Flags().StringVarP(&host.identity, "identity", "i", "", "use this private key `file`, and register the .pub beside it if need be (default: a key of hob's own)")
	cmd.Flags().BoolVar(&host.forwardAgent, "forward-agent", false, "let the sprites use your ssh-agent's keys in every session")
	cmd.Flags().BoolVar(&host.viaProxy, "proxy", false, "go through the API even if a plain connection works")
	cmd.Flags().StringVar(&file, "file", "", "the ssh configuration `file` to add the Include line to (default: ~/.ssh/config)")
	cmd.Flags().BoolVar(&onlyPrint, "print", false, "print the stanza, and change no file of ssh's")
	cmd.MarkFlagsMutuallyExclusive("file", "print")
	return a.withJSON(cmd)
}

// configureSSH prints the stanza if file is empty.
func (a *app) configureSSH(ctx context.Context, host sshHost, file string) (err error) {
	if host.identity != "" {
		if host.identity, err = filepath.Abs(strings.TrimSuffix(host.identity, ".pub")); err != nil {
			return err
		}
		if host.publicKey, err = a.readPublicKey(host.identity + ".pub"); err != nil {
			return err
		}
		if _, err := os.Stat(host.identity); err != nil {
			host.identity += ".pub" // ssh then asks its agent for the private half
		}
	}
	var own sshUserConfig
	if file != "" {
		if own, err = readSSHUserConfig(file, host.alias); err != nil {
			return err
		}
	}
	c, err := a.connect(ctx)
	if err != nil {
		return err
	}
	if err := host.prepare(ctx, c); err != nil {
		return err
	}
	if err := host.save(); err != nil {
		return err
	}
	if host.sprite != "" {
		keys, _ := c.SSHKeys(ctx) // the key is added all the same
		a.noteOtherReach(keys, host.key)
	}
	result := map[string]any{"host": host.alias, "config": host.configPath(), "stanza": host.stanza, "key": host.key}
	if file == "" && !a.asJSON {
		_, err := io.WriteString(a.stdout, host.stanza)
		return err
	} else if file != "" {
		if err := own.include(host.configPath()); err != nil {
			return err
		}
	}
	target := host.alias
	if host.sprite == "" {
		target = "NAME" + host.userSuffix + "@" + target
	}
	return a.print(result, []string{fmt.Sprintf("%s includes %s.", file, host.configPath())},
		[]string{fmt.Sprintf("`ssh %s` now reaches %s on %s.", target, reachOf(host.key), c.URL())})
}

// sshUserConfig is a file that is the user's own. Every byte of it is kept.
type sshUserConfig struct {
	path    string // with links followed, so that a file kept among dotfiles stays there
	content []byte
	mode    fs.FileMode
}

func readSSHUserConfig(path, alias string) (sshUserConfig, error) {
	if _, err := os.Lstat(path); errors.Is(err, fs.ErrNotExist) {
		return sshUserConfig{path: path, mode: 0o600}, nil
	}
	target, err := filepath.EvalSymlinks(path)
	if err != nil {
		return sshUserConfig{}, fmt.Errorf("follow %s: %w", path, err)
	}
	info, err := os.Stat(target)
	if err != nil {
		return sshUserConfig{}, err
	} else if !info.Mode().IsRegular() {
		return sshUserConfig{}, fmt.Errorf("%s is not a plain file; choose another with --file, or use --print", path)
	}
	own := sshUserConfig{path: target, mode: info.Mode().Perm()}
	if own.content, err = os.ReadFile(target); err != nil {
		return own, err
	} else if bytes.Contains(own.content, []byte{0}) {
		return own, fmt.Errorf("%s is not UTF-8 text: save it as UTF-8", path)
	}
	for line := range strings.Lines(string(bytes.TrimPrefix(own.content, byteOrderMark))) {
		line, _, _ = strings.Cut(strings.ToLower(line), "#")
		words := strings.FieldsFunc(line, func(r rune) bool { return strings.ContainsRune(" \t\r\n=\"", r) })
		if len(words) > 1 && words[0] == "host" && slices.Contains(words[1:], alias) && !bytes.Contains(own.content, []byte("/"+alias+".conf")) {
			return own, fmt.Errorf("%s has a Host %s of its own, which hob's would override; choose another name with --host", path, alias)
		}
	}
	return own, nil
}

var byteOrderMark = []byte("\ufeff")

// include puts its line first, because ssh keeps the first value of each setting, and a later line would belong to
// some Host.
func (own sshUserConfig) include(path string) error {
	if strings.ContainsAny(path, "*?[%") {
		return fmt.Errorf("ssh cannot include %q; use --print, and paste the stanza", path)
	}
	line := `Include "` + filepath.ToSlash(path) + `"`
	rest, hasMark := bytes.CutPrefix(own.content, byteOrderMark)
	for other := range strings.Lines(string(rest)) {
		if strings.TrimSpace(other) == line {
			return nil
		}
	}
	ending := "\n"
	if bytes.Contains(rest, []byte("\r\n")) {
		ending = "\r\n"
	}
	content := slices.Concat([]byte(line+ending), rest)
	if hasMark {
		content = slices.Concat(byteOrderMark, content)
	}
	err := fs.ErrPermission
	if own.mode&0o200 != 0 {
		err = replaceFile(own.path, own.mode, 0o700, bytes.NewReader(content))
	}
	if err != nil {
		return fmt.Errorf("change %s: %w; make this its first line yourself:\n%s", own.path, err, line)
	}
	return nil
}
