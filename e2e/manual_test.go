package e2e

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/hob/hob/internal/checkout"
	"github.com/hob/hob/internal/manual"
)

const runsTheTests = "it runs tests, which a test would only repeat; TestTheManualNamesOnlyTestsThatExist checks what it names"

// notRun has each command of the manual that no test runs, by page, with the reason.
var notRun = map[string]map[string]string{
	"README.md": {
		"make run":  "TestFullInstall runs it, but in a clone that has been built already",
		"make test": runsTheTests,
	},
	"CONTRIBUTING.md": {"make build && go test ./e2e -run TestKillNineDuringWrites": runsTheTests},
	"docs/care.md": {
		"go test ./internal/gc -run 'Check|Backup|Usage'": runsTheTests,
		"go test ./internal/server -run Rotation":         runsTheTests,
		"go test ./e2e -run TestCare":                     runsTheTests,
	},
	"docs/disk-format.md": {
		"go test ./internal/disk/...":                        runsTheTests,
		"go test ./internal/disk -run TestModel -seeds 1000": runsTheTests,
		"go test ./internal/disk -run '^$' -bench .":         runsTheTests,
	},
	"docs/firecracker.md": {
		"make test-kvm": runsTheTests,
		"make test-kvm VMM=firecracker RUN=TestBuild": runsTheTests,
	},
	"docs/fleet.md": {
		"make build && HOB_TEST_OUTAGE_LIMIT=20s go test -tags full ./e2e -v -timeout 30m -run TestFullFleetOutlivesFaults": runsTheTests,
	},
	"docs/install.md": {"go test -tags full -timeout 30m ./e2e -run TestFullInstall": runsTheTests},
	"docs/s3.md": {
		"scripts/setup-tools conda":                      "`make test` runs it before any test",
		"go test ./internal/store/...":                   runsTheTests,
		"go test ./e2e -run S3":                          runsTheTests,
		"go test ./e2e -tags full -run FullS3":           runsTheTests,
		"go test ./internal/store/s3 -run '^$' -bench .": runsTheTests,
	},
	"docs/simulation.md": {
		"go test ./internal/simulation":                                     runsTheTests,
		"go test ./internal/simulation -run Seeds -seeds 10000 -timeout 1h": runsTheTests,
		"go test ./internal/simulation -tags full -run Full":                runsTheTests,
	},
}

// followedSections are those that a test gives by name to devFollow or devCommands, as page and heading.
var followedSections = sync.OnceValues(func() (sections [][]string, err error) {
	call := regexp.MustCompile(`dev(?:Follow|Commands)\(\w+, "([^"]+)", "([^"]*)"\)`)
	files, err := filepath.Glob(checkout.Path("e2e/*_test.go"))
	for _, file := range files {
		source, err := os.ReadFile(file)
		if err != nil {
			return nil, err
		}
		for _, match := range call.FindAllStringSubmatch(string(source), -1) {
			sections = append(sections, match[1:])
		}
	}
	return sections, err
})

// leftToItsReader returns a page's commands, less those in notRun and in the sections that other tests run.
func leftToItsReader(t *testing.T, page manual.Page) []manual.Command {
	var followed []manual.Command
	for _, section := range must(followedSections())(t) {
		if section[0] == page.Path {
			followed = append(followed, commandsUnder(t, page, section[1])...)
		}
	}
	return slices.DeleteFunc(page.Commands(t), func(c manual.Command) bool { return notRun[page.Path][c.Text] != "" || slices.Contains(followed, c) })
}

// commandsUnder returns those of the first section whose heading starts so, but for any whose output is to be compared.
// With no heading, it returns those before the first.
func commandsUnder(t *testing.T, page manual.Page, heading string) []manual.Command {
	all := page.Commands(t)
	if first := slices.IndexFunc(all, func(c manual.Command) bool { return strings.HasPrefix(c.Section, heading) }); first >= 0 && heading != "" {
		heading = all[first].Section
	}
	return slices.DeleteFunc(all, func(c manual.Command) bool { return c.Section != heading || c.Output != "" })
}

func changesItsMachine(t *testing.T, command manual.Command) bool {
	return slices.ContainsFunc(must(command.Calls())(t), func(words []string) bool {
		return slices.Contains([]string{"sudo", "make", "apt", "apt-get", "systemctl"}, words[0]) || slices.Equal(words[:min(len(words), 2)], []string{"go", "test"})
	})
}

func TestEveryCommandInTheManualIsRun(t *testing.T) {
	stale := map[string]bool{}
	for path, commands := range notRun {
		for text := range commands {
			stale["notRun has "+path+": "+text] = true
		}
	}
	for path := range fixtures {
		stale["there is a fixture for "+path] = true
	}
	for _, page := range manual.Pages(t) {
		for _, command := range page.Commands(t) {
			delete(stale, "notRun has "+page.Path+": "+command.Text)
		}
		for _, command := range leftToItsReader(t, page) {
			if delete(stale, "there is a fixture for "+page.Path); fixtures[page.Path] == nil {
				t.Errorf("%s: no test runs %q; give its page a fixture in manual_pages_test.go", command.Place, command.Text)
			} else if changesItsMachine(t, command) {
				t.Errorf("%s: %q would act on the test's own machine; run its section in a private root, or list it in notRun", command.Place, command.Text)
			}
		}
	}
	for what := range stale {
		t.Errorf("%s, but the manual has no such command", what)
	}
}

var (
	goTest     = regexp.MustCompile(`\bgo test .*?(\./\S+).*`)
	goTestFlag = regexp.MustCompile(` -([a-z-]+)(?: '?([^-\s'][^\s']*))?`)
	makeTarget = regexp.MustCompile(`^make ([a-z-]+)`)
)

func TestTheManualNamesOnlyTestsThatExist(t *testing.T) {
	makefile := string(must(os.ReadFile(checkout.Path("Makefile")))(t))
	for _, page := range manual.Pages(t) {
		named := page.Spans
		for _, command := range page.Commands(t) {
			named = append(named, manual.Span{Place: command.Place, Text: command.Text})
		}
		for _, span := range named {
			if target := makeTarget.FindStringSubmatch(span.Text); target != nil && !strings.Contains(makefile, "\n"+target[1]+":") {
				t.Errorf("%s: the Makefile has no target %s", span.Place, target[1])
			}
			if call := goTest.FindStringSubmatch(span.Text); call != nil {
				if err := checkGoTest(t, call[0], call[1]); err != nil {
					t.Errorf("%s: %v", span.Place, err)
				}
			}
		}
	}
}

// checkGoTest finds the tests and flags of a command in their sources, since to compile them would take minutes.
func checkGoTest(t *testing.T, command, folder string) error {
	top, sources, tests := os.DirFS(checkout.Path(strings.TrimSuffix(folder, "..."))), "", []string{}
	err := fs.WalkDir(top, ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && path != "." && !strings.HasSuffix(folder, "...") {
			return fs.SkipDir
		} else if err != nil || !strings.HasSuffix(path, "_test.go") {
			return err
		}
		source := string(must(fs.ReadFile(top, path))(t))
		if strings.HasPrefix(source, "//go:build full") && !strings.Contains(command, "-tags full") {
			return nil
		}
		sources += source
		for _, declared := range must(parser.ParseFile(token.NewFileSet(), path, source, parser.SkipObjectResolution))(t).Decls {
			if function, ok := declared.(*ast.FuncDecl); ok && function.Recv == nil {
				tests = append(tests, function.Name.Name)
			}
		}
		return nil
	})
	has := func(kind, pattern string) bool {
		return slices.ContainsFunc(tests, func(name string) bool {
			return strings.HasPrefix(name, kind) && regexp.MustCompile(pattern).MatchString(name)
		})
	}
	if err != nil || !has("Test", "") {
		return fmt.Errorf("there are no tests in %s", folder)
	}
	for _, flag := range goTestFlag.FindAllStringSubmatch(command, -1) {
		switch name, value := flag[1], flag[2]; name {
		case "run", "bench":
			for choice := range strings.SplitSeq(strings.Split(value, "/")[0], "|") {
				if choice != "^$" && !has(map[string]string{"run": "Test", "bench": "Benchmark"}[name], choice) {
					return fmt.Errorf("-%s %s matches nothing in %s", name, choice, folder)
				}
			}
		case "tags", "v", "timeout", "count":
		default:
			if !regexp.MustCompile(`flag\.\w+\("` + name + `"`).MatchString(sources) {
				return fmt.Errorf("the tests in %s have no flag -%s", folder, name)
			}
		}
	}
	return nil
}
