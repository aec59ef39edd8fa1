package cli

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
)

func TestAMistypedLineGetsAGuess(t *testing.T) {
	useServer(t, func(_ http.ResponseWriter, r *http.Request) { t.Errorf("request for %s", r.URL) })
	for line, want := range map[string]string{
		"lsit":                     "`hob list`?",
		"lsit --json":              "`hob list`?",
		"images":                   "`hob image`?",
		"snapshot":                 "`hob checkpoint`?",
		"stop web":                 "`hob down` or `hob sleep`?",
		"gc":                       "`hob admin gc`?",
		"checkpoint craete":        "`hob checkpoint create`?",
		"checkpoint craete -m why": "`hob checkpoint create`?",
		"org sso sett":             "`hob org sso set`?",
		"token rm 1":               "`hob token revoke`?",
		"help crate":               "`hob create`?",
		"help net alow":            "`hob net allow`?",
		"create web --memroy 2G":   "--memory?",
		"create web -memory=2G":    "--memory?",
		"create web --envfile a":   "--env-file?",
		"info --sprit web":         "--sprite?",
		"list -o json":             "--json?",
		"destroy web --yes":        "--force?",
		"--json list":              "after its name",
		"checkpoint create web":    "write -s web",
		"restore web v1":           "write -s web",
		"sessions web":             "write -s web",
	} {
		hob(t, "", line, exitUsage, want)
	}
	for _, line := range []string{"xyzzy", "list --xyzzy", "version web", "checkpoint create -s web why"} {
		if shown := hob(t, "", line, exitUsage, "--help"); strings.Contains(shown, "\n  ") {
			t.Errorf("hob %s has a wild guess: %q", line, shown)
		}
	}
	hob(t, "", "exec -it ls -s web", exitFailure, "put -s first")
	hob(t, "", "help net allow", 0, "DESTINATION")
	hob(t, "", "help", 0, "Servers:")
}

func TestAMissingNameGetsAGuess(t *testing.T) {
	useServer(t, func(w http.ResponseWriter, r *http.Request) {
		switch path := strings.Split(r.URL.Path, "/"); r.URL.Path {
		case "/v1/sprites":
			fmt.Fprint(w, `{"sprites": [{"name": "data"}, {"name": "demo"}]}`)
		case "/v1/sprites/demo/services":
			fmt.Fprint(w, `[{"name": "web"}]`)
		default:
			w.WriteHeader(http.StatusNotFound)
			fmt.Fprintf(w, `{"error": "not_found", "message": "there is no %s named \"%s\""}`, strings.TrimSuffix(path[len(path)-2], "s"), path[len(path)-1])
		}
	})
	hob(t, "", "info dmeo", exitFailure, "Did you mean demo?")
	hob(t, "", "service info -s demo wbe", exitFailure, "Did you mean web?")
	hob(t, "", "url shar", exitFailure, "Did you mean `hob url share`?")
	hob(t, "", "info other", exitFailure, "named \"other\"\n")
}

func TestARefusedTokenOrAnAbsentServerIsTracedToItsSource(t *testing.T) {
	isolate(t)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusUnauthorized) }))
	defer server.Close()
	if err := saveLogin(server.URL, "old"); err != nil {
		t.Fatal(err)
	}
	hob(t, "", "list", exitFailure, "run `hob login "+server.URL+"` again")
	t.Setenv("HOB_TOKEN", "wrong")
	hob(t, "", "list", exitFailure, "from HOB_TOKEN")
	server.Close()
	hob(t, "", "list", exitFailure, "hob logout")
	t.Setenv("HOB_URL", server.URL)
	hob(t, "", "exec -s web true", exitLost, "from HOB_URL")
	t.Setenv("HOB_URL", "hob.test")
	hob(t, "", "list", exitFailure, `HOB_URL: "hob.test" is not`)
}

func TestAnEmptyTableSaysHowToFillIt(t *testing.T) {
	useServer(t, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "{}") })
	hob(t, "", "token list", 0, "see `hob token create --help`")
	if shown := hob(t, "", "token list --json", 0, ""); shown != "[]\n" {
		t.Errorf("with --json: %q", shown)
	}
}

func TestCommandsAreAlike(t *testing.T) {
	printNoData := []string{
		"hob attach", "hob sessions attach", "hob console", "hob mcp", "hob ssh proxy", "hob serve", // streams
		"hob use", "hob logout", "hob down", "hob image prune", "hob help",
	}
	root := new(app).rootCommand()
	var visit func(*cobra.Command)
	visit = func(cmd *cobra.Command) {
		path := cmd.CommandPath()
		if !cmd.HasSubCommands() && (cmd.Flags().Lookup("json") == nil) != slices.Contains(printNoData, path) {
			t.Errorf("%s must either have --json, or be listed as printing no data", path)
		}
		if cmd.Short == "" || strings.HasSuffix(cmd.Short, ".") {
			t.Errorf("%s has the summary %q", path, cmd.Short)
		}
		taken := map[string]bool{}
		for _, child := range cmd.Commands() {
			for _, name := range append([]string{child.Name()}, child.Aliases...) {
				if taken[name] {
					t.Errorf("%s has two commands named %s", path, name)
				}
				taken[name] = true
			}
			if child.Name() != "completion" {
				visit(child)
			}
		}
	}
	visit(root)
	for line, want := range map[string]string{"service remove": "delete", "volume show": "info", "token add": "create", "net rm": "remove", "ssh key delete": "remove"} {
		if cmd, _, _ := root.Find(strings.Fields(line)); cmd.Name() != want {
			t.Errorf("hob %s is %s", line, cmd.CommandPath())
		}
	}
}
