package manual

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

var sample = strings.ReplaceAll(`# The ´hob´ command, in short

´´´sh
# a comment
hob create demo   # another
for n in 1 2; do
  hob exec -- echo "$n"
done
´´´

## Again

´´´console
$ hob list \
    --json
[]
$ hob down
´´´

| ´hob net´ | Does |
|---|---|
| ´allow\|deny´ | [See](api.md#files) ´--port´ |

## Again

- Run ´hob
  doctor´. ![A picture](shot.png)

  ´´´yaml
  steps:
    - run: hob login; hob logout
    - uses: something
  ´´´
`, "´", "`")

func TestParse(t *testing.T) {
	page := Parse("p.md", []byte(sample))
	at := func(line int, section string) Place { return Place{"p.md", line, section} }
	want := Page{
		Path: "p.md", Blocks: page.Blocks, Anchors: []string{"the-hob-command-in-short", "again", "again-1"},
		Links: []Link{{at(22, "Again"), "api.md#files"}, {at(27, "Again"), "shot.png"}},
		Spans: []Span{
			{at(1, ""), "hob", ""}, {at(20, "Again"), "hob net", ""}, {at(22, "Again"), "allow|deny", "hob net"}, {at(22, "Again"), "--port", ""},
			{at(26, "Again"), "hob doctor", ""},
		},
	}
	if diff := cmp.Diff(want, page); diff != "" {
		t.Error(diff)
	}
	commands := page.Commands(t)
	if diff := cmp.Diff([]Command{
		{at(5, ""), "hob create demo", ""}, {at(6, ""), "for n in 1 2; do\n  hob exec -- echo \"$n\"\ndone", ""},
		{at(14, "Again"), "hob list \\\n    --json", "[]\n"}, {at(17, "Again"), "hob down", ""},
		{at(31, "Again"), "hob login;", ""}, {at(31, "Again"), "hob logout", ""},
	}, commands); diff != "" {
		t.Fatal(diff)
	}
	if calls, err := commands[1].Calls(); err != nil || fmt.Sprintf("%q", calls) != `[["hob" "exec" "--" "echo" ""]]` {
		t.Errorf("the calls in a loop: %q, %v", calls, err)
	}
}

func TestACommandKeepsItsHereDocument(t *testing.T) {
	const first, second = "cat >a <<'END' | wc\n# text\nEND", "cat <<END &\n$HOME\nEND"
	commands, err := Block{Language: "sh", Text: first + "\n" + second + "\nls\n"}.Commands()
	if err != nil || len(commands) != 3 || commands[0].Text != first || commands[1].Text != second {
		t.Errorf("%q, %v", commands, err)
	}
}

func TestNoBlockHidesACommand(t *testing.T) {
	for source, want := range map[string]string{
		"```bash\nls\n```":                         "unknown",
		"```\n$ ls\n```":                           "looks like a command",
		"```text\nhob list\n```":                   "looks like a command",
		"Run:\n\n    hob list\n":                   "looks like a command",
		"```yaml\n- run: |\n    hob list\n```":     "looks like a command",
		"```console\nhob list\n```":                "starts with",
		"```sh\nhob import <file> [NAME] | |\n```": "cannot read",
	} {
		if _, err := Parse("p.md", []byte(source)).Blocks[0].Commands(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: %v, want %q", source, err, want)
		}
	}
}

func TestMatches(t *testing.T) {
	const shown = "ID   NAME\nmcp-…  (a)\n"
	for printed, want := range map[string]bool{
		"ID NAME\r\n\nmcp-12 (a)": true, "ID NAME\nmcp-1 2 (a)\n": false, "ID NAME mcp-1 (a)\n": false, "ID NAME\nmcp-1 a\n": false,
		"ID NAME\nmcp-1 (a)\nmore\n": false, "first\nID NAME\nmcp-1 (a)\n": false, "": false,
	} {
		if Matches(shown, printed) != want {
			t.Errorf("%q: want %v", printed, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add(sample)
	f.Fuzz(func(t *testing.T, source string) {
		for _, block := range Parse("p.md", []byte(source)).Blocks {
			commands, _ := block.Commands()
			for _, command := range commands {
				if !Matches(command.Output, command.Output) {
					t.Errorf("%q does not match itself", command.Output)
				}
			}
		}
	})
}
