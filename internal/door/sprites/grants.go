package sprites

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"net/http"
	"strings"

	"github.com/hob/hob/client"
	"github.com/hob/hob/internal/grants"
	"github.com/hob/hob/internal/policy"
)

// Grants is what its routes need.
type Grants struct {
	Registry *grants.Registry
	Issuer   *grants.Issuer
}

func (d *door) grantRoutes() {
	d.route(policy.ToAdminister, "GET", "/v1/grants", withGrantErrors(d.inAnyOrg(d.listGrants)))
	d.route(policy.ToAdminister, "POST", "/v1/grants", withGrantErrors(d.inAnyOrg(d.addGrant)))
	d.route(policy.ToAdminister, "POST", "/v1/forwards", withGrantErrors(d.inAnyOrg(d.addForward)))
	d.route(policy.ToAdminister, "DELETE", "/v1/grants/{id}", withGrantErrors(d.inAnyOrg(d.revokeGrant)))
}

func withGrantErrors(handle func(*request) error) func(*request) error {
	return func(r *request) error {
		switch err := handle(r); {
		case errors.Is(err, grants.ErrInvalid):
			return badRequest("%v", err)
		case errors.Is(err, grants.ErrNotFound):
			return refuse(http.StatusNotFound, "not_found", "%v", err)
		default:
			return err
		}
	}
}

func grantBody(g policy.PrivateGrant) client.PrivateGrant {
	return client.PrivateGrant{ID: g.ID, To: client.Grantees(g.To), Host: g.Host, CIDR: g.CIDR, Sprite: g.Sprite, Ports: g.Ports}
}

func forwardBody(f policy.Forward) client.Forward {
	return client.Forward{ID: f.ID, To: client.Grantees(f.To), Domains: f.Domains, Proxy: f.Proxy}
}

func (d *door) listGrants(r *request, org string) error {
	all, err := d.Grants.Registry.List(r.Context(), org)
	if err != nil {
		return err
	}
	body := client.Grants{Private: []client.PrivateGrant{}, Forwards: []client.Forward{}, Issuer: d.Grants.Issuer.URL()}
	for _, grant := range all.Private {
		body.Private = append(body.Private, grantBody(grant))
	}
	for _, forward := range all.Forwards {
		body.Forwards = append(body.Forwards, forwardBody(forward))
	}
	return r.reply(http.StatusOK, body)
}

// decodeStrictly refuses an unknown field: to ignore "port" or a misspelt label would open more than was meant.
func (r *request) decodeStrictly(into any) error {
	var body json.RawMessage
	if err := r.decode(&body); err != nil || len(body) == 0 {
		return err
	} else if err := decodeJSON(body, into); err != nil {
		return err
	}
	strict := json.NewDecoder(bytes.NewReader(body))
	strict.DisallowUnknownFields()
	if err := strict.Decode(into); err != nil {
		return badRequest("the body has an %.200s; check its spelling", strings.TrimPrefix(err.Error(), "json: "))
	}
	return nil
}

func (d *door) addGrant(r *request, org string) error {
	var grant policy.PrivateGrant
	err := r.decodeStrictly(&grant)
	if err == nil && (grant.Sprite == "" || grant.Host != "" || grant.CIDR != "") {
		err = r.onlyOperator("open the private network of the server's hosts")
	}
	if err == nil {
		grant, err = d.Grants.Registry.AddPrivate(r.Context(), org, grant)
	}
	if err != nil {
		return err
	}
	return r.reply(http.StatusCreated, grantBody(grant))
}

func (d *door) addForward(r *request, org string) error {
	var forward policy.Forward
	err := cmp.Or(r.onlyOperator("add a forward, whose proxy may be on the private network of the server's hosts"), r.decodeStrictly(&forward))
	if err == nil {
		forward, err = d.Grants.Registry.AddForward(r.Context(), org, forward)
	}
	if err != nil {
		return err
	}
	return r.reply(http.StatusCreated, forwardBody(forward))
}

func (d *door) revokeGrant(r *request, org string) error {
	return r.replyDone(d.Grants.Registry.Revoke(r.Context(), org, r.PathValue("id")))
}
