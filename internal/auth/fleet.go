package auth

import (
	"context"
	"crypto/subtle"
	"errors"

	"github.com/hob/hob/internal/catalog"
)

// AdminHash is what the other nodes of a fleet need in order to accept this one's operator token. It must travel sealed.
func (t *Tokens) AdminHash() []byte {
	if admin := t.admin.Load(); admin != nil {
		return admin[:]
	}
	return nil
}

// AcceptAdmins makes the operator tokens of other nodes as good as this one's, for as long as hashes returns them by node.
func (t *Tokens) AcceptAdmins(hashes func() map[string][]byte) { t.otherAdmins.Store(&hashes) }

func (t *Tokens) otherAdminHashes() map[string][]byte {
	if hashes := t.otherAdmins.Load(); hashes != nil {
		return (*hashes)()
	}
	return nil
}

// findAdmin returns the operator whose token has a hash, or a hash that starts with a grant's mark.
func (t *Tokens) findAdmin(hash []byte) (who Principal, found bool) {
	matches := func(known []byte) bool {
		return len(hash) >= adminMarkSize && len(known) >= len(hash) && subtle.ConstantTimeCompare(known[:len(hash)], hash) == 1
	}
	who = AdminOf(catalog.DefaultOrg)
	if matches(t.AdminHash()) {
		return who, true
	}
	for node, known := range t.otherAdminHashes() {
		if matches(known) {
			who.Node = node
			return who, true
		}
	}
	return Principal{}, false
}

// heed acts on another node's change of a token, or with the zero ref of any.
func (c *cache) heed(ctx context.Context, ref catalog.TokenRef) {
	var err error
	if ref == (catalog.TokenRef{}) {
		err = c.load(ctx)
	} else if _, err = c.catalog.Token(ctx, ref); errors.Is(err, catalog.ErrNotFound) {
		c.of(ref.Org).deny(ref, true) // a refresh under way may yet put it in the cache
		c.of(ref.Org).drop(ref)
		return
	}
	if err != nil {
		for org, known := range c.all() {
			if ref.Org == "" || ref.Org == org {
				known.doubt()
			}
		}
	}
}

// Changed returns a context that ends when a token, or what it rests on, may have ended.
func (t *Tokens) Changed() context.Context { return t.catalog.Rights() }
