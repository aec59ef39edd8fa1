package auth

import (
	"crypto/rand"
	"regexp"
	"strings"
)

var primingPattern = regexp.MustCompile(`^priming-[a-z2-7]{26}$`)

// NewPrimingName names a sprite that is going to be saved as an image. No prefix covers it, or a token could put its
// own code in what others start from.
func NewPrimingName() string { return "priming-" + strings.ToLower(rand.Text()[:26]) }

// IsPriming reports whether a name is of the form that NewPrimingName gives.
func IsPriming(spriteName string) bool { return primingPattern.MatchString(spriteName) }

// Covers reports whether a sprite is within a prefix. Each is within the empty one.
func Covers(prefix, spriteName string) bool {
	return prefix == "" || strings.HasPrefix(spriteName, prefix) && !IsPriming(spriteName)
}
