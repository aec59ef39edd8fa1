package auth

import (
	"testing"

	"github.com/hob/hob/internal/catalog"
)

func TestAnotherNodesOperatorCountsForAsLongAsThatNodeHasTheToken(t *testing.T) {
	withHosts(t, func(t *testing.T, a, b host) {
		wantErr(t, a.SetAdmin("of-a"), nil)
		wantErr(t, b.SetAdmin("of-b"), nil)
		b.refuses("of-a", "unknown")
		fleet := map[string][]byte{"node-a": a.AdminHash()}
		b.AcceptAdmins(func() map[string][]byte { return fleet })

		operator := b.accepts("of-a")
		if !operator.IsOperator() || !b.IsToken("of-a") {
			t.Errorf("it is %+v", operator)
		}
		grants := []Grant{b.Grant(operator), b.LastingGrant(operator), a.Grant(a.accepts("of-a"))}
		for _, grant := range grants {
			for _, h := range []host{a, b} {
				_, err := h.Honour(t.Context(), grant)
				wantErr(t, err, nil)
			}
		}

		wantErr(t, a.SetAdmin("replaced"), nil)
		fleet["node-a"] = a.AdminHash()
		b.refuses("of-a", "unknown")
		for _, grant := range append(grants, Grant{Org: catalog.DefaultOrg, TokenID: AdminTokenID}) {
			_, err := b.Honour(t.Context(), grant)
			wantErr(t, err, ErrUnauthenticated)
		}
	})
}

func TestANoticeEndsARevokedTokenAndNoOther(t *testing.T) {
	withHosts(t, func(t *testing.T, a, b host) {
		for _, missed := range []bool{false, true} {
			token, id := a.mint(Request{Name: "ci"})
			key := "tokens/" + catalog.DefaultOrg + "/" + id
			b.accepts(token)
			b.catalog.Notice(t.Context(), key)
			b.accepts(token)

			changed := b.Changed()
			wantErr(t, a.Revoke(t.Context(), AdminOf(catalog.DefaultOrg), id), nil)
			if missed {
				key = ""
			}
			b.catalog.Notice(t.Context(), key)
			if b.refuses(token, "unknown"); changed.Err() == nil {
				t.Error("open streams were not told")
			}
		}
	})
}
