package broker

import (
	"errors"
	"maps"
	"net/http"
	"net/http/httptrace"
	"net/textproto"
	"net/url"
	"strings"
	"sync"
	"time"

	"golang.org/x/net/http/httpguts"
)

const maxInterimReplies = 16

var (
	hopByHop = []string{"Connection", "Proxy-Connection", "Keep-Alive", "Proxy-Authenticate", "Proxy-Authorization", "Te", "Trailer", "Transfer-Encoding", "Upgrade"}
	// rerouting lists the headers by which some servers serve another host or path than the one that was judged.
	rerouting = []string{
		"Forwarded", "X-Forwarded-Host", "X-Forwarded-Server", "X-Forwarded-Prefix", "X-Forwarded-Uri", "X-Host", "X-HTTP-Host-Override",
		"X-Original-URL", "X-Original-URI", "X-Rewrite-URL",
	}
)

func removeHopByHop(header http.Header) {
	for name := range strings.SplitSeq(strings.Join(header["Connection"], ","), ",") {
		header.Del(textproto.TrimString(name))
	}
	for _, name := range hopByHop {
		delete(header, name)
	}
}

// forward sends the request, once: a redirect is the guest's to follow.
func (x *exchange) forward() error {
	out, err := x.outgoing()
	if err != nil {
		return err
	}
	var wanted *byteRange
	if len(x.masks) > 0 {
		out.Header.Set("Accept-Encoding", "identity")
		wanted = widenRange(out, x.masks.longest())
	}
	resp, err := x.roundTrip(out)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	x.progress()
	if resp.StatusCode == http.StatusUnauthorized {
		for _, u := range x.uses {
			x.broker.opts.Connections.Rejected(x.caller.Subject().Org, u.connection.ID, u.secret)
		}
	}
	switch {
	case resp.StatusCode == http.StatusUnauthorized && x.protocol != nil: // or the guest's client would try to sign in
		return refuse(http.StatusBadGateway, "credential_unavailable", "the server refused the credential of the connector %q; "+
			"try again, and if that fails have its owner renew it with `hob connector update`", x.uses[0].connection.Name)
	case resp.StatusCode == http.StatusSwitchingProtocols && out.Header.Get("Upgrade") != "":
		return x.tunnel(resp)
	case resp.StatusCode < http.StatusOK:
		return errors.New("it answered with a status that the request did not allow")
	}
	return x.reply(resp, wanted)
}

func (x *exchange) outgoing() (*http.Request, error) {
	r := x.r
	target := &url.URL{Scheme: x.to.scheme(), Host: x.to.authority(), RawQuery: strings.ReplaceAll(r.URL.RawQuery, "#", "%23"), ForceQuery: r.URL.ForceQuery}
	target.RawPath = x.pathWith(func(u *use) string { return url.PathEscape(u.secret.Reveal()) })
	target.Path, _ = url.PathUnescape(target.RawPath) // each of its parts was escaped by this package or by net/url
	out := &http.Request{Method: r.Method, URL: target, Header: r.Header.Clone(), ContentLength: r.ContentLength}
	if r.ContentLength != 0 {
		out.Body, out.Trailer = x.body, r.Trailer
		// A server that leaves a body unread would take it for the start of the next request, secret and all.
		out.Close = r.Method == http.MethodGet || r.Method == http.MethodHead || r.Method == http.MethodOptions || r.Method == http.MethodDelete
	}
	removeHopByHop(out.Header)
	if httpguts.HeaderValuesContainsToken(r.Header["Te"], "trailers") {
		out.Header.Set("Te", "trailers")
	}
	// Any other upgrade, such as to h2c, would carry requests that no rule sees.
	if r.ProtoMajor == 1 && r.ContentLength == 0 && isWebSocket(r.Header) {
		out.Header.Set("Connection", "Upgrade")
		out.Header.Set("Upgrade", "websocket")
		out.Header.Del("Sec-WebSocket-Extensions") // compressed frames could not be masked
	}
	if out.Header["User-Agent"] == nil {
		out.Header.Set("User-Agent", "") // which sends none
	}
	if len(x.uses) > 0 || len(x.injected.headers) > 0 {
		for _, name := range rerouting {
			deleteHeader(out.Header, name)
		}
	}
	err := x.attachSecrets(out)
	x.injected.apply(out.Header) // last, so that no placeholder in a value draws a connector's secret
	return out, err
}

// roundTrip passes on interim replies, and logs a request whose answer is slow to begin.
func (x *exchange) roundTrip(out *http.Request) (*http.Response, error) {
	var mu sync.Mutex
	var isOver bool
	var interim int
	defer time.AfterFunc(x.broker.limits.unanswered, func() {
		mu.Lock()
		defer mu.Unlock()
		if !isOver {
			x.record(true, 0, "")
		}
	}).Stop()
	defer func() {
		mu.Lock()
		defer mu.Unlock()
		isOver = true
	}()
	trace := &httptrace.ClientTrace{Got1xxResponse: func(status int, header textproto.MIMEHeader) error {
		mu.Lock()
		defer mu.Unlock()
		if interim++; interim > maxInterimReplies {
			return errors.New("it sent too many interim replies")
		} else if isOver || status == http.StatusContinue || status == http.StatusSwitchingProtocols {
			return nil // the server says "continue" itself, when the body is first read
		} else if x.r.Header["Expect"] != nil {
			return nil // and might do so in the midst of this
		}
		maps.Copy(x.w.Header(), x.masks.header(http.Header(header)))
		removeHopByHop(x.w.Header())
		_ = x.control.SetWriteDeadline(time.Now().Add(x.broker.limits.head))
		x.w.WriteHeader(status)
		_ = x.control.SetWriteDeadline(time.Time{})
		clear(x.w.Header())
		return nil
	}}
	x.wasSent = true
	return x.via.RoundTrip(out.WithContext(httptrace.WithClientTrace(x.ctx, trace)))
}
