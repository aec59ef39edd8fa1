package ingress

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/hob/hob/client"
)

// visitorAddress walks back through X-Forwarded-For for as long as the one who wrote it is trusted.
func (in *Ingress) visitorAddress(r *http.Request) netip.Addr {
	peer, _ := netip.ParseAddrPort(r.RemoteAddr)
	from := peer.Addr().Unmap().WithZone("")
	for _, hop := range slices.Backward(strings.Split(strings.Join(r.Header["X-Forwarded-For"], ","), ",")) {
		if !slices.ContainsFunc(in.TrustedProxies, func(p netip.Prefix) bool { return p.Contains(from) }) {
			break
		}
		hop = strings.TrimSpace(hop)
		if withPort, err := netip.ParseAddrPort(hop); err == nil {
			hop = withPort.Addr().String()
		}
		addr, err := netip.ParseAddr(hop)
		if err != nil {
			break
		}
		from = addr.Unmap().WithZone("")
	}
	return from
}

// proxyHeaders are those that applications believe because a proxy is meant to set them.
var proxyHeaders = []string{
	"forwarded", "forwarded-for", "x-real-ip", "x-client-ip", "client-ip", "true-client-ip", "cf-connecting-ip", "fly-client-ip", "fastly-client-ip",
	"x-cluster-client-ip", "x-host", "x-scheme", "x-url-scheme", "front-end-https", "x-rewrite-url", "proxy", "x-middleware-subrequest",
}

func isProxyHeader(name string) bool {
	name = strings.ReplaceAll(strings.ToLower(name), "_", "-") // CGI and WSGI cannot tell the two apart
	return strings.HasPrefix(name, "x-forwarded") || strings.HasPrefix(name, "x-original-") || slices.Contains(proxyHeaders, name)
}

// cleanRequest leaves the guest nothing of hob's credentials, and no word about the visitor but hob's own.
func (v *visit) cleanRequest(h http.Header) {
	for name := range h {
		if isProxyHeader(name) {
			delete(h, name)
		}
	}
	h.Del(tokenHeader)
	h.Del("Expect") // the visitor is told to go on when the body is first read
	rewrite(h, "Authorization", func(value string) string {
		if v.holdsToken(value) {
			return ""
		}
		return value
	})
	rewrite(h, "X-Api-Key", func(value string) string {
		if v.in.Tokens.IsToken(value) {
			return ""
		}
		return value
	})
	rewrite(h, "Cookie", func(value string) string { return without(value, ";", isOwnCookie) })
	rewrite(h, "Referer", func(value string) string {
		before, _, _ := strings.Cut(value, ownPath)
		return before
	})
	if upgrade := h.Get("Upgrade"); upgrade != "" && !strings.EqualFold(upgrade, "websocket") {
		// Any other protocol, h2c above all, could carry requests that hob has not judged.
		h.Del("Upgrade")
		h.Del("Connection")
	}

	from, authority := v.from.String(), v.in.authority(v.host)
	node := from
	if v.from.Is6() {
		node = `"[` + from + `]"`
	}
	h["X-Forwarded-For"], h["X-Real-Ip"] = []string{from}, []string{from}
	h["X-Forwarded-Host"], h["X-Forwarded-Proto"], h["X-Forwarded-Port"] = []string{authority}, []string{v.in.Scheme}, []string{strconv.Itoa(v.in.Port)}
	h["Forwarded"] = []string{fmt.Sprintf("for=%s;host=%q;proto=%s", node, authority, v.in.Scheme)}
}

// holdsToken also finds a token that was sent in a way that hob does not accept.
func (v *visit) holdsToken(authorization string) bool {
	words := strings.Fields(authorization)
	if len(words) == 2 && strings.EqualFold(words[0], "Basic") {
		pair, _ := base64.StdEncoding.DecodeString(words[1])
		user, password, _ := strings.Cut(string(pair), ":")
		words = append(words, user, password)
	}
	return slices.ContainsFunc(words, v.in.Tokens.IsToken)
}

// isOwnCookie looks at the value too, because browsers send the cookie "=a=b" as "a=b".
func isOwnCookie(pair string) bool {
	name, _, _ := strings.Cut(strings.TrimLeft(pair, "= \t"), "=")
	return strings.Contains(strings.ToLower(name), cookieStem)
}

// cleanResponse keeps a guest's headers from reaching beyond its own host.
func (v *visit) cleanResponse(h http.Header) {
	rewrite(h, "Set-Cookie", func(value string) string {
		pair, attributes, _ := strings.Cut(value, ";")
		if isOwnCookie(pair) {
			return ""
		}
		attributes = without(attributes, ";", func(attribute string) bool {
			name, _, _ := strings.Cut(attribute, "=")
			return strings.EqualFold(strings.TrimSpace(name), "Domain")
		})
		return strings.TrimSuffix(pair+"; "+attributes, "; ")
	})
	// Browsers clear the cookies of the whole site.
	rewrite(h, "Clear-Site-Data", func(value string) string {
		return without(value, ",", func(kind string) bool {
			return strings.Contains(kind, "*") || strings.Contains(strings.ToLower(kind), "cookies")
		})
	})
	delete(h, client.RequestIDHeader) // the guest's; hob's is set as the answer begins
	for name := range h {
		// These give orders to a reverse proxy, or send the host's later visitors elsewhere.
		if strings.HasPrefix(name, "X-Accel-") && name != "X-Accel-Buffering" || name == "X-Sendfile" || name == "Alt-Svc" {
			delete(h, name)
		}
	}
	if v.passage != nil && v.passage.OnOwnHost {
		confine(h)
	} else if v.by.isKnown() {
		h.Add("Cache-Control", "private") // a cache in front does not know hob's credentials for what they are
	}
	if v.by.pass {
		h.Add("Content-Security-Policy", "frame-ancestors 'self'")
		h.Set("Cross-Origin-Resource-Policy", "same-origin")
	}
}

// rewrite drops the values for which change returns nothing.
func rewrite(h http.Header, name string, change func(string) string) {
	var kept []string
	for _, value := range h[name] {
		if value = change(value); value != "" {
			kept = append(kept, value)
		}
	}
	if delete(h, name); kept != nil {
		h[name] = kept
	}
}

func without(list, separator string, unwanted func(string) bool) string {
	return strings.TrimSpace(strings.Join(slices.DeleteFunc(strings.Split(list, separator), unwanted), separator))
}
