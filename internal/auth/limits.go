package auth

import (
	"cmp"

	"github.com/hob/hob/internal/catalog"
	"github.com/hob/hob/internal/policy"
)

// refusal is ErrForbidden in its own words.
type refusal string

func (r refusal) Error() string { return string(r) }
func (refusal) Unwrap() error   { return ErrForbidden }

func errorOf(verdict policy.Verdict) error {
	if verdict.Allow {
		return nil
	}
	return refusal(verdict.Why)
}

// May says why p does not meet a need.
func (p Principal) May(need policy.Need) error {
	switch err := errorOf(p.Permit(need)); {
	case err != nil:
		return err
	case p.Org == "":
		return refusal("the request is from nobody")
	case need == policy.ToManageTokens && !p.Admin && !p.ManagesOwn:
		return refusal("a token with an expiry cannot manage tokens, nor can a sign-in; use one with no limit and no expiry")
	case need == policy.ToAdminister && !p.Admin:
		return refusal("this needs an admin's token with no prefix and no expiry")
	case need == policy.ToMonitor && (p.Org != catalog.DefaultOrg || p.IsPlainMember() || p.Job != Job{}):
		return refusal("these figures are the whole server's, so they need a token of the default organization that is no plain member's or CI job's; " +
			"its admin can make one with `hob token create monitor --read-only`")
	case need == policy.ToOperate && !p.IsOperator():
		return refusal("this concerns the whole store, so it needs an admin token of the default organization, with no prefix and no expiry")
	}
	return nil
}

// MayName says why no sprite of that name can be within p's reach. It is not enough: see Reaches.
func (p Principal) MayName(name string) error { return errorOf(p.Names(name)) }

// Reaches reports whether a sprite is of p's organization, and within its limits.
func (p Principal) Reaches(s policy.Subject) bool {
	return p.Org != "" && p.Org == s.Org && p.Limits.Reaches(s)
}

// Allows reports whether all that has a name in p's organization is p's. It never is if p has only certain sprites.
func (p Principal) Allows(name string) bool {
	return p != Principal{} && policy.Covers(p.Scope(), name)
}

// Maker is who the sprites that p makes count for. It is empty if nothing bounds those.
func (p Principal) Maker() string {
	if p.MaxSprites == 0 {
		return ""
	}
	return cmp.Or(p.CountedAs, p.TokenID)
}

// Caps are what a sprite that p makes in an organization must fit under.
func (p Principal) Caps(org string) (caps []catalog.Cap) {
	if p.MaxSprites > 0 {
		caps = append(caps, catalog.Cap{Org: org, Maker: p.Maker(), Max: p.MaxSprites})
	}
	if p.MaxWithPrefix > 0 {
		caps = append(caps, catalog.Cap{Org: org, Prefix: p.Prefix, Max: p.MaxWithPrefix})
	}
	return caps
}

func (c *orgCache) isCapped(ref catalog.TokenRef) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.entries[ref].MaxSprites > 0
}
