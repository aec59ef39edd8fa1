package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/hob/hob/client"
	"github.com/hob/hob/internal/typed"
)

const (
	// A guess at a name is worth only a short wait, and one page of a list.
	guessTimeout = 2 * time.Second
	maxGuessed   = 100
)

// withRemedy adds what a refusal leaves out, such as where the token or the name that was refused came from.
func (a *app) withRemedy(cmd *cobra.Command, err error) error {
	switch refusal, refused := errors.AsType[*client.Error](err); {
	case refused && refusal.Code == "not_ready":
		return fmt.Errorf("the server is not ready (%w); try again soon", err)
	case hasStatus(err, 401):
		return fmt.Errorf("%w\n%s", err, tokenRemedy())
	case errors.Is(err, client.ErrUnreachable) && a.server != nil:
		return fmt.Errorf("%w\n%s", err, serverRemedy())
	case a.selectedBy != "" && hasStatus(err, 400, 403, 404) && strings.Contains(err.Error(), strconv.Quote(a.selected)):
		return fmt.Errorf("%w\nThat name is from %s; `hob use NAME` chooses another", err, a.selectedBy)
	case hasStatus(err, 404) && a.server != nil:
		return withGuess(err, a.guessName(cmd, refusal.Message))
	}
	return err
}

func tokenRemedy() string {
	saved, _ := loadLogin()
	switch serverURL := strings.TrimSpace(os.Getenv("HOB_URL")); {
	case environmentToken() != "":
		return "The token is from HOB_TOKEN: correct or unset that"
	case saved.URL != "" && sameServer(cmp.Or(serverURL, saved.URL), saved.URL):
		return "The token is from the saved login: run `hob login " + saved.URL + "` again"
	case usesService():
		return "The service has another token: set HOB_TOKEN to the HOB_ADMIN_TOKEN in /etc/hob/secrets.env, or else run `sudo systemctl restart hob`"
	case os.Getenv("HOB_ADMIN_TOKEN") != "":
		return "The token is from HOB_ADMIN_TOKEN, which the local server reads only as it starts: unset that, or run `hob down`"
	}
	return "The local server was started with another token: set HOB_TOKEN to that, or run `hob down`"
}

func serverRemedy() string {
	if strings.TrimSpace(os.Getenv("HOB_URL")) != "" {
		return "That server is from HOB_URL: start it, or correct or unset that"
	} else if saved, _ := loadLogin(); saved.URL != "" {
		return "That server is from the saved login: start it, or leave it with `hob logout`"
	} else if usesService() {
		return "That is this machine's service: `systemctl status hob` says how it is"
	}
	return "That is the local server, which the next command starts again if it has stopped; `hob doctor` checks it"
}

var noSuchName = regexp.MustCompile(`there is no (sprite|image|volume|service) named "([^"\\]+)"`)

// guessName returns the name that is nearest to the one which the server says does not exist, or "".
func (a *app) guessName(cmd *cobra.Command, message string) string {
	missing := noSuchName.FindStringSubmatch(message)
	if missing == nil || a.orgFlag != "" {
		return ""
	}
	kind, name := missing[1], missing[2]
	ctx, cancel := context.WithTimeout(cmd.Context(), guessTimeout)
	defer cancel()
	nearest := typed.Nearest(name, a.namesLike(ctx, kind, name))
	if nearest == "" && kind == "sprite" {
		return guessCommand(cmd, name) // `hob url shar` is taken for a sprite's URL
	} else if nearest == name {
		return ""
	}
	return nearest
}

// namesLike ignores errors, which only mean that there is no guess.
func (a *app) namesLike(ctx context.Context, kind, name string) (names []string) {
	switch kind {
	case "sprite":
		for sprite, err := range a.server.List(ctx, client.ListOptions{Prefix: strings.ToLower(name[:1])}) {
			if names = append(names, sprite.Name); err != nil || len(names) == maxGuessed {
				break
			}
		}
	case "image":
		images, _ := a.server.Images(ctx)
		for _, image := range images {
			names = append(names, image.Name)
		}
	case "volume":
		volumes, _ := a.server.Volumes(ctx, client.VolumeListOptions{Prefix: strings.ToLower(name[:1])})
		for _, volume := range volumes {
			names = append(names, volume.Name)
		}
	case "service":
		services, _ := a.server.Services(ctx, cmp.Or(a.spriteFlag, a.selected))
		for _, service := range services {
			names = append(names, service.Name)
		}
	}
	return names
}
