package cli

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/hob/hob/internal/typed"
)

const loginVersion = 1

// checkTimeout bounds a call that any live server answers at once.
const checkTimeout = 20 * time.Second

type login struct {
	Version int    `json:"version"`
	URL     string `json:"url"`
	Token   string `json:"token"`
}

func loginPath() (string, error) {
	dir, err := os.UserConfigDir()
	return filepath.Join(dir, "hob", "login.json"), err
}

// loadLogin returns the zero login if none is saved.
func loadLogin() (login, error) {
	path, err := loginPath()
	if err != nil {
		return login{}, nil //nolint:nilerr // with no home folder, nothing can have been saved
	}
	text, err := typed.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return login{}, nil
	} else if err != nil {
		return login{}, err
	}
	object, err := typed.JSON(text)
	if err != nil {
		return login{}, fmt.Errorf("%s is damaged (%w): run `hob login` again, or `hob logout`", path, err)
	}
	var saved login
	err = json.Unmarshal(object, &saved)
	saved.URL, saved.Token = strings.TrimSpace(saved.URL), strings.TrimSpace(saved.Token)
	switch {
	case saved.Version != 0 && saved.Version != loginVersion:
		return login{}, fmt.Errorf("%s has format version %d, and this hob reads version %d: upgrade hob, or run `hob login` again", path, saved.Version, loginVersion)
	case err != nil || saved.Version == 0 || saved.URL == "" || saved.Token == "":
		return login{}, withUnknownKeys(fmt.Errorf("%s is damaged: run `hob login` again, or `hob logout`", path), typed.UnknownKeys(object, "version", "url", "token"))
	}
	return saved, nil
}

func saveLogin(serverURL, token string) error {
	path, err := loginPath()
	if err != nil {
		return err
	}
	var data bytes.Buffer
	if err := writeJSON(&data, login{Version: loginVersion, URL: serverURL, Token: token}, "  "); err != nil {
		return err
	}
	return replaceFile(path, 0o600, 0o700, &data)
}

func (a *app) loginCommand() *cobra.Command {
	var token string
	var ci ciLogin
	var bySSO bool
	cmd := &cobra.Command{
		Use:   "login [URL]",
		Short: "Use a server from now on",
		Long: `Check a server's URL and token, and save them for later commands.
The token comes from --token, a prompt, or standard input. Make one on the server with "hob token create".
With --sso you sign in with a browser instead, through your organization's identity provider.
A CI job needs none: with --ci it logs in by its OIDC token, if a rule from "hob trust add" admits it.`,
		Example: "  hob login https://hob.example.com\n  hob login https://hob.example.com < token.txt\n  hob login https://hob.example.com --sso -o acme\n  hob login --ci https://hob.example.com --org acme",
		Args:    argCount(0, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if !ci.isOn && (ci.audience+ci.life != "" || ci.org != "" && !bySSO) {
				return usageError("--org, --audience and --life need --ci, or for --org, --sso; any other token has its own organization and expiry")
			}
			return a.login(cmd.Context(), cmp.Or(append(args, os.Getenv("HOB_URL"))...), strings.TrimSpace(token), ci, bySSO)
		},
	}
	cmd.Flags().StringVar(&token, "token", "", "the `token`; other users of this machine can see a flag, so prefer the prompt or stdin")
	cmd.Flags().BoolVar(&bySSO, "sso", false, "sign in with a browser, through the organization's identity provider")
	ci.register(cmd)
	cmd.MarkFlagsMutuallyExclusive("sso", "token")
	cmd.MarkFlagsMutuallyExclusive("sso", "ci")
	return a.withJSON(cmd)
}

func (a *app) login(ctx context.Context, serverURL, token string, ci ciLogin, bySSO bool) (err error) {
	if serverURL == "" && !isTerminal(a.stdin) {
		return usageError("give the server's URL, as in `hob login https://hob.example.com`")
	}
	if serverURL == "" {
		if serverURL, err = a.ask("Server URL: "); err != nil {
			return err
		}
	}
	serverURL = withScheme(strings.TrimSpace(serverURL))
	server, err := newClient(serverURL, "")
	if err != nil {
		return err
	}
	if strings.HasPrefix(serverURL, "http:") && !isLoopback(serverURL) {
		a.note("Warning: with http:// the token crosses the network unencrypted.")
	}
	switch {
	case ci.isOn:
		token, err = a.exchangeJobToken(ctx, server, ci)
	case bySSO:
		token, err = a.signInBySSO(ctx, server, ci.org)
	case token == "":
		token, err = a.readToken()
	}
	if err != nil {
		return err
	}
	c, err := newClient(serverURL, token)
	if err != nil {
		return err
	}
	ctx, cancel := withCheckTimeout(ctx, c)
	defer cancel()
	info, err := c.Info(ctx)
	if hasStatus(err, 401) {
		return fmt.Errorf("%s refused the token: make a new one there with `hob token create`", c.URL())
	} else if err != nil {
		return err
	}
	if err := saveLogin(c.URL(), token); err != nil {
		return fmt.Errorf("save the login: %w", err)
	}
	if other := os.Getenv("HOB_URL"); other != "" && !sameServer(other, c.URL()) || environmentToken() != "" {
		a.note("Warning: HOB_URL and HOB_TOKEN override this login while they are set.")
	}
	return a.print(map[string]string{"url": c.URL(), "organization": info.Organization},
		[]string{fmt.Sprintf("Logged in to %s, organization %s.", c.URL(), info.Organization)})
}

func withScheme(serverURL string) string {
	switch {
	case strings.Contains(serverURL, "://"):
		return serverURL
	case isLoopback("http://" + serverURL):
		return "http://" + serverURL
	}
	return "https://" + serverURL
}

func (a *app) readToken() (token string, err error) {
	if isTerminal(a.stdin) {
		token, err = a.askSecret("Token: ")
	} else {
		token, err = typed.Read("the token", a.stdin)
	}
	if token = typed.Value(token); err == nil && token == "" {
		err = errors.New("no token was given: use --token, or send it on standard input")
	}
	return token, err
}

func (a *app) logoutCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "logout",
		Short: "Forget the saved server and token",
		Long:  `Forget the saved server and token. The token stays valid until "hob token revoke", but a sign-in by --sso is revoked now.`,
		Args:  argCount(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			path, err := loginPath()
			if err != nil {
				return err
			}
			if saved, err := loadLogin(); err == nil {
				a.endSSO(cmd.Context(), saved)
			}
			switch err := os.Remove(path); {
			case errors.Is(err, fs.ErrNotExist):
				a.note("No login was saved.")
			case err != nil:
				return err
			default:
				a.note("Logged out.")
			}
			return nil
		},
	}
}
