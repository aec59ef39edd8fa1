package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/hob/hob/internal/typed"
)

// otherNames are what similar tools call a command.
var otherNames = map[string][]string{
	"create": {"new"}, "info": {"status", "inspect"}, "restart": {"reboot"}, "sleep": {"pause", "suspend", "stop"}, "destroy": {"rm", "delete", "remove"},
	"exec": {"run"}, "console": {"shell", "start", "wake", "resume"}, "sessions": {"ps"}, "file": {"cp", "scp"}, "checkpoint": {"snapshot"},
	"fork": {"clone", "copy"}, "net": {"network", "firewall"}, "connector": {"secret"}, "proxy": {"forward", "port-forward"},
	"serve": {"up", "start"}, "down": {"stop"}, "revoke": {"rm", "delete", "remove"}, "kill": {"rm", "stop"}, "unmount": {"rm", "delete", "remove"},
}

// sameVerbs are names for one thing, of which each family of commands happens to have chosen one.
var sameVerbs = [][]string{{"list", "ls"}, {"add", "create"}, {"show", "info"}, {"rm", "remove", "delete"}}

// shareVerbs lets a verb that works in one family of commands work in the others.
func shareVerbs(family *cobra.Command) {
	for _, verbs := range sameVerbs {
		named := slices.DeleteFunc(slices.Clone(family.Commands()), func(cmd *cobra.Command) bool {
			return !slices.Contains(verbs, cmd.Name()) && !slices.ContainsFunc(verbs, cmd.HasAlias)
		})
		for _, verb := range verbs {
			if len(named) == 1 && named[0].Name() != verb && !named[0].HasAlias(verb) {
				named[0].Aliases = append(named[0].Aliases, verb)
			}
		}
	}
	for _, child := range family.Commands() {
		shareVerbs(child)
	}
}

// guessCommand returns the commands under parent that word may stand for, ready to show, or "".
func guessCommand(parent *cobra.Command, word string) string {
	var guesses, names []string
	paths := map[string]string{}
	for _, child := range parent.Commands() {
		if child.Hidden {
			continue
		}
		if slices.Contains(otherNames[child.Name()], word) {
			guesses = append(guesses, child.CommandPath())
		}
		for _, name := range append([]string{child.Name()}, child.Aliases...) {
			if len(name) > 2 || name == word { // a shorter one is near to anything
				names, paths[name] = append(names, name), child.CommandPath()
			}
		}
	}
	if len(guesses) == 0 {
		guesses = commandsNamed(parent, word)
	}
	if nearest := typed.Nearest(word, names); len(guesses) == 0 && nearest != "" {
		guesses = []string{paths[nearest]}
	}
	if len(guesses) == 0 {
		return ""
	}
	return "`" + strings.Join(guesses[:min(len(guesses), 3)], "` or `") + "`"
}

func commandsNamed(parent *cobra.Command, name string) (paths []string) {
	for _, child := range parent.Commands() {
		if child.Name() == name {
			paths = append(paths, child.CommandPath())
		}
		paths = append(paths, commandsNamed(child, name)...)
	}
	return paths
}

// explainCommand adds a guess to cobra's error for an unknown command, which has no type.
func explainCommand(cmd *cobra.Command, err error) error {
	var word string
	if n, _ := fmt.Sscanf(err.Error(), "unknown command %q", &word); n == 0 {
		return err
	} else if guess := guessCommand(cmd, word); guess != "" {
		return withGuess(err, guess)
	}
	return withSpriteHint(err, cmd, word)
}

// withSpriteHint is for a stray word that may be a sprite's name, which some commands do take as an argument.
func withSpriteHint(err error, cmd *cobra.Command, word string) error {
	family := cmd
	for family.HasParent() && family.Parent().HasParent() {
		family = family.Parent()
	}
	takesSprite := []string{"attach", "bucket", "checkpoint", "diff", "export", "hook", "logs", "restore", "schedule", "service", "sessions"}
	if !slices.Contains(takesSprite, family.Name()) || cmd.Flags().Changed("sprite") || !spriteName.MatchString(word) {
		return err
	}
	return fmt.Errorf("%w\nIf %s is the sprite, write -s %[2]s", err, word)
}

// otherFlags are what similar tools call a flag.
var otherFlags = map[string]string{
	"o": "json", "output": "json", "format": "json", "y": "force", "yes": "force", "ram": "memory", "w": "dir", "workdir": "dir", "cwd": "dir",
	"message": "comment", "tail": "lines", "interactive": "stdin",
}

// explainFlag adds a guess to pflag's error for an unknown flag.
func explainFlag(cmd *cobra.Command, err error) error {
	unknown, ok := errors.AsType[*pflag.NotExistError](err)
	if !ok {
		return err
	}
	if cmd.HasSubCommands() {
		if mistyped := cmd.ValidateArgs(cmd.Flags().Args()); mistyped != nil { // the flag is of the command that was meant
			return mistyped
		}
	}
	word := unknown.GetSpecifiedName()
	if letters := unknown.GetSpecifiedShortnames(); letters != "" { // such as -memory
		word, _, _ = strings.Cut(letters, "=")
	}
	var names []string
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		if !flag.Hidden {
			names = append(names, flag.Name)
		}
	})
	if other := otherFlags[word]; slices.Contains(names, other) {
		return withGuess(err, "--"+other)
	} else if nearest := typed.Nearest(word, names); nearest != "" {
		return withGuess(err, "--"+nearest)
	} else if cmd.HasSubCommands() && word == "json" {
		return fmt.Errorf("%w\nA command's flags go after its name, as in `hob list --json`", err)
	}
	return err
}

// refuseUnknownTopics replaces cobra's answer to `hob help crate`, which is the whole usage and exit code 0.
func refuseUnknownTopics(root *cobra.Command) {
	root.InitDefaultHelpCmd()
	help, _, _ := root.Find([]string{"help"})
	help.Args = func(_ *cobra.Command, args []string) error {
		if topic, rest, _ := root.Find(args); len(rest) > 0 && topic.HasSubCommands() {
			return withGuess(fmt.Errorf("%q has no command %q", topic.CommandPath(), rest[0]), guessCommand(topic, rest[0]))
		}
		return nil
	}
}

// firstStep says how to fill the list that cmd prints, if a command beside it does that.
func firstStep(cmd *cobra.Command) string {
	if cmd.Name() == "list" {
		for _, other := range cmd.Parent().Commands() {
			if name := other.Name(); name == "add" || name == "create" || name == "mount" {
				return "There are none; see `" + other.CommandPath() + " --help`."
			}
		}
	}
	return ""
}
