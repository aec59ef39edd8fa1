package catalog

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/base32"
	"strings"
)

const (
	// DefaultOrgID is the id of the default organization, which no host name has.
	DefaultOrgID = "0"
	// OrgIDLength is the length of every other id.
	OrgIDLength = orgIDRandom + 2

	orgIDRandom = 6
)

func newOrgID() string { return withOrgIDCheck(strings.ToLower(rand.Text()[:orgIDRandom])) }

func withOrgIDCheck(random string) string {
	sum := sha256.Sum256([]byte("organization " + random))
	return random + strings.ToLower(base32.StdEncoding.EncodeToString(sum[:])[:OrgIDLength-orgIDRandom])
}

// IsOrgID reports whether text could be an organization's id. Its last two characters check the rest, so that an
// ordinary word is known to be none without asking the store.
func IsOrgID(text string) bool {
	return len(text) == OrgIDLength && text == withOrgIDCheck(text[:orgIDRandom])
}

// CutOrgID splits NAME-ID.
func CutOrgID(label string) (name, id string, ok bool) {
	i := len(label) - OrgIDLength - 1
	if i < 1 || label[i] != '-' || !IsOrgID(label[i+1:]) {
		return label, "", false
	}
	return label[:i], label[i+1:], true
}
