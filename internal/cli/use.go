package cli

import (
	"bytes"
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

	"github.com/hob/hob/client"
	"github.com/hob/hob/internal/typed"
)

// selection is the content of a .sprite file. The format is that of Fly's CLI, so the two can share a project.
type selection struct {
	Organization string `json:"organization"`
	Sprite       string `json:"sprite"`
}

var errNoneChosen = errors.New("no sprite is chosen: add -s NAME, or run `hob use NAME` in this folder")

func selectionPath(dir string) string {
	path := filepath.Join(dir, ".sprite")
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return filepath.Join(path, "selected")
	}
	return path
}

// namedSprite returns the sprite that the arguments or -s name, or "".
func (a *app) namedSprite(named ...string) (string, error) {
	name := a.spriteFlag
	for _, other := range named {
		if other == "" {
			return "", usageError("the sprite's name is empty")
		}
		if name != "" && other != name {
			return "", usageError("both %q and %q are named: choose one sprite", name, other)
		}
		name = other
	}
	return name, nil
}

// chosenSprite is namedSprite, or else the sprite in the nearest .sprite file.
func (a *app) chosenSprite(named ...string) (string, error) {
	if name, err := a.namedSprite(named...); name != "" || err != nil {
		return name, err
	}
	dir, err := os.Getwd()
	if err != nil {
		return "", err
	}
	for {
		path := selectionPath(dir)
		text, err := typed.ReadFile(path)
		if err == nil {
			a.selectedBy = path
			a.selected, err = a.parseSelection(path, text)
			return a.selected, err
		}
		if !errors.Is(err, fs.ErrNotExist) {
			return "", err
		}
		if dir == filepath.Dir(dir) {
			return "", errNoneChosen
		}
		dir = filepath.Dir(dir)
	}
}

// parseSelection only warns of an unknown key, since Fly's CLI writes the file too.
func (a *app) parseSelection(path, text string) (string, error) {
	const remedy = `write JSON like {"sprite": "NAME"}, or run ` + "`hob use NAME`"
	object, err := typed.JSON(text)
	if err != nil {
		return "", fmt.Errorf("%s: %w; %s", path, err, remedy)
	}
	var chosen selection
	err = json.Unmarshal(object, &chosen)
	name, unknown := strings.TrimSpace(chosen.Sprite), typed.UnknownKeys(object, "organization", "sprite")
	if err != nil || name == "" {
		return "", withUnknownKeys(fmt.Errorf("%s names no sprite; %s", path, remedy), unknown)
	}
	for _, sentence := range unknown {
		a.warn(path + " has the " + sentence)
	}
	return name, nil
}

func (a *app) useCommand() *cobra.Command {
	var unset bool
	cmd := &cobra.Command{
		Use:               "use [NAME]",
		Short:             "Choose the sprite for this folder and those below it",
		Long:              "Choose the sprite that commands use without -s, by writing .sprite in this folder.\nWith no name, pick from a list.",
		Args:              argCount(0, 1),
		ValidArgsFunction: a.completeSpriteArg,
		RunE: func(cmd *cobra.Command, args []string) error {
			if !unset {
				return a.use(cmd.Context(), args)
			}
			err := os.Remove(selectionPath("."))
			if errors.Is(err, fs.ErrNotExist) {
				a.note("This folder has no .sprite file.")
				return nil
			}
			return err
		},
	}
	cmd.Flags().BoolVar(&unset, "unset", false, "remove this folder's choice")
	return cmd
}

func (a *app) use(ctx context.Context, args []string) error {
	name, err := a.namedSprite(args...)
	if err != nil {
		return err
	}
	if name == "" && !isTerminal(a.stdin) {
		return usageError("name the sprite to use")
	}
	c, err := a.connect(ctx)
	if err != nil {
		return err
	}
	if name == "" {
		if name, err = a.pickSprite(ctx, c); err != nil {
			return err
		}
	}
	sprite, err := c.Get(ctx, name)
	if err != nil {
		return err
	}
	var data bytes.Buffer
	if err := writeJSON(&data, selection{Organization: sprite.Organization, Sprite: sprite.Name}, "  "); err != nil {
		return err
	}
	if err := replaceFile(selectionPath("."), 0o644, 0o755, &data); err != nil {
		return err
	}
	a.note("This folder now uses %s.", sprite.Name)
	return nil
}

func (a *app) pickSprite(ctx context.Context, c *client.Client) (string, error) {
	var names []string
	for sprite, err := range c.List(ctx, client.ListOptions{}) {
		if err != nil {
			return "", err
		}
		names = append(names, sprite.Name)
	}
	if len(names) == 0 {
		return "", errors.New("there are no sprites yet: make one with `hob create NAME`")
	}
	i, err := a.pick("sprite", names)
	return names[i], err
}

// completeSprites stays quiet and quick, and never starts a server.
func (a *app) completeSprites(cmd *cobra.Command, _ []string, prefix string) ([]cobra.Completion, cobra.ShellCompDirective) {
	ctx, cancel := context.WithTimeout(cmd.Context(), 3*time.Second)
	defer cancel()
	var names []cobra.Completion
	if c, err := connectWithoutStarting(); err == nil {
		for sprite, err := range c.List(ctx, client.ListOptions{Prefix: prefix}) {
			if err == nil && spriteName.MatchString(sprite.Name) {
				names = append(names, sprite.Name)
			}
		}
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}

func (a *app) completeSpriteArg(cmd *cobra.Command, args []string, prefix string) ([]cobra.Completion, cobra.ShellCompDirective) {
	if len(args) > 0 {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	return a.completeSprites(cmd, args, prefix)
}
