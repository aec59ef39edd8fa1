package sprites

import (
	"cmp"
	"encoding/json"
	"errors"
	"net/http"
	"strings"

	"github.com/hob/hob/client"
	"github.com/hob/hob/internal/connector"
	"github.com/hob/hob/internal/policy"
)

const connections = "/v1/oauth/connections"

// Connectors is what its routes need.
type Connectors struct{ Registry *connector.Registry }

func (d *door) connectorRoutes() {
	d.route(policy.ToReadOrg, "GET", connections, managing(d.listConnectors))
	d.route(policy.ToReadOrg, "GET", connections+"/{id}", managing(d.getConnector))
	d.route(policy.ToChangeOrg, "PUT", connections+"/{id}", managing(d.updateConnector))
	d.route(policy.ToChangeOrg, "PATCH", connections+"/{id}", managing(d.updateConnector))
	d.route(policy.ToChangeOrg, "DELETE", connections+"/{id}", managing(d.deleteConnector))
	// With any other method these paths are a connector's name.
	d.mux.Handle("POST "+connections+"/api_key", d.serve(policy.ToChangeOrg, managing(func(r *request) error { return d.addConnector(r, "") })))
	d.mux.Handle("POST "+connections+"/custom_api", d.serve(policy.ToChangeOrg, managing(func(r *request) error { return d.addConnector(r, connector.CustomAPI) })))
	d.mux.Handle("POST "+connections+"/provision", d.serve(policy.ToChangeOrg, managing(refuseProvision)))
	d.oauthRoutes()

	notASprite := http.HandlerFunc(func(w http.ResponseWriter, hr *http.Request) {
		r := &request{Request: hr, w: w}
		if d.Refusing != nil {
			defer d.Refusing(w, hr)()
		}
		w.Header().Set("Sprite-Version", client.Version)
		w.Header().Set("X-Content-Type-Options", "nosniff")
		d.answerError(r, refuse(http.StatusUnauthorized, codeUnauthenticated, "only a sprite can use the gateway, and no token stands for one; from inside, call http://%s/v1/gateway/", policy.GatewayName))
	})
	d.mux.Otherwise("/v1/gateway", notASprite)
	d.mux.Otherwise("/v1/gateway/", notASprite)
}

var connectorRefusals = map[error]refusal{
	connector.ErrInvalid:  {status: http.StatusBadRequest, code: "invalid_request"},
	connector.ErrNotFound: {status: http.StatusNotFound, code: "not_found"},
	connector.ErrConflict: {status: http.StatusConflict, code: "conflict"},
	connector.ErrState:    {status: http.StatusBadRequest, code: "invalid_state"},
	connector.ErrDenied:   {status: http.StatusBadRequest, code: "access_denied"},
	connector.ErrRefused:  {status: http.StatusBadRequest, code: "provider_refused"},
	connector.ErrProvider: {status: http.StatusBadGateway, code: "provider_failed"},
}

// managing gives the errors of connectors their statuses.
func managing(handle func(*request) error) func(*request) error {
	return func(r *request) error {
		err := handle(r)
		for cause, known := range connectorRefusals {
			if errors.Is(err, cause) {
				return refuse(known.status, known.code, "%v", err)
			}
		}
		return err
	}
}

func (r *request) connectorCaller() connector.Caller {
	return connector.Caller{Org: r.caller.Org, TokenID: r.caller.TokenID, Member: r.caller.Member}
}

func (d *door) connectorBody(org string, c *connector.Connection) client.Connector {
	body := client.Connector{
		ID: c.ID, Name: c.Name, Description: c.Description, Provider: c.Provider, ConnectionType: c.Kind,
		AccountID: c.Account.ID, AccountName: cmp.Or(c.Account.Name, c.Name), AccessPolicy: accessBody(c.Access),
		ProviderInfo: client.ConnectorInfo{DisplayName: c.About().DisplayName, BaseAPIURL: c.Hosts[0].URL(), Hosts: hostURLs(c.Hosts), Env: append([]string{}, c.Variables...)},
		UserID:       c.CreatedBy, InsertedAt: wireTime(c.CreatedAt), UpdatedAt: wireTime(c.UpdatedAt),
		UsageSnippet: c.UsageSnippet(), GatewayBaseURL: c.GatewayURL(), Problem: c.Problem(),
	}
	body.ProviderInfo.Bucket, body.Owner = (*client.Bucket)(c.Bucket), d.ownerBody(org, c.Owner)
	if len(c.Scopes) > 0 {
		body.Scopes = new(strings.Join(c.Scopes, ","))
	}
	if !c.ExpiresAt.IsZero() {
		body.TokenExpiresAt = new(wireTime(c.ExpiresAt))
	}
	return body
}

func hostURLs(hosts []connector.Host) []string {
	urls := make([]string, len(hosts))
	for i, host := range hosts {
		urls[i] = host.URL()
	}
	return urls
}

func (d *door) replyConnector(r *request, status int, c *connector.Connection, err error) error {
	if err != nil {
		return err
	}
	return r.reply(status, client.ConnectorReply{Connection: d.connectorBody(r.caller.Org, c)})
}

func (d *door) listConnectors(r *request) error {
	all, err := d.Connectors.Registry.List(r.Context(), r.caller.Org)
	if err != nil {
		return err
	}
	body := client.ConnectorList{Connections: []client.Connector{}}
	for _, c := range all {
		if provider := r.query.Get("provider"); provider == "" || strings.EqualFold(provider, c.Provider) {
			body.Connections = append(body.Connections, d.connectorBody(r.caller.Org, c))
		}
	}
	return r.reply(http.StatusOK, body)
}

func (d *door) getConnector(r *request) error {
	c, err := d.Connectors.Registry.Get(r.Context(), r.caller.Org, r.PathValue("id"))
	return d.replyConnector(r, http.StatusOK, c, err)
}

func (d *door) deleteConnector(r *request) error {
	ref, err := d.changeableConnector(r, r.PathValue("id"))
	if err != nil {
		return err
	}
	return r.replyDone(d.Connectors.Registry.Remove(r.Context(), r.caller.Org, ref))
}

func draftOf(provider string, settings client.ConnectorSettings) connector.Draft {
	draft := connector.Draft{
		Provider: provider, Name: settings.Name, Description: settings.Description,
		URLs: baseAndHosts(settings.BaseAPIURL, settings.Hosts), Variables: settings.Env,
	}
	if settings.AccessPolicy != nil {
		draft.Access = accessOf(*settings.AccessPolicy)
	}
	return draft
}

func baseAndHosts(base string, hosts []string) []string {
	if base == "" {
		return hosts
	}
	return append([]string{base}, hosts...)
}

// addConnector takes the provider from the body if its route has none.
func (d *door) addConnector(r *request, provider string) error {
	var body struct {
		client.ConnectorRequest
		AccessToken string `json:"access_token"`
	}
	if _, err := r.decodeWithAccess(&body); err != nil {
		return err
	}
	draft := draftOf(cmp.Or(provider, body.Provider), body.ConnectorSettings)
	draft.Bucket, draft.KeyParts = (*connector.Bucket)(body.Bucket), keyPartsOf(body.S3KeyParts)
	draft.Method = connector.Method{Kind: body.AuthMethod, Key: body.HeaderName, Prefix: body.HeaderPrefix}
	switch body.AuthMethod {
	case "query_param":
		draft.Method.Key, draft.Method.Prefix = body.QueryParam, nil
	case "url_path":
		draft.Method.Prefix = &body.PathPrefix
	case "basic":
		draft.Method.Key = body.Username
	}
	c, err := d.Connectors.Registry.Add(r.Context(), r.connectorCaller(), draft, connector.NewSecret(cmp.Or(body.APIKey, body.AccessToken)))
	return d.replyConnector(r, http.StatusCreated, c, err)
}

func keyPartsOf(parts client.S3KeyParts) connector.KeyParts {
	return connector.KeyParts{AccessKeyID: connector.NewSecret(parts.AccessKeyID), SessionToken: connector.NewSecret(parts.SessionToken)}
}

func refuseProvision(r *request) error {
	var body struct{ Provider string }
	if err := r.decode(&body); err != nil {
		return err
	}
	p, err := connector.FindProvider(body.Provider)
	if err != nil {
		return err
	}
	return refuse(http.StatusBadRequest, "not_provisioned", "hob supplies no credentials of its own; bring yours with POST %s/api_key, or `%s`", connections, p.Setup)
}

// updateConnector replaces the access policy for PUT, and merges into it for PATCH.
func (d *door) updateConnector(r *request) error {
	var body struct {
		client.ConnectorUpdate
		AccessToken *string         `json:"access_token"`
		Bucket      json.RawMessage `json:"bucket"`
	}
	access, err := r.decodeWithAccess(&body)
	if err != nil {
		return err
	}
	change := connector.Change{Name: body.Name, Description: body.Description, URLs: baseAndHosts(body.BaseAPIURL, body.Hosts)}
	if key := cmp.Or(body.APIKey, body.AccessToken); key != nil {
		change.Secret, change.KeyParts = new(connector.NewSecret(*key)), keyPartsOf(body.S3KeyParts)
	}
	switch {
	case body.Bucket != nil:
		return badRequest("a connector's bucket, prefix and mode do not change; add another connector")
	case change.Secret == nil && body.S3KeyParts != client.S3KeyParts{}:
		return badRequest("access_key_id and session_token go with api_key, the secret key")
	case access != nil:
		change.Access = func(old policy.Access) (policy.Access, error) {
			return mergeAccess(old, access, r.Method == http.MethodPut)
		}
	case change.Name == nil && change.Description == nil && change.Secret == nil && change.URLs == nil:
		return badRequest("the body changes nothing; give access_policy, name, description or api_key")
	}
	ref, err := d.changeableConnector(r, r.PathValue("id"))
	if err != nil {
		return err
	}
	c, err := d.Connectors.Registry.Update(r.Context(), r.caller.Org, ref, change)
	return d.replyConnector(r, http.StatusOK, c, err)
}

// decodeWithAccess is decode for a body that may have an access policy, which it also returns as it was sent.
func (r *request) decodeWithAccess(into any) (json.RawMessage, error) {
	var whole json.RawMessage
	if err := r.decode(&whole); err != nil {
		return nil, err
	}
	var fields map[string]json.RawMessage
	if err := decodeJSON(whole, &fields); err != nil {
		return nil, err
	}
	if err := checkAccessFields(fields); err != nil {
		return nil, err
	}
	return fields[accessField], decodeJSON(whole, into)
}
