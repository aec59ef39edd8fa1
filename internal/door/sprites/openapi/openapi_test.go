package openapi_test

import (
	"bytes"
	"flag"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"

	"github.com/hob/hob/internal/checkout"
	"github.com/hob/hob/internal/door/sprites"
	"github.com/hob/hob/internal/door/sprites/openapi"
)

var update = flag.Bool("update", false, "write docs/openapi.json")

func load(t *testing.T) *openapi3.T {
	t.Helper()
	doc, err := openapi3.NewLoader().LoadFromData(openapi.Document())
	if err != nil {
		t.Fatal(err)
	}
	return doc
}

func TestItIsValidOpenAPI(t *testing.T) {
	doc := load(t)
	if err := doc.Validate(t.Context()); err != nil || !doc.IsOpenAPI31OrLater() {
		t.Fatalf("version %s: %v", doc.OpenAPI, err)
	}
	for path, item := range doc.Paths.Map() {
		for method, op := range item.Operations() {
			if op.Summary == "" || op.Responses.Len() < 2 && op.OperationID != "provisionConnector" {
				t.Errorf("%s %s lacks a summary or a reply", method, path)
			}
			for _, p := range op.Parameters {
				if p.Value.Description == "" {
					t.Errorf("%s %s does not describe %s; one in a path needs an entry in wildcards", method, path, p.Value.Name)
				}
			}
		}
	}
	for _, tag := range doc.Tags {
		if _, err := os.Stat(checkout.Path(regexp.MustCompile(`docs/\S+\.md`).FindString(tag.Description))); err != nil {
			t.Errorf("%s: %v", tag.Name, err)
		}
	}
}

func TestItHasEveryRouteAndNoOther(t *testing.T) {
	served, described := []string{"GET /healthz"}, []string{}
	for _, pattern := range sprites.Routes() {
		served = append(served, strings.Replace(pattern, "...}", "}", 1))
	}
	for path, item := range load(t).Paths.Map() {
		for method, op := range item.Operations() {
			if provider := op.Parameters.GetByInAndName("path", "provider"); provider != nil { // each has routes of its own
				for _, id := range provider.Schema.Value.Enum {
					described = append(described, method+" "+strings.Replace(path, "{provider}", id.(string), 1))
				}
			} else {
				described = append(described, method+" "+path)
			}
		}
	}
	for _, route := range served {
		if !slices.Contains(described, route) {
			t.Errorf("%s needs a row in routes.go", route)
		}
	}
	for _, route := range described {
		if !slices.Contains(served, route) {
			t.Errorf("%s has a row, and is no route", route)
		}
	}
}

func TestItNamesTheParametersThatTheDoorReads(t *testing.T) {
	described := map[string]bool{}
	for _, item := range load(t).Paths.Map() {
		for _, op := range item.Operations() {
			for _, p := range op.Parameters {
				if p.Value.In == "query" {
					described[p.Value.Name] = true
				}
			}
		}
	}
	reading := regexp.MustCompile(`(?:\b(?:q|query|Query\(\))\.(?:Values\[|(?:Get|flag|number|moment|duration\w*)\()|parameter\((?:q|r\.query), )"(\w+)"`)
	files, _ := filepath.Glob("../*.go")
	read := map[string]bool{}
	for _, file := range files {
		if strings.HasSuffix(file, "_test.go") || filepath.Base(file) == "discovery.go" { // whose routes only a guest has
			continue
		}
		source, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		for _, found := range reading.FindAllStringSubmatch(string(source), -1) {
			if read[found[1]] = true; !described[found[1]] {
				t.Errorf("%s reads %s, which no row has", file, found[1])
			}
		}
	}
	for name := range described {
		if !read[name] {
			t.Errorf("a row has %s, which nothing reads", name)
		}
	}
}

func TestTheManualHasTheSameDocument(t *testing.T) {
	path := checkout.Path("docs/openapi.json")
	if *update {
		if err := os.WriteFile(path, openapi.Document(), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if kept, err := os.ReadFile(path); !bytes.Equal(kept, openapi.Document()) {
		t.Errorf("docs/openapi.json is out of date (%v); run: go test ./internal/door/sprites/openapi -update", err)
	}
}
