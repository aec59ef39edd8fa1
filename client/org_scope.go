package client

import (
	"context"
	"net/http"
	"net/url"
)

// OrganizationScope has the calls that the operator can make in any organization, because they concern the server's
// network, names or store. Each is the Client's method of that name.
type OrganizationScope struct {
	client *Client
	name   string
}

// In returns the scope of an organization, or with "" that of the client's own.
func (c *Client) In(organization string) OrganizationScope { return OrganizationScope{c, organization} }

func (s OrganizationScope) at(r route) route {
	r.query = url.Values{}
	setIf(r.query, "org", s.name)
	return r
}

// Grants lists the organization's private grants and forwards.
func (s OrganizationScope) Grants(ctx context.Context) (Grants, error) {
	return call[Grants](ctx, s.client, http.MethodGet, s.at(grantsRoute), nil)
}

// AddGrant opens a private destination to its sprites.
func (s OrganizationScope) AddGrant(ctx context.Context, grant PrivateGrant) (PrivateGrant, error) {
	return call[PrivateGrant](ctx, s.client, http.MethodPost, s.at(grantsRoute), grant)
}

// AddForward sends some of its sprites' connections through a proxy.
func (s OrganizationScope) AddForward(ctx context.Context, forward Forward) (Forward, error) {
	return call[Forward](ctx, s.client, http.MethodPost, s.at(route{path: "/v1/forwards"}), forward)
}

// RevokeGrant removes one of its grants or forwards.
func (s OrganizationScope) RevokeGrant(ctx context.Context, id string) error {
	return s.client.send(ctx, http.MethodDelete, s.at(grantsRoute.item("grant id", id)), nil, nil)
}

// SetDomain leads a domain to one of its sprites.
func (s OrganizationScope) SetDomain(ctx context.Context, sprite, domain string, req DomainRequest) (Domain, error) {
	return call[Domain](ctx, s.client, http.MethodPut, s.at(spriteRoute(sprite).sub("domains").item("domain", domain)), req)
}

// Domains lists its domains.
func (s OrganizationScope) Domains(ctx context.Context) ([]Domain, error) {
	list, err := call[DomainList](ctx, s.client, http.MethodGet, s.at(route{path: "/v1/domains"}), nil)
	return list.Domains, err
}

// RemoveDomain ends one of its domains.
func (s OrganizationScope) RemoveDomain(ctx context.Context, domain string) error {
	return s.client.send(ctx, http.MethodDelete, s.at(route{path: "/v1/domains"}.item("domain", domain)), nil, nil)
}

// Fsck verifies one of its sprites, or with "" the whole store.
func (s OrganizationScope) Fsck(ctx context.Context, sprite string, progress func(string)) (FsckReport, error) {
	r := s.at(route{path: "/v1/admin/fsck"})
	setIf(r.query, "sprite", sprite)
	return runJob[FsckReport](ctx, s.client, http.MethodPost, r, nil, progress)
}
