package web

import (
	"encoding/json"
	"net/http"
	"net/url"

	"github.com/hob/hob/client"
	"github.com/hob/hob/internal/sso"
)

const ssoPath = home + "sso"

// ssoPage is only at an origin that is surely the server's, since a sign-in's code is sent there.
func (d *door) ssoPage(r *http.Request) (sso.Page, *sso.Refusal) {
	origin := d.Site.Scheme + "://" + r.Host
	if !d.Site.IsOwnOrigin(origin) {
		return sso.Page{}, &sso.Refusal{Status: http.StatusBadRequest, Text: "single sign-on works only under the server's own names; open " + d.Site.Origin(d.Site.Domain) + home}
	}
	return sso.Page{URL: origin + ssoPath, Name: "dashboard"}, nil
}

// departForSSO tells the page where to go, as its policy lets it submit no form.
func (d *door) departForSSO(w http.ResponseWriter, r *http.Request) {
	var to client.Link
	page, refused := d.ssoPage(r)
	if refused == nil {
		to.URL, refused = d.SSO.Depart(w, r, page, r.URL.Query().Get("org"), nil)
	}
	if w.Header().Set("Content-Type", "application/json"); refused != nil {
		w.WriteHeader(refused.Status)
		_ = json.NewEncoder(w).Encode(client.ErrorBody{Error: "sign_in_failed", Message: refused.Text})
		return
	}
	_ = json.NewEncoder(w).Encode(to) // a visitor that has left needs no answer
}

func (d *door) arriveBySSO(w http.ResponseWriter, r *http.Request) {
	code, refused := d.settle(w, r)
	if refused != nil {
		http.Error(w, "You are not signed in: "+refused.Text+".\nThe dashboard is at "+home, refused.Status)
		return
	}
	http.Redirect(w, r, home+"#"+url.Values{"code": {code}, "sso": {"1"}}.Encode(), http.StatusSeeOther)
}

func (d *door) settle(w http.ResponseWriter, r *http.Request) (code string, refused *sso.Refusal) {
	page, refused := d.ssoPage(r)
	if refused != nil {
		return "", refused
	}
	arrival, refused := d.SSO.Arrive(r, page)
	if refused != nil {
		return "", refused
	}
	who, refused := d.SSO.Settle(w, r, arrival)
	if refused != nil {
		return "", refused
	}
	code, _ = d.Tokens.DashboardCode(who)
	return code, nil
}
