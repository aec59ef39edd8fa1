package catalog

import (
	"context"
	"fmt"
	"slices"
	"time"
)

// A member's role.
const (
	RoleAdmin  = "admin"
	RoleMember = "member"
)

// Member is a person in an organization.
type Member struct {
	ID        string    `json:"id"` // never used twice
	Email     string    `json:"email"`
	Name      string    `json:"name,omitempty"`
	Role      string    `json:"role"`
	CreatedAt time.Time `json:"created_at"`
	Removing  bool      `json:"removing,omitempty"` // nothing of theirs works, and it is being revoked
}

// Members is an organization's document.
type Members struct {
	Members []Member `json:"members,omitempty"` // oldest first
}

// Find returns the member with that id or normalised email, or nil.
func (m *Members) Find(idOrEmail string) *Member {
	if i := slices.IndexFunc(m.Members, func(m Member) bool { return m.ID == idOrEmail || m.Email == idOrEmail }); i >= 0 {
		return &m.Members[i]
	}
	return nil
}

// Members returns an organization's document of members. It is not read until it is used.
func (c *Catalog) Members(org string) *Document[Members] { return c.members.Of(org) }

// Member returns a member who has not been removed, from this host's copy. The id must come from a stored record: if the
// copy lacks it, the store is asked, since another host may just have added them.
func (c *Catalog) Member(ctx context.Context, org, id string) (Member, error) {
	document := c.Members(org)
	member := document.Current().Find(id)
	if member == nil {
		members, err := document.Load(ctx)
		if err != nil {
			return Member{}, fmt.Errorf("read the members: %w", err)
		}
		member = members.Find(id)
	}
	if member == nil || member.Removing {
		return Member{}, notFound("member", id)
	}
	return *member, nil
}
