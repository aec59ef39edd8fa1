package sprites

import (
	"cmp"
	"net/http"

	"github.com/hob/hob/client"
	"github.com/hob/hob/internal/auth"
	"github.com/hob/hob/internal/catalog"
	"github.com/hob/hob/internal/policy"
	"github.com/hob/hob/internal/reqlog"
)

func (d *door) orgRoutes() {
	d.route(policy.ToOperate, "POST", "/v1/organizations", d.createOrg)
	d.route(policy.ToRead, "GET", "/v1/organizations", d.listOrgs)
	d.route(policy.ToRead, "GET", "/v1/organizations/{org}", d.getOrg)
	d.route(policy.ToOperate, "DELETE", "/v1/organizations/{org}", d.deleteOrg)
	d.route(policy.ToOperate, "POST", "/v1/organizations/{org}/tokens", d.createOrgToken)
	d.route(policy.ToRead, "GET", "/v1/organizations/{org}/quota", d.getQuota)
	d.route(policy.ToOperate, "PUT", "/v1/organizations/{org}/quota", d.setQuota)
}

func organizationBody(org catalog.Org) client.Organization {
	return client.Organization{Name: org.Name, ID: org.ID, CreatedAt: wireTime(org.CreatedAt), Deleting: org.Deleting}
}

func (d *door) createOrg(r *request) error {
	var body client.OrganizationRequest
	if err := r.decode(&body); err != nil {
		return err
	}
	org, secret, info, err := d.Teams.CreateOrg(r.Context(), r.caller, body.Name, body.Adopt)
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
	r.entry().In(r.caller.Org)
	return d.createToken(r)
}

func (d *door) getOrg(r *request) error {
	org, err := d.Teams.Org(r.Context(), r.caller, r.PathValue("org"))
	if err != nil {
		return err
	}
	return r.reply(http.StatusOK, organizationBody(org))
}

func (d *door) deleteOrg(r *request) error {
	return r.replyDone(d.Teams.DeleteOrg(r.Context(), r.caller, r.PathValue("org")))
}

// inAnyOrg lets the operator name, with ?org=, the organization that a request is about. The caller stays the operator.
func (d *door) inAnyOrg(handle func(r *request, org string) error) func(*request) error {
	return func(r *request) error {
		org := cmp.Or(r.query.Get("org"), r.caller.Org)
		if org != r.caller.Org {
			if _, err := d.Teams.ActIn(r.Context(), r.caller, org); err != nil {
				return err
			}
			r.sprite.Org = org
			r.entry().In(org)
			reqlog.About(r.Context(), org, r.sprite.Name)
		}
		return handle(r, org)
	}
}

// callerIn is for the handlers of inAnyOrg.
func (r *request) callerIn(org string) auth.Principal {
	if org != r.caller.Org {
		return auth.AdminOf(org)
	}
	return r.caller
}

func (r *request) onlyOperator(may string) error {
	if !r.caller.IsOperator() {
		return refuse(http.StatusForbidden, "forbidden", "only the operator can %s; ask them to run this with --org %s", may, r.caller.Org)
	}
	return nil
}
