package manual

import (
	"net/url"
	"os"
	"path"
	"slices"
	"testing"

	"github.com/hob/hob/internal/checkout"
)

// follow returns the file that a link leads to, from the top of the checkout. It is empty for another site's.
func follow(t *testing.T, link Link) (file, anchor string) {
	target, err := url.Parse(link.Target)
	switch {
	case err != nil:
		t.Fatalf("%s: %v", link.Place, err)
	case target.IsAbs():
		return "", ""
	case target.Path == "":
		return link.Path, target.Fragment
	}
	return path.Join(path.Dir(link.Path), target.Path), target.Fragment
}

func byPath(pages []Page) map[string]Page {
	all := map[string]Page{}
	for _, page := range pages {
		all[page.Path] = page
	}
	return all
}

func TestEveryLinkLeadsSomewhere(t *testing.T) {
	pages := byPath(Pages(t))
	for _, page := range pages {
		for _, link := range page.Links {
			file, anchor := follow(t, link)
			if _, err := os.Stat(checkout.Path(file)); err != nil {
				t.Errorf("%s: there is no file %s", link.Place, file)
			} else if anchor != "" && !slices.Contains(pages[file].Anchors, anchor) {
				t.Errorf("%s: %s has no #%s, but %v", link.Place, file, anchor, pages[file].Anchors)
			}
		}
	}
}

func TestTheREADMELeadsToEveryPage(t *testing.T) {
	unseen := byPath(Pages(t))
	var visit func(string)
	visit = func(file string) {
		page := unseen[file]
		delete(unseen, file)
		for _, link := range page.Links {
			next, _ := follow(t, link)
			visit(next)
		}
	}
	visit("README.md")
	for file := range unseen {
		t.Errorf("no links lead from the README to %s", file)
	}
}
