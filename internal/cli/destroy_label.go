package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/hob/hob/client"
)

// destroyedByLabel is the result of hob destroy --label.
type destroyedByLabel struct {
	Destroyed []string          `json:"destroyed"`
	Kept      map[string]string `json:"kept"` // why, by name
}

func (a *app) destroyLabelled(ctx context.Context, label string, force, purge bool) error {
	c, err := a.connect(ctx)
	if err != nil {
		return err
	}
	var doomed []client.Sprite
	result := destroyedByLabel{[]string{}, map[string]string{}}
	for s, err := range c.List(ctx, client.ListOptions{Label: label}) {
		switch {
		case err != nil:
			return err
		case s.Stale:
			return errors.New("nothing was destroyed, because the server cannot reach its store; try again once it can")
		case s.Protected:
			result.Kept[s.Name] = "it is protected"
			a.note("hob: %s is protected, and stays", s.Name)
		default:
			doomed = append(doomed, s)
		}
	}
	if len(doomed)+len(result.Kept) == 0 {
		a.note("No sprite has the label %q.", label)
	} else if len(doomed) > 0 && !force {
		if err := a.confirmDestroyAll(c, doomed, purge); err != nil {
			return err
		}
	}
	for _, s := range doomed {
		if err := destroyIfUnchanged(ctx, c, s, label, purge); err != nil {
			result.Kept[s.Name] = err.Error()
			a.note("hob: %s was not destroyed: %v", s.Name, err)
		} else if result.Destroyed = append(result.Destroyed, s.Name); !a.asJSON {
			_ = a.print(nil, []string{"Destroyed " + s.Name + "."}) // a closed pipe is no reason to stop halfway
		}
	}
	if err := a.print(result); err != nil || len(result.Kept) == 0 {
		return err
	}
	return exitError{code: exitFailure}
}

func (a *app) confirmDestroyAll(c *client.Client, sprites []client.Sprite, purge bool) error {
	for _, s := range sprites {
		a.note("  %s (%s, %s)", s.Name, s.Status, size(s.Disk.UsedBytes))
	}
	what := count(int64(len(sprites)), "sprite")
	if purge {
		what += " for good"
	}
	if !isTerminal(a.stdin) {
		return fmt.Errorf("there is no terminal to ask on: add --force to destroy %s", what)
	}
	if !a.agrees(fmt.Sprintf("Destroy %s on %s, and every file in them?", what, c.URL())) {
		return errors.New("nothing was destroyed")
	}
	return nil
}

// destroyIfUnchanged looks again, because the question may have been open for long.
func destroyIfUnchanged(ctx context.Context, c *client.Client, listed client.Sprite, label string, purge bool) error {
	now, err := c.Get(ctx, listed.Name)
	switch {
	case err != nil:
	case now.ID != listed.ID || !slices.Contains(now.Labels, label):
		err = errors.New("it has changed since it was listed")
	case purge:
		err = c.Purge(ctx, listed.Name)
	default:
		err = c.Delete(ctx, listed.Name)
	}
	if hasStatus(err, 404) {
		return nil
	}
	return err
}
