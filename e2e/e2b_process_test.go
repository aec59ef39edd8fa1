package e2e

import "testing"

func TestE2BCommandsFromJS(t *testing.T) {
	t.Parallel()
	shared(t).runE2BNode(t, "commands.test.ts")
}
