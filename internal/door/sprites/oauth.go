package sprites

import (
	"cmp"
	"errors"
	"net/http"

	"github.com/hob/hob/client"
	"github.com/hob/hob/internal/connector"
	"github.com/hob/hob/internal/policy"
)

const oauthApps = "the OAuth apps"

func (d *door) oauthRoutes() {
	d.route(policy.ToReadOrg, "GET", "/v1/oauth/providers", managing(listProviders))
	// Each provider has routes of its own, because a wildcard there would overlap those of connections.
	for _, p := range connector.Providers() {
		route := func(method, step string, handle func(*request, *connector.Provider) error) {
			d.route(policy.ToChangeOrg, method, "/v1/oauth/"+p.ID+"/"+step, managing(func(r *request) error { return handle(r, p) }))
		}
		route("GET", "authorize", d.authorize)
		route("POST", "authorize", d.authorize)
		route("POST", "callback", d.finishAuthorization)
		route("POST", "device", d.authorizeDevice)
		route("POST", "device/poll", d.pollDevice)
		route("GET", "app", d.getApp)
		route("PUT", "app", d.setApp)
		route("DELETE", "app", d.deleteApp)
	}
	d.mux.Otherwise("/v1/oauth/{provider}/{step}", d.serve(policy.ToReadOrg, managing(func(r *request) error {
		if _, err := connector.FindProvider(r.PathValue("provider")); err != nil {
			return refuse(http.StatusNotFound, "not_found", "%v", err)
		}
		return refuse(http.StatusNotFound, "not_found", "hob %s has no route %.20s %.200q", client.Version, r.Method, r.URL.Path)
	})))
}

func listProviders(r *request) error {
	var body client.ProviderList
	for _, p := range connector.Providers() {
		item := client.Provider{
			ID: p.ID, DisplayName: p.DisplayName, Description: p.Description, Setup: p.Setup, WebsiteURL: p.Website,
			Hosts: hostURLs(p.Hosts), Env: append([]string{}, p.Variables...), Scopes: []string{},
		}
		if p.TakesKey {
			item.Methods = append(item.Methods, client.ConnectByKey)
		}
		if s := p.SignIn; s != nil {
			item.Methods, item.Scopes = append(item.Methods, client.ConnectByOAuth), append(item.Scopes, s.Scopes...)
			item.NeedsApp, item.RedirectURI = s.NeedsApp, s.Redirect
			if s.DeviceURL != "" || p.ID == connector.AnyOAuth {
				item.Methods = append(item.Methods, client.ConnectByDevice)
			}
		}
		body.Providers = append(body.Providers, item)
	}
	return r.reply(http.StatusOK, body)
}

// authorization reads the query, and then any body.
func (d *door) authorization(r *request, p *connector.Provider) (_ connector.Authorization, err error) {
	q := r.query
	body := client.AuthorizeRequest{
		ConnectorSettings: client.ConnectorSettings{Name: q.Get("name"), BaseAPIURL: q.Get("base_api_url")},
		ConnectionID:      q.Get("connection_id"), Scopes: q.Get("scopes"), AddScopes: q.Get("add_scopes"), RedirectURI: q.Get("redirect_uri"), State: q.Get("state"),
	}
	if _, err := r.decodeWithAccess(&body); err != nil {
		return connector.Authorization{}, err
	}
	a := connector.Authorization{
		Draft: draftOf(p.ID, body.ConnectorSettings), Renew: body.ConnectionID,
		Scopes: body.Scopes, AddScopes: body.AddScopes, RedirectURI: body.RedirectURI, State: body.State,
	}
	if a.Renew != "" && (a.Name != "" || a.Description != "" || a.URLs != nil || a.Variables != nil || body.AccessPolicy != nil) {
		return a, badRequest("signing in again changes only a connector's secret; change the rest with PATCH %s/ID", connections)
	}
	if body.App != nil {
		a.App = new(appOf(*body.App))
		if p.ID != connector.AnyOAuth && p.ID != connector.MCP { // any other's is kept for later sign-ins
			err = r.notForMembers(oauthApps)
		}
	}
	if err == nil && a.Renew != "" {
		a.Renew, err = d.changeableConnector(r, a.Renew)
	}
	return a, err
}

func (d *door) authorize(r *request, p *connector.Provider) error {
	a, err := d.authorization(r, p)
	if err != nil {
		return err
	}
	page, state, err := d.Connectors.Registry.Begin(r.Context(), r.connectorCaller(), a)
	if err != nil {
		return err
	}
	r.w.Header().Set("Cache-Control", "no-store")
	return r.reply(http.StatusOK, client.Authorization{AuthorizeURL: page, State: state})
}

func (d *door) finishAuthorization(r *request, p *connector.Provider) error {
	var body struct {
		client.OAuthCallback
		Payload string `json:"payload"`
	}
	if _, err := r.decodeWithAccess(&body); err != nil {
		return err
	}
	back := connector.Callback{State: body.State, Code: cmp.Or(body.Code, body.Payload), Error: body.Error, RedirectURI: body.RedirectURI, Issuer: body.Issuer}
	if body.AccessPolicy != nil {
		back.Access = new(accessOf(*body.AccessPolicy))
	}
	c, err := d.Connectors.Registry.Finish(r.Context(), r.connectorCaller(), p, back)
	return d.replyConnector(r, http.StatusCreated, c, err)
}

func (d *door) authorizeDevice(r *request, p *connector.Provider) error {
	a, err := d.authorization(r, p)
	if err != nil {
		return err
	}
	code, err := d.Connectors.Registry.BeginDevice(r.Context(), r.connectorCaller(), a)
	if err != nil {
		return err
	}
	return r.reply(http.StatusOK, client.DeviceAuthorization{State: code.State, UserCode: code.UserCode, VerificationURI: code.Page, ExpiresAt: wireTime(code.ExpiresAt)})
}

func (d *door) pollDevice(r *request, p *connector.Provider) error {
	var body client.OAuthCallback
	if access, err := r.decodeWithAccess(&body); err != nil {
		return err
	} else if access != nil {
		return badRequest("give %s when the device flow begins", accessField)
	}
	c, err := d.Connectors.Registry.AwaitDevice(r.Context(), r.connectorCaller(), p, body.State)
	if errors.Is(err, connector.ErrPending) {
		return r.reply(http.StatusAccepted, map[string]string{"status": "pending"})
	}
	return d.replyConnector(r, http.StatusCreated, c, err)
}

func appOf(a client.OAuthApp) connector.App {
	return connector.App{
		ClientID: a.ClientID, ClientSecret: connector.NewSecret(a.ClientSecret),
		Endpoints: connector.Endpoints{AuthorizeURL: a.AuthorizeURL, TokenURL: a.TokenURL, DeviceURL: a.DeviceURL, SecretInBody: a.SecretInBody},
	}
}

func (r *request) replyApp(p *connector.Provider, a connector.App, err error) error {
	if err != nil {
		return err
	}
	body := client.OAuthApp{ClientID: a.ClientID, HasClientSecret: a.ClientSecret.Reveal() != ""}
	if p.ID == connector.AnyOAuth {
		body.AuthorizeURL, body.TokenURL, body.DeviceURL, body.SecretInBody = a.AuthorizeURL, a.TokenURL, a.DeviceURL, a.SecretInBody
	}
	return r.reply(http.StatusOK, body)
}

func (d *door) getApp(r *request, p *connector.Provider) error {
	a, err := d.Connectors.Registry.App(r.Context(), r.caller.Org, p)
	return r.replyApp(p, a, err)
}

func (d *door) setApp(r *request, p *connector.Provider) error {
	var body client.OAuthApp
	if err := cmp.Or(r.notForMembers(oauthApps), r.decode(&body)); err != nil {
		return err
	}
	a, err := d.Connectors.Registry.SetApp(r.Context(), r.caller.Org, p, appOf(body))
	return r.replyApp(p, a, err)
}

func (d *door) deleteApp(r *request, p *connector.Provider) error {
	if err := r.notForMembers(oauthApps); err != nil {
		return err
	}
	return r.replyDone(d.Connectors.Registry.RemoveApp(r.Context(), r.caller.Org, p))
}
