package manual

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"mvdan.cc/sh/v3/syntax"
)

// Command is one statement that a reader would type, as the page has it, without a comment at its end.
type Command struct {
	Place
	Text   string
	Output string // what a transcript shows of it
}

// Commands returns all of a page's, in order.
func (p Page) Commands(t testing.TB) (all []Command) {
	t.Helper()
	for _, block := range p.Blocks {
		commands, err := block.Commands()
		if err != nil {
			t.Errorf("%s: %v", block.Place, err)
		}
		all = append(all, commands...)
	}
	return all
}

var (
	// notShell are the other languages of blocks. An unknown one might be a shell's.
	notShell     = []string{"", "text", "json", "toml", "ini", "dotenv", "yaml", "go", "python", "js", "mermaid", "promql"}
	likeACommand = regexp.MustCompile(`(?m)^\s*(\$|hob|sprite-env|sudo|curl|make|go test) .*`)
	jobStep      = regexp.MustCompile(`^\s*- (?:run: (.*)|(hob .*))`)
)

// Commands returns the statements of an sh block, those after the prompts of a console block, and the steps of a CI
// job. It refuses any other block that seems to hold a command, since nothing would run that.
func (b Block) Commands() ([]Command, error) {
	switch {
	case b.Language == "sh":
		return statements(b.Place, b.Text)
	case b.Language == "console":
		return b.transcript()
	case !slices.Contains(notShell, b.Language):
		return nil, fmt.Errorf("the language %q is unknown: mark commands as sh or console, or add it to notShell", b.Language)
	case likeACommand.MatchString(b.Text):
		return nil, fmt.Errorf("%q looks like a command: mark its block as sh or console", likeACommand.FindString(b.Text))
	case b.Language == "yaml":
		var script strings.Builder
		for line := range strings.Lines(b.Text) {
			if step := jobStep.FindStringSubmatch(line); step != nil {
				script.WriteString(cmp.Or(step[1], step[2]))
			}
			script.WriteByte('\n')
		}
		return statements(b.Place, script.String())
	}
	return nil, nil
}

func parse(script string) (*syntax.File, error) {
	return syntax.NewParser().Parse(strings.NewReader(script), "")
}

func statements(start Place, script string) (commands []Command, err error) {
	file, err := parse(script)
	if err != nil {
		return nil, fmt.Errorf("a shell cannot read this block: %w", err)
	}
	for _, statement := range file.Stmts {
		place := start
		place.Line += int(statement.Pos().Line()) - 1
		end := statement.End().Offset()
		syntax.Walk(statement, func(node syntax.Node) bool {
			if redirect, ok := node.(*syntax.Redirect); ok { // a here-document can end after its statement
				end = max(end, redirect.End().Offset())
			}
			return true
		})
		end = min(end, uint(len(script)))
		commands = append(commands, Command{Place: place, Text: script[min(statement.Pos().Offset(), end):end]})
	}
	return commands, nil
}

func (b Block) transcript() (commands []Command, err error) {
	place, goesOn := b.Place, false
	for line := range strings.Lines(b.Text) {
		typed, prompted := strings.CutPrefix(strings.TrimSuffix(line, "\n"), "$ ")
		switch {
		case goesOn:
			commands[len(commands)-1].Text += "\n" + typed
		case prompted:
			commands = append(commands, Command{Place: place, Text: typed})
		case len(commands) == 0:
			return nil, fmt.Errorf("a transcript starts with \"$ \", not with %q", typed)
		default:
			commands[len(commands)-1].Output += line
		}
		goesOn = (goesOn || prompted) && strings.HasSuffix(typed, `\`)
		place.Line++
	}
	return commands, nil
}

// Calls returns the words of each program that the command runs. One that the shell would expand or unquote is empty.
func (c Command) Calls() (calls [][]string, err error) {
	file, err := parse(c.Text)
	if err != nil {
		return nil, err
	}
	syntax.Walk(file, func(node syntax.Node) bool {
		if call, ok := node.(*syntax.CallExpr); ok && len(call.Args) > 0 {
			var words []string
			for _, word := range call.Args {
				words = append(words, word.Lit())
			}
			calls = append(calls, words)
		}
		return true
	})
	return calls, nil
}

// Matches reports whether a command printed all that a transcript shows, and no more. Spaces between words and blank
// lines do not count, and "…" stands for any part of a word.
func Matches(shown, printed string) bool {
	tidy := func(text string) (all string) {
		for line := range strings.Lines(strings.ToValidUTF8(text, "?")) {
			if words := strings.Fields(line); len(words) > 0 {
				all += strings.Join(words, " ") + "\n"
			}
		}
		return all
	}
	return regexp.MustCompile(`^` + strings.ReplaceAll(regexp.QuoteMeta(tidy(shown)), "…", `\S*`) + `$`).MatchString(tidy(printed))
}
