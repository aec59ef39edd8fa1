package sprites

import (
	"net/http"

	"github.com/hob/hob/client"
	"github.com/hob/hob/internal/auth"
	"github.com/hob/hob/internal/catalog"
	"github.com/hob/hob/internal/policy"
	"github.com/hob/hob/internal/team"
)

func (d *door) memberRoutes() {
	d.route(policy.ToRead, "GET", "/v1/whoami", d.whoAmI)
	d.route(policy.ToAdminister, "POST", "/v1/members", d.addMember)
	d.route(policy.ToReadOrg, "GET", "/v1/members", d.listMembers)
	d.route(policy.ToReadOrg, "GET", "/v1/members/{id}", d.getMember)
	d.route(policy.ToAdminister, "PUT", "/v1/members/{id}", d.changeMember)
	d.route(policy.ToAdminister, "DELETE", "/v1/members/{id}", d.removeMember)
	d.ssoRoutes()
}

func memberBody(m catalog.Member) client.Member {
	return client.Member{ID: m.ID, Email: m.Email, Name: m.Name, Role: m.Role, CreatedAt: wireTime(m.CreatedAt), Removing: m.Removing}
}

func (r *request) replyMember(status int, m catalog.Member, err error) error {
	if err != nil {
		return err
	}
	return r.reply(status, memberBody(m))
}

func (d *door) whoAmI(r *request) error {
	who := r.caller
	org, err := d.Teams.Org(r.Context(), who, who.Org)
	if err != nil {
		return err
	}
	reply := client.Identity{Organization: org.Name, OrganizationID: org.ID, TokenID: who.TokenID, Admin: who.Admin, Operator: who.IsOperator(), ReadOnly: who.ReadOnly}
	if who.Job != (auth.Job{}) {
		reply.Job = new(jobBody(who.Job))
	}
	if who.Member != "" {
		reply.Member = new(memberBody(d.Teams.Known(who.Org, who.Member)))
	}
	return r.reply(http.StatusOK, reply)
}

func (d *door) addMember(r *request) error {
	var body client.MemberRequest
	if err := r.decodeStrictly(&body); err != nil {
		return err
	}
	member, err := d.Teams.AddMember(r.Context(), r.caller, body.Email, body.Name, body.Role)
	return r.replyMember(http.StatusCreated, member, err)
}

func (d *door) listMembers(r *request) error {
	members, err := d.Teams.Members(r.Context(), r.caller.Org)
	if err != nil {
		return err
	}
	reply := client.MemberList{Members: []client.Member{}}
	for _, member := range members {
		reply.Members = append(reply.Members, memberBody(member))
	}
	return r.reply(http.StatusOK, reply)
}

func (d *door) getMember(r *request) error {
	member, err := d.Teams.Member(r.Context(), r.caller.Org, r.PathValue("id"))
	return r.replyMember(http.StatusOK, member, err)
}

func (d *door) changeMember(r *request) error {
	var body client.MemberUpdate
	if err := r.decodeStrictly(&body); err != nil {
		return err
	}
	member, err := d.Teams.ChangeMember(r.Context(), r.caller, r.PathValue("id"), team.Change(body))
	return r.replyMember(http.StatusOK, member, err)
}

func (d *door) removeMember(r *request) error {
	done, err := d.Teams.RemoveMember(r.Context(), r.caller, r.PathValue("id"))
	if err != nil {
		return err
	}
	list := func(items []string) []string { return append([]string{}, items...) }
	reply := client.MemberRemoval{Member: memberBody(done.Member)}
	reply.Member.Removing = false
	reply.Revoked.Tokens, reply.Revoked.MCPSignIns = list(done.Tokens), list(done.SignIns)
	reply.Revoked.SSHKeys, reply.Revoked.Connectors = list(done.SSHKeys), list(done.Connectors)
	reply.Revoked.TrustRules = list(done.TrustRules)
	reply.Left.Sprites, reply.Left.Incomplete = list(done.Sprites), done.MoreSprites
	return r.reply(http.StatusOK, reply)
}
