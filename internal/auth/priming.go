package auth

import (
	"crypto/rand"
	"strings"
)

// NewPrimingName names a sprite that is going to be saved as an image. policy.IsPriming is true of it.
func NewPrimingName() string { return "priming-" + strings.ToLower(rand.Text()[:26]) }
