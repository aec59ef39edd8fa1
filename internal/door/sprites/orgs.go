package sprites

import (
	"net/http"

	"github.com/hob/hob/client"
	"github.com/hob/hob/internal/catalog"
	"github.com/hob/hob/internal/policy"
)

func (d *door) orgRoutes() {
	d.route(policy.ToOperate, "POST", "/v1/organizations", d.createOrg)
	d.route(policy.ToRead, "GET", "/v1/organizations", d.listOrgs)
	d.route(policy.ToOperate, "POST", "/v1/organizations/{org}/tokens", d.createOrgToken)
}

func organizationBody(org catalog.Org) client.Organization {
	return client.Organization{Name: org.Name, ID: org.ID, CreatedAt: wireTime(org.CreatedAt), Deleting: org.Deleting}
}

func (d *door) createOrg(r *request) error {
	var body client.OrganizationRequest
	if err := r.decode(&body); err != nil {
		return err
	}
	org, secret, info, err := d.Teams.CreateOrg(r.Context(), r.caller, body.Name)
	if err != nil {
		return err
	}
	reply, token := organizationBody(org), tokenBody(info)
	token.Token, reply.Token = secret, &token
	return r.reply(http.StatusCreated, reply)
}

func (d *door) listOrgs(r *request) error {
	orgs, err := d.Teams.Orgs(r.Context(), r.caller)
	if err != nil {
		return err
	}
	var reply client.OrganizationList
	for _, org := range orgs {
		reply.Organizations = append(reply.Organizations, organizationBody(org))
	}
	return r.reply(http.StatusOK, reply)
}

func (d *door) createOrgToken(r *request) (err error) {
	if r.caller, err = d.Teams.ActIn(r.Context(), r.caller, r.PathValue("org")); err != nil {
		return err
	}
	return d.createToken(r)
}
