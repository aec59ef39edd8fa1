package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"time"

	"github.com/spf13/cobra"
)

// openerLimit is how long a program that opens a page has to fail. One that is the browser itself goes on running.
const openerLimit = 2 * time.Second

func (a *app) dashboardCommand() *cobra.Command {
	var noOpen bool
	cmd := &cobra.Command{
		Use: "dashboard", Short: "Open the dashboard in a browser, signed in", Args: argCount(0, 0),
		Long: `Open the dashboard in a browser, signed in with all that your token may do. With -s, it opens at that sprite.
The link works once, within 2 minutes. It is printed if no browser can be opened; BROWSER names the program to use.`,
		RunE: func(cmd *cobra.Command, _ []string) error {
			c, err := a.connect(cmd.Context())
			if err != nil {
				return err
			}
			if a.spriteFlag != "" {
				if _, err := c.Get(cmd.Context(), a.spriteFlag); err != nil {
					return err
				}
			}
			link, err := c.DashboardLink(cmd.Context())
			if hasStatus(err, 404) {
				return fmt.Errorf("%s is too old to have a dashboard; upgrade it", c.URL())
			} else if err != nil {
				return err
			}
			if a.spriteFlag != "" {
				link.URL += "&sprite=" + a.spriteFlag
			}
			if a.asJSON {
				return a.print(link)
			} else if !noOpen && openBrowser(cmd.Context(), link.URL) == nil {
				a.note("Opened %s/dashboard/ in your browser. If nothing shows, --no-open prints a link.", c.URL())
				return nil
			}
			a.note("Open this link within 2 minutes. It works once. If your browser reaches the server by another address, put that in place of %s.", c.URL())
			_, err = fmt.Fprintln(a.stdout, link.URL)
			return err
		},
	}
	cmd.Flags().BoolVar(&noOpen, "no-open", false, "only print the link")
	return a.withJSON(cmd)
}

func openBrowser(ctx context.Context, page string) error {
	var opener *exec.Cmd
	switch chosen := os.Getenv("BROWSER"); {
	case chosen != "":
		opener = exec.Command(chosen, page)
	case runtime.GOOS == "darwin":
		opener = exec.Command("open", page)
	case runtime.GOOS == "windows":
		opener = exec.Command("rundll32", "url.dll,FileProtocolHandler", page)
	case cmp.Or(os.Getenv("DISPLAY"), os.Getenv("WAYLAND_DISPLAY")) == "":
		return errors.New("there is no display") // a text browser would only spend the link
	default:
		opener = exec.Command("xdg-open", page)
	}
	if err := opener.Start(); err != nil {
		return err
	}
	ended := make(chan error, 1)
	go func() { ended <- opener.Wait() }()
	select {
	case err := <-ended:
		return err
	case <-time.After(openerLimit):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
