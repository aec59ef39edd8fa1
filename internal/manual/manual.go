// Package manual reads the pages of the manual, for the tests that hold it to the product.
package manual

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/extension"
	tables "github.com/yuin/goldmark/extension/ast"
	"github.com/yuin/goldmark/text"

	"github.com/hob/hob/internal/checkout"
)

// Page is one Markdown file.
type Page struct {
	Path    string // from the top of the checkout
	Blocks  []Block
	Spans   []Span
	Links   []Link
	Anchors []string // of its headings, as GitHub makes them
}

// Place is where something stands in the manual.
type Place struct {
	Path    string
	Line    int
	Section string // the last heading of the second level, if there was one
}

func (p Place) String() string { return fmt.Sprintf("%s:%d", p.Path, p.Line) }

// Block is a block of code. Its place is that of its first line.
type Block struct {
	Place
	Language, Text string
}

// Span is inline code. The spans of a table's row have the same line.
type Span struct {
	Place
	Text   string
	Header string // if it is in the body of a table's first column, that column's header
}

// Link is a link, or a picture.
type Link struct {
	Place
	Target string
}

// Pages reads the whole manual, the README first.
func Pages(t testing.TB) (pages []Page) {
	t.Helper()
	top := os.DirFS(checkout.Path("."))
	docs, _ := fs.Glob(top, "docs/*.md") // the pattern is sound
	for _, path := range append([]string{"README.md", "CONTRIBUTING.md"}, docs...) {
		source, err := fs.ReadFile(top, path)
		if err != nil {
			t.Fatal(err)
		}
		pages = append(pages, Parse(path, source))
	}
	return pages
}

var notInAnchor = regexp.MustCompile(`[^\pL\pN_ -]`)

// Parse reads one page.
func Parse(path string, source []byte) Page {
	page, section := Page{Path: path}, ""
	place := func(node ast.Node) Place {
		for node.Type() == ast.TypeInline && node.Pos() < 0 {
			node = node.Parent()
		}
		offset := max(node.Pos(), 0)
		if node.Type() == ast.TypeBlock && node.Lines().Len() > 0 {
			offset = node.Lines().At(0).Start
		}
		return Place{path, 1 + bytes.Count(source[:min(offset, len(source))], []byte("\n")), section}
	}
	document := goldmark.New(goldmark.WithExtensions(extension.Table)).Parser().Parse(text.NewReader(source))
	_ = ast.Walk(document, func(node ast.Node, entering bool) (ast.WalkStatus, error) {
		if !entering {
			return ast.WalkContinue, nil
		}
		switch n := node.(type) {
		case *ast.Heading:
			if n.Level == 2 {
				section = plain(n, source)
			}
			name := strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(plain(n, source)), ""), " ", "-")
			anchor := name
			for i := 1; slices.Contains(page.Anchors, anchor); i++ {
				anchor = fmt.Sprint(name, "-", i)
			}
			page.Anchors = append(page.Anchors, anchor)
		case *ast.FencedCodeBlock:
			page.Blocks = append(page.Blocks, Block{place(n), string(n.Language(source)), string(n.Lines().Value(source))})
		case *ast.CodeBlock:
			page.Blocks = append(page.Blocks, Block{place(n), "", string(n.Lines().Value(source))})
		case *ast.CodeSpan:
			page.Spans = append(page.Spans, Span{place(n), plain(n, source), header(n, source)})
		case *ast.Link:
			page.Links = append(page.Links, Link{place(n), string(n.Destination)})
		case *ast.Image:
			page.Links = append(page.Links, Link{place(n), string(n.Destination)})
		}
		return ast.WalkContinue, nil
	})
	return page
}

// plain is a node's text without its markup, on one line.
func plain(node ast.Node, source []byte) (all string) {
	if leaf, ok := node.(*ast.Text); ok {
		return strings.ReplaceAll(string(leaf.Value(source)), "\n", " ")
	}
	for child := node.FirstChild(); child != nil; child = child.NextSibling() {
		all += plain(child, source)
	}
	return all
}

func header(node ast.Node, source []byte) string {
	for node.Type() == ast.TypeInline {
		node = node.Parent()
	}
	if row := node.Parent(); row.Kind() == tables.KindTableRow && node.PreviousSibling() == nil {
		return plain(row.Parent().FirstChild().FirstChild(), source)
	}
	return ""
}
