package client

import (
	"context"
	"net/http"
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
	Removing  bool      `json:"removing,omitempty"` // a removal was cut short: nothing of theirs works; repeat it
}

// MemberRequest describes a new member.
type MemberRequest struct {
	Email string `json:"email"`
	Name  string `json:"name,omitempty"`
	Role  string `json:"role,omitempty"` // RoleMember by default
}

// MemberUpdate changes a member. What is nil stays as it is.
type MemberUpdate struct {
	Email *string `json:"email,omitempty"`
	Name  *string `json:"name,omitempty"`
	Role  *string `json:"role,omitempty"`
}

// MemberList is the reply to a request for an organization's members.
type MemberList struct {
	Members []Member `json:"members"`
}

// MemberRemoval says what ended with a member, and what stays.
type MemberRemoval struct {
	Member  Member `json:"member"`
	Revoked struct {
		Tokens     []string `json:"tokens"`       // ids
		MCPSignIns []string `json:"mcp_sign_ins"` // ids
		SSHKeys    []string `json:"ssh_keys"`     // ids
		Connectors []string `json:"connectors"`   // names
		TrustRules []string `json:"trust_rules"`  // names
	} `json:"revoked"`
	Left struct {
		Sprites    []string `json:"sprites"`
		Incomplete bool     `json:"incomplete,omitempty"` // not every sprite was searched
	} `json:"left"`
}

// Owner is the member who owns a sprite or a connector. Of one who has been removed, only the ID is left.
type Owner struct {
	ID    string `json:"id"`
	Email string `json:"email,omitempty"`
	Name  string `json:"name,omitempty"`
}

// OwnerRequest changes an owner.
type OwnerRequest struct {
	Member *string `json:"member"` // an id or an email, or empty for nobody
}

// Identity is whose a token is.
type Identity struct {
	Organization   string  `json:"organization"`
	OrganizationID string  `json:"organization_id"`
	TokenID        string  `json:"token_id"`
	Member         *Member `json:"member,omitempty"`
	Admin          bool    `json:"admin"`    // the token manages its organization
	Operator       bool    `json:"operator"` // and the server
	ReadOnly       bool    `json:"read_only,omitempty"`
	Job            *Job    `json:"job,omitempty"` // set if the token is a CI job's
}

var membersRoute = route{path: "/v1/members"}

func memberRoute(idOrEmail string) route { return membersRoute.item("member's id or email", idOrEmail) }

// WhoAmI says whose the client's token is.
func (c *Client) WhoAmI(ctx context.Context) (Identity, error) {
	return call[Identity](ctx, c, http.MethodGet, route{path: "/v1/whoami"}, nil)
}

// AddMember makes a member. CreateToken gives them a token.
func (c *Client) AddMember(ctx context.Context, req MemberRequest) (Member, error) {
	return call[Member](ctx, c, http.MethodPost, membersRoute, req)
}

// Members lists the organization's members, oldest first.
func (c *Client) Members(ctx context.Context) ([]Member, error) {
	list, err := call[MemberList](ctx, c, http.MethodGet, membersRoute, nil)
	return list.Members, err
}

// Member describes one.
func (c *Client) Member(ctx context.Context, idOrEmail string) (Member, error) {
	return call[Member](ctx, c, http.MethodGet, memberRoute(idOrEmail), nil)
}

// UpdateMember changes one. A new role applies to the tokens that they have.
func (c *Client) UpdateMember(ctx context.Context, idOrEmail string, req MemberUpdate) (Member, error) {
	return call[Member](ctx, c, http.MethodPut, memberRoute(idOrEmail), req)
}

// RemoveMember revokes a member's tokens, SSH keys and connectors. Their sprites stay.
func (c *Client) RemoveMember(ctx context.Context, idOrEmail string) (MemberRemoval, error) {
	return call[MemberRemoval](ctx, c, http.MethodDelete, memberRoute(idOrEmail), nil)
}

// SetOwner gives a sprite to a member, or with "" to nobody.
func (c *Client) SetOwner(ctx context.Context, sprite, member string) (Sprite, error) {
	return call[Sprite](ctx, c, http.MethodPut, spriteRoute(sprite).sub("owner"), OwnerRequest{&member})
}

// SetConnectorOwner gives a connector to a member, or with "" to nobody.
func (c *Client) SetConnectorOwner(ctx context.Context, connector, member string) (Connector, error) {
	reply, err := call[ConnectorReply](ctx, c, http.MethodPut, connectorRoute(connector).sub("owner"), OwnerRequest{&member})
	return reply.Connection, err
}
