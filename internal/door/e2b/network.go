package e2b

import (
	"bytes"
	"encoding/json"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/hob/hob/internal/catalog"
	"github.com/hob/hob/internal/policy"
	"github.com/hob/hob/internal/sandbox"
	"github.com/hob/hob/internal/sprite"
	"github.com/hob/hob/internal/vault"
)

const (
	maxHTTPSPorts = 128
	maxMaskHost   = 260
)

// Network is the parts of the routes for network rules and secrets.
type Network struct {
	Sprites *sprite.Manager
	Vault   *vault.Vault

	guesses *guesses
}

// networkFields are those of a create.
type networkFields struct {
	AllowInternetAccess *bool           `json:"allow_internet_access,omitempty"`
	Network             json.RawMessage `json:"network,omitempty"`
	// Misspelt is as a sandbox's detail spells it. To ignore it would leave the sandbox open.
	Misspelt *bool `json:"allowInternetAccess,omitempty"`
}

// outboundFields are those that can be replaced later.
type outboundFields struct {
	AllowOut    []string    `json:"allowOut,omitempty"`
	DenyOut     []string    `json:"denyOut,omitempty"`
	DNSServers  []string    `json:"dnsServers,omitzero"`
	Rules       headerRules `json:"rules,omitempty"`
	EgressProxy any         `json:"egressProxy,omitempty"`
}

type inboundFields struct {
	AllowPublicTraffic   *bool  `json:"allowPublicTraffic,omitempty"`
	ExposeLocalhostPorts *bool  `json:"exposeLocalhostPorts,omitempty"`
	MaskRequestHost      string `json:"maskRequestHost,omitempty"`
	HTTPSPorts           []int  `json:"httpsPorts,omitempty"`
}

func (d *Door) networkRoutes() {
	d.Network.guesses = newGuesses()
	d.route(policy.ToUse, "PUT /sandboxes/{id}/network", d.replaceNetwork)
	d.secretRoutes()
}

// applyNetwork puts a create's rules in the settings of a sandbox that does not exist yet.
func (d *Door) applyNetwork(r *request, fields networkFields, settings *sprite.Settings) (err error) {
	var asked struct {
		outboundFields
		inboundFields
	}
	if fields.Misspelt != nil {
		return refuse(http.StatusBadRequest, "allowInternetAccess is written allow_internet_access in a request")
	} else if err := unmarshalStrictly("network", fields.Network, &asked); err != nil {
		return err
	}
	record := &settings.Sandbox.Network
	if *record, err = asked.inbound(); err != nil {
		return err
	}
	out, err := asked.outbound(r.caller.Scope(), fields.AllowInternetAccess)
	settings.Network, record.Asked, record.Injections = out.policy, out.asked, out.injections
	return err
}

func (f inboundFields) inbound() (record catalog.SandboxNetwork, err error) {
	mask := strings.ReplaceAll(f.MaskRequestHost, portVariable, "1")
	_, notHost := url.Parse("//" + mask)
	switch {
	case f.ExposeLocalhostPorts != nil && !*f.ExposeLocalhostPorts:
		return record, refuse(http.StatusNotImplemented,
			"network.exposeLocalhostPorts cannot be false, since hob reaches every port through the sandbox's loopback; set allowPublicTraffic to false instead")
	case len(f.MaskRequestHost) > maxMaskHost || notHost != nil || !httpguts.ValidHostHeader(mask) || strings.Contains(mask, "$") || strings.HasPrefix(mask, ":"):
		return record, refuse(http.StatusBadRequest, "network.maskRequestHost must be an ASCII host of at most %d bytes with no scheme or path, such as localhost:%s", maxMaskHost, portVariable)
	case len(f.HTTPSPorts) > maxHTTPSPorts || slices.ContainsFunc(f.HTTPSPorts, func(port int) bool { return port < 1 || port > 65535 || isOwnPort(port) }):
		return record, refuse(http.StatusBadRequest, "network.httpsPorts takes up to %d ports from 1 to 65535, other than those of envd and the code interpreter", maxHTTPSPorts)
	}
	return catalog.SandboxNetwork{Private: f.AllowPublicTraffic != nil && !*f.AllowPublicTraffic, MaskHost: f.MaskRequestHost, HTTPSPorts: f.HTTPSPorts}, nil
}

// outbound is outboundFields as hob keeps them.
type outbound struct {
	asked      catalog.SandboxRules
	policy     policy.Network
	injections policy.Injections
}

func (f outboundFields) outbound(prefix string, internet *bool) (out outbound, err error) {
	if f.EgressProxy != nil {
		return out, refuse(http.StatusNotImplemented,
			"network.egressProxy is not supported, since hob speaks no SOCKS5; the server's operator can send sandboxes through an HTTP proxy with a forward")
	}
	out.asked = catalog.SandboxRules{Allow: f.AllowOut, Deny: f.DenyOut, DNSServers: f.DNSServers, Internet: internet}
	if out.policy, err = policyOf(out.asked); err == nil {
		out.injections, err = f.Rules.injections(prefix)
	}
	if err != nil {
		return outbound{}, refuse(http.StatusBadRequest, "network.%v", err)
	}
	return out, nil
}

func (d *Door) replaceNetwork(r *request) error {
	box, err := d.sandboxOf(r)
	if err != nil {
		return err
	}
	var body struct {
		outboundFields
		AllowInternetAccess *bool `json:"allow_internet_access"`
	}
	if err := r.decodeStrictly(&body); err != nil {
		return err
	}
	out, err := body.outbound(r.caller.Scope(), body.AllowInternetAccess)
	if err != nil {
		return err
	}
	var replaced bool
	err = d.Network.Sprites.UpdateOutbound(r.Context(), box.Ref(), func(s *sprite.Settings) {
		if replaced = s.ID == box.Settings.ID && s.Sandbox != nil; replaced {
			record := *s.Sandbox
			record.Network.Asked, record.Network.Injections = out.asked, out.injections
			// A program's routine update must not undo a person's `hob net block`.
			s.Sandbox, s.Network = &record, policy.Network{Rules: out.policy.Rules, BlockAll: s.Network.BlockAll}
		}
	})
	switch {
	case err != nil:
		return err
	case !replaced:
		return refuse(http.StatusNotFound, "the sandbox %s has gone", box.ID)
	}
	return r.noContent()
}

// decodeStrictly is for a body that holds only settings of security, of which none may be ignored.
func (r *request) decodeStrictly(into any) error {
	var body json.RawMessage
	if err := r.decode(&body); err != nil {
		return err
	} else if len(body) == 0 || body[0] != '{' {
		return refuse(http.StatusBadRequest, "the body must be a JSON object")
	}
	return unmarshalStrictly("the body", body, into)
}

func unmarshalStrictly(what string, text json.RawMessage, into any) error {
	if len(text) == 0 {
		return nil
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(into); err != nil {
		return refuse(http.StatusBadRequest, "%s is not valid: %.300s; hob ignores nothing here, since it may bear on security", what, strings.TrimPrefix(err.Error(), "json: "))
	}
	return nil
}

// networkDetail is embedded in a sandbox's detail.
type networkDetail struct {
	AllowInternetAccess *bool `json:"allowInternetAccess,omitempty"`
	Network             struct {
		outboundFields
		inboundFields
		// Policy is set once it has been changed natively, after which the lists are only its outline.
		Policy *policy.Network `json:"hobPolicy,omitempty"`
	} `json:"network"`
}

func networkDetailOf(box sandbox.Sandbox) (detail networkDetail) {
	record, shown := box.Network, &detail.Network
	rules := record.Asked
	if !describes(rules, box.Settings.Network) {
		rules, shown.Policy = outlineOf(box.Settings.Network), &box.Settings.Network
	}
	detail.AllowInternetAccess = rules.Internet
	shown.outboundFields = outboundFields{AllowOut: rules.Allow, DenyOut: rules.Deny, DNSServers: rules.DNSServers, Rules: headerRulesOf(record.Injections)}
	shown.inboundFields = inboundFields{AllowPublicTraffic: new(!record.Private), MaskRequestHost: record.MaskHost, HTTPSPorts: record.HTTPSPorts}
	return detail
}

// domain is what follows PORT-ID in a sandbox's hosts.
func (d *Door) domain() string {
	origin, _ := url.Parse(d.Ingress.Origin(d.Ingress.Domain))
	return origin.Host
}
