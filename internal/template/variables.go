package template

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/hob/hob/internal/build/plan"
	"github.com/hob/hob/internal/sandbox"
	"github.com/hob/hob/internal/sprite"
)

const (
	defaultPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
	// These are in the PATH of hob's own images, whose login shells keep it.
	spriteCommands, spriteOwnBin = "/.sprite/bin", "/home/sprite/.local/bin"

	maxVariables   = 1000
	maxEnvironment = 56 << 10 // of the 60 KiB that an image may say of itself
	maxExpansion   = 16 << 20
)

// mention is $NAME, ${NAME} or ${NAME:-default}.
var mention = regexp.MustCompile(`\$(?:([A-Za-z_]\w*)|\{([A-Za-z_]\w*)(?::-([^}]*))?\})`)

// inherit takes an image's variables, less what belongs to its own user.
func (p *planner) inherit(env []string) {
	for _, pair := range env {
		switch name, value, _ := strings.Cut(pair, "="); {
		case name == "HOME" || name == "USER" || name == "LOGNAME":
			continue
		case name == "PATH" && strings.Contains(value, spriteCommands):
			pair = strings.Replace(pair, spriteOwnBin, "/home/"+sandbox.DefaultUser+"/.local/bin", 1)
		case name == "PATH":
			p.Steps = append(p.Steps, plan.PathAtLogin(plan.Place{}, value))
		}
		p.Config.Env = append(p.Config.Env, pair)
	}
}

func (p *planner) index(name string) int {
	return slices.IndexFunc(p.Config.Env, func(pair string) bool {
		return len(pair) > len(name) && pair[len(name)] == '=' && pair[:len(name)] == name
	})
}

// variable has root's values for those that are not set, since E2B expands variables as root.
func (p *planner) variable(name string) string {
	if i := p.index(name); i >= 0 {
		return p.Config.Env[i][len(name)+1:]
	}
	return map[string]string{"PATH": defaultPath, "HOME": "/root", "USER": "root"}[name]
}

func (p *planner) expand(text string) (string, error) {
	expanded := mention.ReplaceAllStringFunc(text, func(match string) string {
		if p.spent > maxExpansion {
			return ""
		}
		parts := mention.FindStringSubmatch(match)
		value := cmp.Or(p.variable(parts[1]+parts[2]), parts[3])
		p.spent += len(value) + maxVariables // the search costs too
		return value
	})
	if p.spent > maxExpansion {
		return "", fmt.Errorf("the variables expand to more than %d MiB in all", maxExpansion>>20)
	}
	return expanded, nil
}

func (p *planner) setVariables(pairs []string) error {
	if len(pairs)%2 != 0 || len(pairs) > 2*maxVariables {
		return errors.New("it needs a value for each name, and takes at most 1,000")
	}
	for pair := range slices.Chunk(pairs, 2) {
		value, err := p.expand(pair[1])
		if err = cmp.Or(err, sprite.CheckVariable(pair[0], value)); err != nil {
			return err
		}
		if i := p.index(pair[0]); i >= 0 {
			p.Config.Env[i] = pair[0] + "=" + value
		} else {
			p.Config.Env = append(p.Config.Env, pair[0]+"="+value)
		}
	}
	if len(p.Config.Env) > maxVariables || len(strings.Join(p.Config.Env, " ")) > maxEnvironment {
		return fmt.Errorf("there are more than %d variables or %d KiB of them; put the rest in a file", maxVariables, maxEnvironment>>10)
	}
	return nil
}
