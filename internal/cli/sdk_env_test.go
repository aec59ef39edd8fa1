//go:build unix

package cli

import (
	"os/exec"
	"testing"
)

func TestExportsStayText(t *testing.T) {
	const value = `it's $(echo run) "\ ; ` + "`echo run`"
	script, err := exports(map[string]string{"A": value})
	if err != nil {
		t.Fatal(err)
	}
	if got, err := exec.Command("sh", "-c", script+`printf %s "$A"`).Output(); err != nil || string(got) != value {
		t.Errorf("the shell has %q, %v", got, err)
	}
	if _, err := exports(map[string]string{"A": "\x1b[2J"}); err == nil {
		t.Error("a control character was let through")
	}
}
