// Package inguest is what the host knows of the image code-interpreter, whose own side is in internal/image/layers.
package inguest

import (
	"encoding/base64"
	"strings"
)

const (
	// Image is the recipe's name.
	Image = "code-interpreter"
	// Template is that image with its kernels running, by the name that E2B's SDKs ask for.
	Template = "code-interpreter-v1"
	// Port is the server's, on the guest's loopback.
	Port = 49999
	// VariablesHeader gives the server the variables of the sprite that it has woken in.
	VariablesHeader = "Hob-Variables"
	// NotInstalled is the exit code of a Command in a sprite of another image.
	NotInstalled = 127
)

// Command returns one that waits for the server, asks it, and prints its answer.
func Command(args ...string) []string {
	return append([]string{"sh", "-c", `[ -f "$0" ] || exit 127; exec bash "$0" "$@"`, "/opt/code-interpreter/ask"}, args...)
}

// EncodeVariables takes NAME=value, of which later ones win.
func EncodeVariables(variables []string) string {
	return base64.StdEncoding.EncodeToString([]byte(strings.Join(variables, "\x00")))
}
