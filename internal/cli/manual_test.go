//go:build linux

package cli

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/hob/hob/internal/manual"
)

var (
	// notCommands only look like them: they are inputs of key derivations.
	notCommands = []string{"hob derived link authority", "hob master key fingerprint"}
	// foreignFlags are those of other programs, which a page names by themselves.
	foreignFlags = map[string]string{
		"docs/builds.md":      "--network --mount --chown --chmod --exclude --parents --link --platform",
		"docs/fleet.md":       "--auto-compaction-retention",
		"docs/mcp.md":         "--bearer-token-env-var",
		"docs/performance.md": "--cache",
	}

	commandName = regexp.MustCompile(`^[a-z][a-z0-9|-]*$`)
)

func commandTree() *cobra.Command {
	root := new(app).rootCommand()
	root.InitDefaultHelpCmd()
	root.InitDefaultVersionFlag()
	for _, cmd := range withDescendants(root) {
		cmd.InitDefaultHelpFlag() // which also gives it its parents' flags
	}
	return root
}

func withDescendants(cmd *cobra.Command) []*cobra.Command {
	all := []*cobra.Command{cmd}
	for _, child := range cmd.Commands() {
		all = append(all, withDescendants(child)...)
	}
	return all
}

func lookUpFlag(cmd *cobra.Command, word string) *pflag.Flag {
	word, _, _ = strings.Cut(word, "=")
	if name, long := strings.CutPrefix(word, "--"); long {
		return cmd.Flags().Lookup(name)
	}
	return cmd.Flags().ShorthandLookup(word[1:2])
}

// resolve follows the words after a command, as the manual writes them, and returns the commands that they name.
func resolve(cmd *cobra.Command, words []string) (named []*cobra.Command, err error) {
	for i, mayDescend := 0, true; i < len(words) && strings.TrimPrefix(words[i], "[") != "--"; i++ {
		word := strings.Trim(words[i], "[],")
		switch {
		case len(word) > 1 && word[0] == '-':
			var flag *pflag.Flag
			for choice := range strings.SplitSeq(word, "|") {
				if flag = lookUpFlag(cmd, choice); flag == nil {
					return nil, fmt.Errorf("`%s` has no flag %s", cmd.CommandPath(), choice)
				}
			}
			if flag.NoOptDefVal == "" && !strings.Contains(word, "=") {
				i++ // its value
			}
		case mayDescend && cmd.HasSubCommands() && commandName.MatchString(word):
			for choice := range strings.SplitSeq(word, "|") {
				child, _, _ := cmd.Find([]string{choice})
				if child == cmd && (!cmd.HasParent() || choice != word || cmd.ValidateArgs([]string{choice}) != nil) {
					return nil, fmt.Errorf("`%s` has no command %s", cmd.CommandPath(), choice)
				}
				more, err := resolve(child, words[i+1:])
				if err != nil {
					return nil, err
				}
				named = append(named, more...)
			}
			return named, nil
		case cmd.Name() == "exec": // the rest is the guest's
			return []*cobra.Command{cmd}, nil
		default:
			mayDescend = false
		}
	}
	return []*cobra.Command{cmd}, nil
}

var (
	// hobCall finds hob where a program can stand in inline code, and the rest of that command.
	hobCall  = regexp.MustCompile(`(?:^|[$<]\(|-- |\| |&& |sudo |ProxyCommand |^\w+=\S* )hob ([^);]*?)(?:$|[);]| \| | && )`)
	bareFlag = regexp.MustCompile(`^--[a-z][a-z0-9-]*`)
)

// spanProblems checks each call of hob in a page's inline code, and each flag that stands alone.
func spanProblems(root *cobra.Command, page manual.Page) (problems []string) {
	everyCommand := withDescendants(root)
	ofRow := map[int][]*cobra.Command{}
	for _, span := range page.Spans {
		text, flag := span.Text, bareFlag.FindString(span.Text)
		switch lead := strings.TrimSuffix(span.Header, " …"); {
		case flag != "" || slices.Contains(notCommands, text):
			text = ""
		case page.Path == "docs/cli.md" && lead == "Command":
			text = "hob " + text
		case strings.HasPrefix(lead, "hob "):
			text = lead + " " + text
		}
		for _, call := range hobCall.FindAllStringSubmatch(text, -1) {
			named, err := resolve(root, strings.Fields(call[1]))
			if err != nil {
				problems = append(problems, fmt.Sprintf("%s: %v", span.Place, err))
			} else if text != span.Text { // in a table of commands, a row's flags are its own commands'
				ofRow[span.Line] = append(ofRow[span.Line], named...)
			}
		}
		owners := ofRow[span.Line]
		if owners == nil {
			owners = everyCommand
		}
		if flag != "" && !slices.Contains(strings.Fields(foreignFlags[page.Path]), flag) &&
			!slices.ContainsFunc(owners, func(cmd *cobra.Command) bool { return lookUpFlag(cmd, flag) != nil }) {
			problems = append(problems, fmt.Sprintf("%s: no command here has the flag %s; if another program does, add it to foreignFlags", span.Place, flag))
		}
	}
	return problems
}

func TestTheManualNamesOnlyCommandsAndFlagsThatExist(t *testing.T) {
	root := commandTree()
	for _, page := range manual.Pages(t) {
		for _, problem := range spanProblems(root, page) {
			t.Error(problem)
		}
		for _, command := range page.Commands(t) {
			calls, err := command.Calls()
			for _, words := range calls {
				if at := slices.Index(words, "hob"); err == nil && at >= 0 && (at == 0 || at == 1 && words[0] == "sudo" || words[0] == "systemd-run") {
					_, err = resolve(root, words[at+1:])
				}
			}
			if err != nil {
				t.Errorf("%s: %v", command.Place, err)
			}
		}
	}
}

func TestASlipInTheManualIsFound(t *testing.T) {
	root := commandTree()
	const table = "| `hob net` | Does |\n|---|---|\n"
	for source, want := range map[string]string{
		"`hob craete demo`":                          "no command craete",
		"`hob image list|remove-all`":                "no command remove-all",
		"`hob checkpoint make`":                      "no command make",
		"`hob create NAME [--cores 2]`":              "no flag --cores",
		"`hob member update M --role|--rank`":        "no flag --rank",
		"`hob list -Z`":                              "no flag -Z",
		"`eval \"$(hob env e3b)\"`":                  "no command e3b",
		"`--no-such-thing 3`":                        "--no-such-thing",
		table + "| `permit HOST` | |":                "no command permit",
		table + "| `allow HOST` | Takes `--purge` |": "--purge",
		table + "| `allow HOST` | Takes `--port` |":  "",
		"`hob exec -s demo ls -Z`, `hob usage web`":  "",
	} {
		if got := strings.Join(spanProblems(root, manual.Parse("p.md", []byte(source))), "; "); !strings.Contains(got, want) || want == "" && got != "" {
			t.Errorf("%s: %q, want %q", source, got, want)
		}
	}
}
