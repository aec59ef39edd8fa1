package catalog

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/base32"
	"strings"
)

const (
	sandboxIDStem  = 1 + 16 // a letter, and 80 random bits
	sandboxIDCheck = 5
)

// NewSandboxID returns an id that ends in a checksum, which tells it from any word that a person puts in a sprite's name.
func NewSandboxID() string {
	return withSandboxCheck("i" + strings.ToLower(rand.Text()[:sandboxIDStem-1]))
}

// IsSandboxID reports whether NewSandboxID could have returned a text.
func IsSandboxID(id string) bool {
	return len(id) == sandboxIDStem+sandboxIDCheck && id[0] == 'i' && strings.Trim(id, "abcdefghijklmnopqrstuvwxyz234567") == "" &&
		id == withSandboxCheck(id[:sandboxIDStem])
}

func withSandboxCheck(stem string) string {
	sum := sha256.Sum256([]byte(stem))
	return stem + strings.ToLower(base32.StdEncoding.EncodeToString(sum[:])[:sandboxIDCheck])
}
