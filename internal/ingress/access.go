package ingress

import (
	"context"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/hob/hob/internal/auth"
	"github.com/hob/hob/internal/policy"
	"github.com/hob/hob/internal/sprite"
)

// tokenHeader carries hob's token for a client that needs Authorization for the application.
const tokenHeader = "Hob-Authorization"

// admission is why a visitor got in.
type admission struct {
	owner bool   // by a token or a sign-in, so it may be told about the sprite's insides
	pass  bool   // by a sign-in or a link
	path  string // by this public path, which is the one to pass on
}

func (a admission) isKnown() bool { return a.owner || a.pass }

// admit needs no more of the store than a check of tokens does, and never wakes the sprite.
func (v *visit) admit(ctx context.Context, p place) (admission, error) {
	refusal := errPrivate
	for _, name := range []string{tokenHeader, "Authorization"} {
		token := auth.Bearer(v.r.Header.Get(name))
		if !v.in.Tokens.IsToken(token) {
			continue
		}
		if who, err := v.in.Tokens.Authenticate(ctx, token); err != nil {
			refusal = errBadToken
		} else if !mayVisit(who, p) {
			refusal = errNotYours
		} else {
			return admission{owner: true}, nil
		}
	}
	if v.link != nil && v.link.isCurrent() && v.in.honours(ctx, *v.link, p) {
		return admission{pass: true}, nil
	}
	for _, pass := range v.passes() {
		if !v.in.honours(ctx, pass, p) {
			continue
		} else if v.isOwnRequest() || v.isFrontDoor() {
			return admission{owner: pass.Kind == kindSignIn, pass: true}, nil
		}
		refusal = errForeign
	}
	if p.port == 0 && p.settings.URLAuth == "public" || slices.Contains(p.settings.PublicPorts, p.port) {
		return admission{}, nil
	}
	if normal, ok := policy.MatchPath(p.settings.PublicPaths, v.r.URL.EscapedPath()); ok && p.port == 0 {
		return admission{path: normal}, nil
	}
	return admission{}, refusal
}

func (in *Ingress) honours(ctx context.Context, pass pass, p place) bool {
	if pass.Sprite != p.settings.ID || pass.Port != p.port || pass.Kind != kindSignIn && (pass.Kind != kindLink || pass.Epoch != p.settings.LinkEpoch) {
		return false
	}
	who, err := in.Tokens.Honour(ctx, pass.Grant)
	return err == nil && (pass.Kind == kindLink && mayVisit(who, p) || mayBrowse(who, p))
}

// mayVisit is false for a read-only token, since any request to a sprite runs its code.
func mayVisit(who auth.Principal, p place) bool {
	return who.May(policy.ToUse) == nil && who.Reaches(sprite.SubjectOf(p.settings))
}

func mayBrowse(who auth.Principal, p place) bool {
	return mayVisit(who, p) && (who.Admin || p.settings.PrivateAccess == "org_users")
}

// isOwnRequest reports whether a browser's request comes from the host's own pages, or from the visitor. SameSite does
// not settle that, because all sprites are one site. Browsers send no Sec-Fetch-Site over plain HTTP, nor always
// with a WebSocket.
func (v *visit) isOwnRequest() bool {
	if site := v.r.Header.Get("Sec-Fetch-Site"); site != "" {
		return site == "same-origin" || site == "none"
	}
	for _, name := range []string{"Origin", "Referer"} {
		if given := v.r.Header.Get(name); given != "" {
			from, err := url.Parse(given)
			return err == nil && from.Scheme == v.in.Scheme && (from.Host == v.in.authority(v.host) || strings.EqualFold(from.Host, v.r.Host))
		}
	}
	return true
}

// loadsPage reports a browser that is loading a page, whose scripts can then read its address.
func (v *visit) loadsPage() bool {
	if mode := v.r.Header.Get("Sec-Fetch-Mode"); mode != "" {
		return mode == "navigate"
	}
	return v.r.Method == http.MethodGet && strings.Contains(v.r.Header.Get("Accept"), "text/html")
}

// isNavigation reports a browser that is getting a page for a whole window.
func (v *visit) isNavigation() bool {
	// The destination is "empty" when the site's service worker passes the navigation on.
	inWindow := slices.Contains([]string{"", "document", "empty"}, v.r.Header.Get("Sec-Fetch-Dest"))
	return v.loadsPage() && inWindow && v.r.Method == http.MethodGet && v.r.Header.Get("Upgrade") == ""
}

// isFrontDoor is the one request that another site may make with a visitor's cookie. Any other link needs a click.
func (v *visit) isFrontDoor() bool {
	return v.isNavigation() && v.r.URL.Path == "/" && v.r.URL.RawQuery == ""
}
