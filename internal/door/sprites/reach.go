package sprites

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/hob/hob/internal/auth"
	"github.com/hob/hob/internal/sprite"
)

// withheld stands for the value of a variable, which may be a credential that gives more than reading does.
const withheld = "[withheld]"

var errLeftReach = fmt.Errorf("%w: the sprite is no longer within this token's limits", auth.ErrUnauthenticated)

// mayUse judges a name alone, so its refusal does not tell whether there is such a sprite.
func (r *request) mayUse(name string) error { return r.caller.MayName(name) }

// checkReach is for a route about a live sprite. Those about deleted ones are judged as they are looked up.
func (r *request) checkReach(ctx context.Context) error {
	if !r.isAboutLiveSprite {
		return nil
	}
	return r.sprites.CheckReach(ctx, r.sprite)
}

// leftReach is false while the store is away, as a token then goes on working.
func (r *request) leftReach(ctx context.Context) bool {
	return errors.Is(r.checkReach(ctx), sprite.ErrNotFound)
}

// visiblePrefix narrows the parameter prefix to the token's names, and reports false if no name can have both.
func (r *request) visiblePrefix() (prefix string, ok bool) {
	own := r.caller.Prefix
	if r.caller.Sprite != "" {
		own = r.caller.Sprite
	}
	if prefix = r.query.Get("prefix"); strings.HasPrefix(own, prefix) {
		return own, true
	}
	return prefix, r.mayUse(prefix) == nil
}

// shown returns variables as the caller may see them.
func (r *request) shown(variables map[string]string) map[string]string {
	if !r.caller.ReadOnly || variables == nil {
		return variables
	}
	names := map[string]string{}
	for name := range variables {
		names[name] = withheld
	}
	return names
}

// shownList is shown for variables that are written NAME=VALUE.
func (r *request) shownList(variables []string) []string {
	list := append([]string{}, variables...)
	for i := 0; i < len(list) && r.caller.ReadOnly; i++ {
		name, _, _ := strings.Cut(list[i], "=")
		list[i] = name + "=" + withheld
	}
	return list
}
