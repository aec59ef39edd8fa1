package auth

import (
	"strings"
	"testing"
)

func TestEverySpellingOfATokenIsKnownAsOne(t *testing.T) {
	var tokens Tokens
	if err := tokens.SetAdmin("chosen-by-the-operator"); err != nil {
		t.Fatal(err)
	}
	for _, token := range []string{"chosen-by-the-operator", NewAdminToken()} {
		key := E2BKey(token)
		for _, spelling := range []string{token, key, "e2b_" + strings.ToUpper(key[4:])} {
			if !tokens.IsToken(spelling) || FromE2BKey(spelling) != token {
				t.Errorf("%q is not taken for %q", spelling, token)
			}
		}
	}
	if foreign := "e2b_" + strings.Repeat("ab", 20); tokens.IsToken(foreign) {
		t.Error("a key of another service is taken for a token")
	}
}
