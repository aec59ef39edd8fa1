package team

import (
	"context"
	"errors"
	"fmt"

	"github.com/hob/hob/internal/auth"
	"github.com/hob/hob/internal/catalog"
)

// CreateOrg makes an organization, and an admin token for it that has no member. With adopt, it takes whatever the store
// has under its name.
func (t *Teams) CreateOrg(ctx context.Context, by auth.Principal, name string, adopt bool) (org catalog.Org, secret string, token auth.Info, err error) {
	if err := needOperator(by); err != nil {
		return org, "", token, err
	}
	if !adopt {
		if err := t.checkNoRemains(ctx, name); err != nil {
			return org, "", token, err
		}
	}
	switch org, err = t.Catalog.CreateOrg(ctx, name); {
	case errors.Is(err, catalog.ErrOrgTaken):
		return org, "", token, fail(ErrConflict, "%v", err)
	case errors.Is(err, catalog.ErrInvalid):
		return org, "", token, fail(ErrInvalid, "%v", err)
	case err != nil:
		return org, "", token, fmt.Errorf("create the organization: %w", err)
	}
	if secret, token, err = t.Tokens.Mint(ctx, auth.AdminOf(name), auth.Request{Name: "first admin token"}); err != nil {
		err = fmt.Errorf("the organization was made, but not its token, which `hob org token %s` mints: %w", name, err)
	}
	return org, secret, token, err
}

// Orgs returns every organization to the operator, and to anyone else their own.
func (t *Teams) Orgs(ctx context.Context, by auth.Principal) ([]catalog.Org, error) {
	if by.IsOperator() {
		return t.Catalog.Orgs(ctx)
	}
	org, err := t.Org(ctx, by, by.Org)
	return []catalog.Org{org}, err
}

// Org returns one of those. Whoever may not see an organization is not told whether it exists.
func (t *Teams) Org(ctx context.Context, by auth.Principal, name string) (catalog.Org, error) {
	if err := needOperator(by); err != nil && name != by.Org {
		return catalog.Org{}, err
	}
	org, err := t.Catalog.Org(ctx, name)
	if errors.Is(err, catalog.ErrNotFound) {
		err = fail(ErrNotFound, "there is no organization named %.80q; `hob org list` shows them", name)
	}
	return org, err
}

// ActIn returns whom the operator is when they act in an organization.
func (t *Teams) ActIn(ctx context.Context, by auth.Principal, name string) (auth.Principal, error) {
	if err := needOperator(by); err != nil || name == by.Org {
		return by, err
	}
	_, err := t.Org(ctx, by, name)
	return auth.AdminOf(name), err
}
