package seal

import (
	"crypto/hkdf"
	"crypto/sha256"
)

// Derive returns a 32-byte secret for one purpose. Everyone who can open the store gets the same one, whatever the master key
// is rotated to, and it tells nothing of the data keys.
func (k *Keyring) Derive(purpose string) []byte {
	keys := k.keys()
	return must(hkdf.Key(sha256.New, keys[len(keys)-1].secret[:], nil, "hob derived "+purpose, keySize))
}
