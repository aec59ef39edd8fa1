//go:build full

package e2e

import (
	"os"
	"path"
	"slices"
	"testing"

	"github.com/vishvananda/netlink"

	"github.com/hob/hob/internal/manual"
)

// withRegistries are the pages that install packages, and so cannot have a network of their own.
var withRegistries = []string{"README.md", "docs/base.md"}

func readPages(t *testing.T, needingRegistries bool) {
	for _, page := range manual.Pages(t) {
		if fixture := fixtures[page.Path]; fixture != nil && slices.Contains(withRegistries, page.Path) == needingRegistries {
			t.Run(path.Base(page.Path), func(t *testing.T) {
				r := newReader(t, page)
				fixture(r)
				r.finish()
			})
		}
	}
}

// TestFullManual has its own network, in which the pages keep their ports and addresses, and can reach nothing else.
func TestFullManual(t *testing.T) {
	if os.Getenv(awsVariable) == "" {
		t.Setenv(awsVariable, installAWS(t))
	}
	if inOwnNetwork(t) {
		check(t, netlink.LinkSetUp(must(netlink.LinkByName("lo"))(t)))
		readPages(t, false)
	}
}

func TestFullManualWithRegistries(t *testing.T) { readPages(t, true) }
