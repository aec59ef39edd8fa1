package manual

import (
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/hob/hob/internal/checkout"
)

// testRigs are the packages that the table leaves to the text below it, besides those whose names end in "test".
var testRigs = []string{"checkout", "manual", "rig", "rig/headlog", "simulation", "tether"}

func TestImportsPointDownTheArchitecture(t *testing.T) {
	rows := map[string]int{}
	for _, span := range byPath(Pages(t))["docs/architecture.md"].Spans {
		if span.Header == "Folder" {
			rows[strings.TrimPrefix(span.Text, "/")] = span.Line
		}
	}
	rowOf := func(folder string) int {
		for folder != "." && rows[folder] == 0 {
			folder = path.Dir(folder)
		}
		return rows[folder]
	}
	top := os.DirFS(checkout.Path("internal"))
	err := fs.WalkDir(top, ".", func(file string, _ fs.DirEntry, err error) error {
		folder := path.Dir(file)
		if err != nil || path.Ext(file) != ".go" || strings.HasSuffix(file, "_test.go") || strings.HasSuffix(folder, "test") || slices.Contains(testRigs, folder) {
			return err
		}
		if rowOf(folder) == 0 {
			t.Errorf("docs/architecture.md has no row for %s", folder)
			return fs.SkipDir
		}
		source, err := parser.ParseFile(token.NewFileSet(), checkout.Path("internal/"+file), nil, parser.ImportsOnly)
		if err != nil {
			return err
		}
		for _, spec := range source.Imports {
			if imported, ours := strings.CutPrefix(strings.Trim(spec.Path.Value, `"`), "github.com/hob/hob/internal/"); ours && rowOf(imported) < rowOf(folder) {
				t.Errorf("%s imports %s, which is not below it in docs/architecture.md", file, imported)
			}
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
}
