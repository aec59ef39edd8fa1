package e2b

import (
	"context"
	"crypto/subtle"
	"errors"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hob/hob/internal/door/e2b/envd"
	"github.com/hob/hob/internal/ingress"
	"github.com/hob/hob/internal/sandbox"
	"github.com/hob/hob/internal/sprite"
)

const (
	trafficTokenHeader = "E2b-Traffic-Access-Token"
	portVariable       = "${PORT}"

	// portHold is for programs that start a server, wait as long as it takes on E2B, and ask once. Others poll, and
	// need their 502 within the 5 s that httpx waits.
	portHold        = 4 * time.Second
	interpreterHold = time.Minute
)

func hasHeaderToken(r *http.Request, header, token string) bool {
	return token != "" && subtle.ConstantTimeCompare([]byte(r.Header.Get(header)), []byte(token)) == 1
}

// servePort answers traffic for a port of the user's.
func (d *Door) servePort(w http.ResponseWriter, r *http.Request, box sandbox.Sandbox, port int) {
	if box.Network.Private && !hasHeaderToken(r, trafficTokenHeader, box.TrafficToken) {
		d.refuseTraffic(w, r, trafficRefusal{
			SandboxID: box.ID, Code: http.StatusForbidden,
			Message: "The sandbox allows no public traffic. Send its trafficAccessToken in the header " + trafficTokenHeader + ".",
		})
		return
	}
	d.forward(w, r, box, port)
}

// forward carries a request that has been authorised to a guest's port, without the sandbox's tokens, and answers any
// failure. It resumes a sandbox that allows this. If the answer breaks off, it panics with http.ErrAbortHandler.
func (d *Door) forward(w http.ResponseWriter, r *http.Request, box sandbox.Sandbox, port int) {
	_, _, byHost := d.Ingress.SandboxAt(r.Host)
	p := ingress.Passage{
		Settings: box.Settings, Port: port, Hold: interpreterHold, OnOwnHost: !byHost, To: envd.TrafficTo(box),
		Owner:    hasHeaderToken(r, trafficTokenHeader, box.TrafficToken),
		Withhold: []string{trafficTokenHeader},
	}
	if hasHeaderToken(r, "X-Access-Token", box.AccessToken) { // any other is the application's own
		p.Withhold = append(p.Withhold, "X-Access-Token")
	}
	if !isOwnPort(port) {
		p.Hold, p.TLS = portHold, slices.Contains(box.Network.HTTPSPorts, port)
		p.Host = strings.ReplaceAll(box.Network.MaskHost, portVariable, strconv.Itoa(port))
	}
	p.Using = func(ctx context.Context, use func(context.Context, sprite.Computer) error) error {
		return d.Sandboxes.Use(ctx, box, "url", func(ctx context.Context, c sprite.Computer) error {
			if port == interpreterPort {
				addVariables(r, box, c)
			}
			return use(ctx, c)
		})
	}
	p.Fail = func(f ingress.Failure) {
		why := trafficRefusal{SandboxID: box.ID, Port: port, Code: f.Status, Message: f.Message}
		if errors.Is(f.Err, sandbox.ErrNotRunning) || errors.Is(f.Err, sprite.ErrNotFound) {
			why = sandboxNotFound(box.ID)
		} else if f.Closed {
			why.Message = "The sandbox is running but port is not open"
		}
		why.write(w, r)
	}
	d.Ingress.Carry(w, r, p)
}
