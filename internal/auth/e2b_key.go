package auth

import (
	"encoding/hex"
	"strings"

	"github.com/hob/hob/client"
)

// E2BKey spells a token in the one form that all of E2B's clients accept.
func E2BKey(token string) string { return client.E2BKey(token) }

// FromE2BKey returns the token that a key spells. Any other text is taken to be a token already.
func FromE2BKey(key string) string {
	if digits, ok := strings.CutPrefix(key, E2BKey("")); ok {
		if token, err := hex.DecodeString(digits); err == nil {
			return string(token)
		}
	}
	return key
}
