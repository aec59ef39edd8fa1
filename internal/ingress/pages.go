package ingress

import (
	_ "embed" // for the page
	"encoding/json"
	"errors"
	"fmt"
	"html/template"
	"net/http"
	"strings"

	"github.com/hob/hob/client"
	"github.com/hob/hob/internal/guest"
	"github.com/hob/hob/internal/sprite"
)

var (
	//go:embed page.html
	pageSource   string
	pageTemplate = template.Must(template.New("").Parse(pageSource))
)

// page is an answer of hob's own: HTML for a browser, and JSON for the rest.
type page struct {
	status   int
	code     string
	location string
	refresh  bool // go on to Next

	Title, Text string
	Command     string // to try
	Next        string // a link to go on by
	NextText    string // of that link, if not its address
	AskToken    bool
	AskOrg      bool   // for single sign-on
	SSOOrg      string // whose single sign-on to offer
	SignOut     bool
}

func (p *page) Error() string { return p.Text }

func refusal(status int, code, title, text string) *page {
	return &page{status: status, code: code, Title: title, Text: text}
}

var (
	errPrivate = refusal(http.StatusUnauthorized, "private", "This sprite is private",
		"Send the header Authorization: Bearer TOKEN, sign in with a browser, or ask its owner for a link from `hob url share`.")
	errBadToken  = refusal(http.StatusUnauthorized, "authentication failed", "The token does not work", "It is mistyped, expired, revoked or for another server.")
	errNotYours  = refusal(http.StatusForbidden, "forbidden", "The token is not for this sprite", "It is limited to other names, or is another organization's.")
	errForeign   = refusal(http.StatusForbidden, "cross_origin", "Another site sent this request", "A sign-in works only for the pages of the host that it is for.")
	errBadLink   = refusal(http.StatusForbidden, "link_expired", "This link does not work", "It has expired, been revoked or been cut short. Ask for a new one.")
	errBadTicket = refusal(http.StatusForbidden, "sign_in_failed", "The sign-in did not finish",
		"It took too long, your address changed, or this browser refuses cookies. Open the sprite's URL again.")
	errNoSprite   = refusal(http.StatusNotFound, "not_found", "There is no sprite here", "Check the address. `hob url` prints a sprite's own.")
	errNoPage     = refusal(http.StatusNotFound, "not_found", "There is no such page", "Paths under "+ownPath+" are hob's own.")
	errMethod     = refusal(http.StatusMethodNotAllowed, "method_not_allowed", "That method is not served here", "`hob proxy` carries what is not HTTP.")
	errServerBusy = refusal(http.StatusServiceUnavailable, "server_busy", "The server is busy", "Try again in a moment.")
	errSpriteBusy = refusal(http.StatusTooManyRequests, "sprite_busy", "This sprite has too many requests open", "Try again in a moment.")
	errLongHead   = refusal(http.StatusRequestHeaderFieldsTooLarge, "too_large", "The address and headers are longer than 64 KiB",
		"Send long data in the body. In a browser, remove this site's cookies.")
	errStalled = refusal(http.StatusRequestTimeout, "timeout", "The request stalled", "Its body stopped arriving.")
	errSilent  = refusal(http.StatusGatewayTimeout, "timeout", "The application did not answer", "It took the request, and then said nothing for too long.")
)

// explain tells the sprite's ports, services and errors only to its owners.
func (v *visit) explain(err error) *page {
	if errors.Is(err, errPrivate) && v.isNavigation() {
		return v.startSignIn(v.r.URL.RequestURI())
	} else if errors.Is(err, errForeign) && v.isNavigation() {
		p := *errForeign
		p.Title, p.Text = "Another site sent you here", "Go on only if you meant to open this page of "+v.host+", because it will act as you."
		p.Next = landing(v.r.URL.RequestURI())
		return &p
	}
	if known, ok := errors.AsType[*page](err); ok {
		return known
	} else if errors.Is(err, sprite.ErrNotFound) {
		return errNoSprite
	} else if deaf, ok := errors.AsType[*notListening](err); ok {
		return v.explainDeafness(deaf.HTTPTarget)
	}
	p := refusal(http.StatusServiceUnavailable, "unavailable", "This sprite cannot be reached now", "Try again in a moment.")
	if _, ok := errors.AsType[badAnswer](err); ok && !guest.HasCode(err, guest.CodeLimit) {
		p = refusal(http.StatusBadGateway, "bad_gateway", "The application gave no proper answer", "It closed the connection, or does not speak plain HTTP on this port.")
	}
	if v.in.Log.DebugContext(v.r.Context(), "a visit failed", "host", v.host, "error", err); v.by.owner {
		p.Text += fmt.Sprintf(" (%.700s)", err)
	}
	return p
}

func (v *visit) explainDeafness(target guest.HTTPTarget) *page {
	p := refusal(http.StatusBadGateway, "not_listening", "Nothing is listening yet",
		"The sprite is awake, but its application is not taking requests. If it is yours, send your token or sign in at "+signInPath+" to see why.")
	switch {
	case !v.by.owner:
	case target.Service == "":
		p.Text = fmt.Sprintf("Sprite %s is awake, but nothing in it listens on port %d of localhost. Start a server there. As a service, it comes back after a reboot or a crash.",
			v.Name, target.Port)
		p.Command = fmt.Sprintf("hob service create web -s %s --http-port %d -- python3 -m http.server %[2]d", v.Name, target.Port)
	default:
		p.Text = fmt.Sprintf("The service %s of sprite %s should listen on port %d of localhost, and does not. Its status is %s. %.300s",
			target.Service, v.Name, target.Port, target.State.Status, target.State.Error)
		p.Command = fmt.Sprintf("hob service logs %s -s %s", target.Service, v.Name)
	}
	return p
}

func (v *visit) show(p *page) {
	h := v.w.Header()
	h.Set("Cache-Control", "no-store")
	h.Set("Referrer-Policy", "no-referrer")
	h.Set("X-Content-Type-Options", "nosniff")
	h.Set("Cross-Origin-Opener-Policy", "same-origin")
	h.Set("Content-Security-Policy", "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'")
	if p.AskToken || p.SignOut || p.Next != "" && !p.refresh {
		h.Set("Referrer-Policy", "same-origin") // without it, a form's Origin is null
	}
	switch p.status {
	case http.StatusUnauthorized:
		h.Set("WWW-Authenticate", "Bearer")
	case http.StatusTooManyRequests, http.StatusServiceUnavailable:
		h.Set("Retry-After", "2")
	}
	if p.refresh {
		h.Set("Refresh", "0; url="+p.Next)
	}
	switch {
	case p.location != "":
		h.Set("Location", p.location)
		v.w.WriteHeader(p.status)
	case strings.Contains(v.r.Header.Get("Accept"), "text/html") || p.status == http.StatusOK:
		h.Set("Content-Type", "text/html; charset=utf-8")
		v.w.WriteHeader(p.status)
		_ = pageTemplate.Execute(v.w, p) // a visitor that has left needs no answer
	default:
		h.Set("Content-Type", "application/json")
		v.w.WriteHeader(p.status)
		message := p.Title + ". " + p.Text
		if p.Command != "" {
			message += " Try: " + p.Command
		}
		_ = json.NewEncoder(v.w).Encode(client.ErrorBody{Error: p.code, Message: message})
	}
}
