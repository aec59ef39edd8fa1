package e2b

import (
	"encoding/json"
	"net/url"

	"github.com/hob/hob/internal/sandbox"
	"github.com/hob/hob/internal/sprite"
)

// Network is the parts of the routes for network rules and secrets.
type Network struct{}

// networkFields are those of a create.
type networkFields struct {
	AllowInternetAccess *bool           `json:"allow_internet_access,omitempty"`
	Network             json.RawMessage `json:"network,omitempty"`
}

// networkDetail is embedded in a sandbox's detail.
type networkDetail struct{}

func (d *Door) networkRoutes() {}

// applyNetwork puts a create's rules in the settings of a sandbox that does not exist yet.
func (d *Door) applyNetwork(*request, networkFields, *sprite.Settings) error { return nil }

func networkDetailOf(sandbox.Sandbox) networkDetail { return networkDetail{} }

// domain is what follows PORT-ID in a sandbox's hosts.
func (d *Door) domain() string {
	origin, _ := url.Parse(d.Ingress.Origin(d.Ingress.Domain))
	return origin.Host
}
