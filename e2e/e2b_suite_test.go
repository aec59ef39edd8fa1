package e2e

import (
	"net/url"
	"testing"

	"github.com/hob/hob/internal/auth"
	"github.com/hob/hob/internal/rig"
)

// e2bVariables has every URL that E2B's SDKs know, so that none can fall back on E2B's cloud.
func (h *host) e2bVariables(t *testing.T) []string {
	t.Helper()
	return []string{
		"E2B_API_URL=" + h.URL, "E2B_SANDBOX_URL=" + h.URL, "E2B_VOLUME_API_URL=" + h.URL,
		"E2B_DOMAIN=localhost:" + must(url.Parse(h.URL))(t).Port(), "E2B_API_KEY=" + auth.E2BKey(rig.Token),
	}
}

// runE2BNode runs a file of e2e/sdk/js/e2b.
func (h *host) runE2BNode(t *testing.T, file string, env ...string) {
	t.Helper()
	h.runNode(t, "js/e2b", file, append(h.e2bVariables(t), env...))
}

// runE2BPytest runs a file of e2e/sdk/python_e2b.
func (h *host) runE2BPytest(t *testing.T, file string, env ...string) {
	t.Helper()
	h.runPytest(t, "python_e2b", file, append(h.e2bVariables(t), env...))
}
