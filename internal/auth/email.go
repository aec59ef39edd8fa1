package auth

import "strings"

// NormalEmail is the form in which members' addresses are stored and compared. Only ASCII is folded, so that no other
// letter, such as the Kelvin sign, can turn one address into another.
func NormalEmail(email string) string {
	return strings.Map(func(r rune) rune {
		if 'A' <= r && r <= 'Z' {
			return r + 'a' - 'A'
		}
		return r
	}, strings.TrimSpace(email))
}
