package ingress

import (
	"context"
	"errors"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/hob/hob/internal/catalog"
	"github.com/hob/hob/internal/cluster/route"
	"github.com/hob/hob/internal/guest"
	"github.com/hob/hob/internal/sprite"
)

// Using keeps a sprite awake during use, whose context it ends when the visit may not go on.
type Using func(ctx context.Context, use func(context.Context, sprite.Computer) error) error

// Passage is the way to a port for a visitor whom another door has let in.
type Passage struct {
	Settings sprite.Settings
	Port     int
	To       route.To // in a fleet, the node that is to call Using
	Using    Using
	Owner    bool          // it showed a credential, so it may take the seats that strangers cannot
	Hold     time.Duration // for a port that nothing listens on
	Host     string        // replaces the request's, unless it is empty
	TLS      bool          // the guest's server speaks it
	Withhold []string      // headers that the guest must not get
	// OnOwnHost says that the request came to a host of the server's, so the answer must leave no mark in a browser.
	OnOwnHost bool
	// Fail answers a request that the guest did not.
	Fail func(Failure)
}

// Failure is why a Passage led nowhere, in words that any visitor may be told.
type Failure struct {
	Err     error // not for the visitor
	Status  int
	Message string
	Closed  bool // nothing listens on the port
}

// Carry serves a request within the limits of sprites' URLs, and with the same care of its headers.
func (in *Ingress) Carry(w http.ResponseWriter, r *http.Request, p Passage) {
	v := &visit{in: in, w: w, r: r, asked: r, host: hostOf(r.Host), from: in.visitorAddress(r), passage: &p, by: admission{owner: p.Owner}}
	v.place = place{address: address{sprite.Ref{Org: p.Settings.Org, Name: p.Settings.Name}, p.Port}, settings: p.Settings}
	defer func() { in.crowd.leave(v.seats...) }()
	if err := v.checkForm(); err != nil {
		v.end(err)
	} else if !v.arrive() {
		v.end(errServerBusy)
	} else {
		v.end(v.carry(p.Using))
	}
}

func (p *Passage) rewrite(out *http.Request) {
	for _, name := range p.Withhold {
		out.Header.Del(name)
	}
	if p.Host != "" {
		out.Host = p.Host
	}
	if p.TLS {
		out.URL.Scheme = "https"
	}
}

func confine(h http.Header) {
	for _, name := range []string{"Set-Cookie", "Clear-Site-Data", "Strict-Transport-Security", "Nel", "Report-To", "Cdn-Cache-Control", "Surrogate-Control"} {
		delete(h, name)
	}
	h.Set("Cache-Control", "no-store")
	h.Add("Content-Security-Policy", "sandbox")
}

func (v *visit) failure(err error) Failure {
	if known, ok := errors.AsType[*page](err); ok {
		return Failure{Err: err, Status: known.status, Message: known.Title + ". " + known.Text}
	} else if deaf, ok := errors.AsType[*notListening](err); ok {
		return Failure{Err: err, Status: http.StatusBadGateway, Message: deaf.Error(), Closed: true}
	}
	v.in.Log.DebugContext(v.r.Context(), "a visit failed", "host", v.host, "error", err)
	if _, ok := errors.AsType[badAnswer](err); ok && !guest.HasCode(err, guest.CodeLimit) {
		return Failure{Err: err, Status: http.StatusBadGateway, Message: "The application closed the connection, or speaks another protocol on this port."}
	}
	return Failure{Err: err, Status: http.StatusServiceUnavailable, Message: "It cannot be reached now. Try again in a moment."}
}

// SandboxAt reads a Host of the form PORT-ID.DOMAIN. No sprite has such a host, whether or not the sandbox exists.
func (s Site) SandboxAt(authority string) (id string, port int, ok bool) {
	host := hostOf(authority)
	label, ok := strings.CutSuffix(host, "."+s.Domain)
	if !ok || s.IsAPIHost(host) {
		return "", 0, false
	}
	return parseSandboxLabel(label)
}

func parseSandboxLabel(label string) (id string, port int, ok bool) {
	digits, id, _ := strings.Cut(label, "-")
	number, err := strconv.ParseUint(digits, 10, 16)
	return id, int(number), err == nil && digits[0] != '0' && catalog.IsSandboxID(id)
}

func isSandboxLabel(label string) bool {
	_, _, ok := parseSandboxLabel(label)
	return ok
}
