package auth

import (
	"strings"
	"testing"

	"github.com/hob/hob/internal/catalog"
	"github.com/hob/hob/internal/policy"
)

func TestWhatDerivesFromATokenHasItsLimits(t *testing.T) {
	for _, limits := range []policy.Limits{
		{Sprite: "mcp-a", SpriteID: "1"}, {Label: "red"}, {MaxSprites: 2}, {ReadOnly: true}, {Prefix: "mcp-", Label: "red", MaxSprites: 2, ReadOnly: true},
	} {
		withHosts(t, func(t *testing.T, a, b host) {
			token, _ := a.mint(Request{Name: "limited", Limits: limits})
			who := b.accepts(token)
			if who.Limits != limits || who.Admin || who.May(policy.ToManageTokens) == nil {
				t.Errorf("with %s, it is %+v", limits, who)
			}
			if honoured, err := a.Honour(t.Context(), b.LastingGrant(who)); honoured != who {
				t.Errorf("with %s, its grant is %+v (%v)", limits, honoured, err)
			}
			_, signedIn, signIn, err := a.AdmitToMCP(t.Context(), b.signIn(who).Access)
			wantErr(t, err, nil)
			if limits.Prefix = someConsent.Prefix; signedIn.Limits != limits || signedIn.Maker() != who.Maker() || signIn.ReadOnly != limits.ReadOnly {
				t.Errorf("with %s, its sign-in is %+v", limits, signedIn)
			}
			if who.Prefix == "" && who.PicksSprites() && signedIn.NamesWithin != policy.NoName {
				t.Errorf("with %s, it vouches for names within %q", limits, signedIn.NamesWithin)
			}
		})
	}
}

func TestLimitsThatMakeNoSenseAreRefused(t *testing.T) {
	withHosts(t, func(t *testing.T, a, _ host) {
		for _, limits := range []policy.Limits{
			{Sprite: "web"},
			{SpriteID: "1"},
			{Prefix: "ci-", Sprite: "web", SpriteID: "1"},
			{Label: "a\nb"},
			{Label: strings.Repeat("a", maxLabelLength+1)},
			{MaxSprites: -1},
			{MaxSprites: MaxSpriteCap + 1},
		} {
			_, _, err := a.Mint(t.Context(), operator, Request{Name: "a", Limits: limits})
			wantErr(t, err, ErrInvalid)
		}
	})
}

func TestNobodyMayDoAnything(t *testing.T) {
	for need := range policy.ToOperate + 1 {
		wantErr(t, Principal{}.May(need), ErrForbidden)
	}
	if (Principal{}).Reaches(policy.Subject{}) || operator.Reaches(policy.Subject{Org: "other"}) || !operator.Reaches(policy.Subject{Org: catalog.DefaultOrg}) {
		t.Error("reach does not go by organization")
	}
}
