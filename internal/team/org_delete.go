package team

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/hob/hob/internal/auth"
	"github.com/hob/hob/internal/catalog"
)

// DeleteOrg removes an organization that has nothing left to lose, with its tokens, members, keys and settings.
func (t *Teams) DeleteOrg(ctx context.Context, by auth.Principal, name string) error {
	if err := needOperator(by); err != nil {
		return err
	} else if name == catalog.DefaultOrg {
		return fail(ErrInvalid, "the default organization is the operator's, and cannot be deleted")
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), sweepLimit)
	defer cancel()
	if _, err := t.Catalog.Orgs(ctx); err != nil { // so as not to judge by an old copy
		return err
	}
	org, err := t.Org(ctx, by, name)
	if err != nil {
		return err
	}
	if !org.Deleting {
		if err := t.checkEmpty(ctx, name); err != nil {
			return err
		} else if err := t.Catalog.MarkOrg(ctx, org, true); err != nil {
			return err
		}
	}
	// The mark stops its tokens, so this second look sees what they made during the first. The name is freed last: dying
	// before that leaves an organization that nobody can use, and that can be deleted again.
	if err := t.checkEmpty(ctx, name); err != nil {
		if org.Deleting && !errors.Is(err, ErrConflict) { // it may be half cleared, and nothing shows that it must open again
			return err
		}
		return errors.Join(err, t.Catalog.MarkOrg(ctx, org, false))
	}
	if _, err = t.Tokens.RevokeAll(ctx, name, ""); err == nil {
		err = t.Catalog.ClearOrg(ctx, name)
	}
	if err == nil {
		err = t.Catalog.DropOrg(ctx, org)
	}
	if err != nil {
		return fmt.Errorf("the organization is closed, but not yet deleted; repeat the request: %w", err)
	}
	if err := t.Batches.Clear(ctx, org.ID); err != nil { // nobody can reach them now
		t.Catalog.Log().WarnContext(ctx, "the next collection will remove the rest of a deleted organization's audit log and usage", "org", name, "error", err)
	}
	return nil
}

func (t *Teams) checkEmpty(ctx context.Context, org string) error {
	held, err := t.holdings(ctx, org)
	if err != nil {
		return fmt.Errorf("see what the organization has: %w", err)
	} else if len(held) > 0 {
		return fail(ErrConflict, "the organization %q still has %s; remove those first, with a token from `hob org token %[1]s`", org, strings.Join(held, ", "))
	}
	return nil
}

// holdings names what an organization has that would be lost with it, or that its successor must not get.
func (t *Teams) holdings(ctx context.Context, org string) (held []string, err error) {
	disks, err := t.Catalog.HoldingsOf(ctx, org)
	if err != nil {
		return nil, err
	}
	connectors, connectorsErr := t.Connectors.List(ctx, org)
	secrets, secretsErr := t.Secrets.List(ctx, auth.AdminOf(org))
	grants, grantsErr := t.Grants.List(ctx, org)
	for _, kind := range []struct {
		has  bool
		what string
	}{
		{disks.Sprites, "sprites (`hob list`)"},
		{disks.DeletedSprites, "destroyed sprites that are kept (`hob list --deleted`)"},
		{disks.Volumes, "volumes (`hob volume list`)"},
		{disks.DeletedVolumes, "removed volumes that are kept (`hob volume list --deleted`)"},
		{disks.Images, "images (`hob image list`)"},
		{len(connectors) > 0, "connectors (`hob connector list`)"},
		{len(secrets) > 0, "secrets of E2B's API"},
		{len(grants.Private)+len(grants.Forwards) > 0, "grants (`hob net grants`)"},
	} {
		if kind.has {
			held = append(held, kind.what)
		}
	}
	return held, errors.Join(connectorsErr, secretsErr, grantsErr)
}

// checkNoRemains is for a new organization's name. A request that was under way as the last of that name was deleted may
// have written after the sweep, or the record of organizations may have been lost.
func (t *Teams) checkNoRemains(ctx context.Context, name string) error {
	orgs, err := t.Catalog.Orgs(ctx)
	if err != nil || catalog.CheckOrgName(name) != nil || slices.ContainsFunc(orgs, func(org catalog.Org) bool { return org.Name == name }) {
		return err // or else the create will say what is wrong
	}
	held, err := t.holdings(ctx, name)
	if err != nil {
		return err
	}
	members, err := t.Members(ctx, name)
	if len(members) > 0 {
		held = append(held, "members")
	}
	if len(held) > 0 {
		return fail(ErrConflict, "an earlier organization named %q left %s, which a new one would inherit; choose another name, or take those with --adopt",
			name, strings.Join(held, ", "))
	}
	return err
}
