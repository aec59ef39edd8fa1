package client

import (
	"context"
	"net/http"
	"time"
)

// Organization has its own sprites, tokens, members and everything else, which no other can see.
type Organization struct {
	Name string `json:"name"`
	// ID follows each sprite's name in its URL. The default organization's is "0", and is in no URL.
	ID        string    `json:"id"`
	CreatedAt time.Time `json:"created_at,omitzero"`
	Deleting  bool      `json:"deleting,omitempty"` // a deletion was cut short; repeat it
	// Token is its first admin token. Only the reply that creates an organization holds it.
	Token *Token `json:"token,omitempty"`
}

// OrganizationRequest describes a new organization.
type OrganizationRequest struct {
	Name string `json:"name"`
	// Adopt takes whatever the store still has of an earlier organization of that name, which would otherwise be a refusal.
	Adopt bool `json:"adopt,omitempty"`
}

// OrganizationList is the reply to a request for the organizations.
type OrganizationList struct {
	Organizations []Organization `json:"organizations"`
}

var organizationsRoute = route{path: "/v1/organizations"}

func organizationRoute(name string) route {
	return organizationsRoute.item("name of an organization", name)
}

// CreateOrganization makes an organization and its first token. It is for the operator.
func (c *Client) CreateOrganization(ctx context.Context, req OrganizationRequest) (Organization, error) {
	return call[Organization](ctx, c, http.MethodPost, organizationsRoute, req)
}

// Organizations lists them all for the operator, and for anyone else their own.
func (c *Client) Organizations(ctx context.Context) ([]Organization, error) {
	list, err := call[OrganizationList](ctx, c, http.MethodGet, organizationsRoute, nil)
	return list.Organizations, err
}

// CreateOrganizationToken mints a token in any organization. It is for the operator.
func (c *Client) CreateOrganizationToken(ctx context.Context, name string, req TokenRequest) (Token, error) {
	return call[Token](ctx, c, http.MethodPost, organizationRoute(name).sub("tokens"), req)
}

// Organization describes one: any for the operator, and for anyone else their own.
func (c *Client) Organization(ctx context.Context, name string) (Organization, error) {
	return call[Organization](ctx, c, http.MethodGet, organizationRoute(name), nil)
}

// DeleteOrganization removes one that has no sprite, volume, image, connector, secret or grant. It is for the operator.
func (c *Client) DeleteOrganization(ctx context.Context, name string) error {
	return c.send(ctx, http.MethodDelete, organizationRoute(name), nil, nil)
}
