package sprites

import (
	"bytes"
	"io"
	"net/http"
	"slices"

	"github.com/gorilla/websocket"

	"github.com/hob/hob/client"
	"github.com/hob/hob/internal/auth"
	"github.com/hob/hob/internal/cluster/route"
	"github.com/hob/hob/internal/policy"
)

// browserProtocol is what a page's WebSocket offers beside its session, since it can set no other header.
const browserProtocol = "hob"

func (d *door) dashboardRoutes() {
	d.route(policy.ToRead, "POST", "/v1/dashboard/codes", d.makeDashboardCode)
	d.loginRoute("/v1/dashboard/sessions", d.beginSession)
}

func (d *door) makeDashboardCode(r *request) error {
	if auth.IsSession(r.bearer()) {
		return refuse(http.StatusForbidden, "forbidden", "a session of the dashboard cannot begin another; use a token")
	}
	code, expires := d.Tokens.DashboardCode(r.caller)
	r.w.Header().Set("Cache-Control", "no-store")
	return r.reply(http.StatusCreated, client.DashboardCode{Code: code, ExpiresAt: wireTime(expires)})
}

func (d *door) beginSession(r *request, body []byte) error {
	var given client.DashboardCode
	if err := refuseOtherOrigins(r.Request); err != nil {
		return err
	} else if err := decodeJSON(body, &given); err != nil {
		return err
	}
	var to route.To
	if org := d.Tokens.OrgOfDashboardCode(given.Code); org != "" {
		to, r.Body = route.Home("sign-ins/"+org), io.NopCloser(bytes.NewReader(body))
	}
	return d.Fleet.Serve(r.w, r.Request, to, func() error {
		session, expires, err := d.Tokens.BeginSession(r.Context(), given.Code)
		if err != nil {
			return err
		}
		return r.reply(http.StatusCreated, client.DashboardSession{Session: session, ExpiresAt: wireTime(expires)})
	})
}

// offeredSession is empty unless the request is a page's WebSocket.
func offeredSession(r *http.Request) string {
	offered := websocket.Subprotocols(r)
	if i := slices.IndexFunc(offered, auth.IsSession); i >= 0 && websocket.IsWebSocketUpgrade(r) {
		return offered[i]
	}
	return ""
}

// refuseOtherOrigins judges a GET too, since a WebSocket is one.
func refuseOtherOrigins(r *http.Request) error {
	if new(http.CrossOriginProtection).Check(&http.Request{Method: http.MethodPost, Host: r.Host, URL: r.URL, Header: r.Header}) != nil {
		return refuse(http.StatusForbidden, "cross_origin", "only the dashboard's own pages can send this; a reverse proxy must pass the Host header on")
	}
	return nil
}
