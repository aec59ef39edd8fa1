package sprites

import (
	"cmp"
	"encoding/json"
	"net/http"
	"regexp"

	"github.com/hob/hob/client"
	"github.com/hob/hob/internal/egresslog"
	"github.com/hob/hob/internal/policy"
	"github.com/hob/hob/internal/sprite"
)

// Network is what its routes need.
type Network struct{ Log *egresslog.Log }

func (d *door) networkRoutes() {
	const path = oneSprite + "/policy/network"
	d.route(policy.ToRead, "GET", path, func(r *request) error {
		info, err := d.Sprites.Get(r.Context(), r.sprite)
		if err != nil {
			return err
		}
		return r.reply(http.StatusOK, networkPolicyBody(info.Network))
	})
	d.route(policy.ToUse, "POST", path, d.setNetwork)
	d.route(policy.ToUse, "PATCH", path, d.changeNetwork)
	d.route(policy.ToUse, "DELETE", path, func(r *request) error {
		return r.replyDone(d.Sprites.SetNetwork(r.Context(), r.sprite, policy.Network{}))
	})
	d.route(policy.ToRead, "GET", oneSprite+"/egress", d.egressLog)
	d.route(policy.ToRead, "GET", oneSprite+"/egress/suggest", d.suggestNetwork)
}

func networkPolicyBody(n policy.Network) client.NetworkPolicy {
	return client.NetworkPolicy{Rules: ruleBodies(n.Rules), BlockAll: n.BlockAll, ReportOnly: n.ReportOnly}
}

func ruleBodies(rules []policy.Rule) []client.NetworkRule {
	bodies := make([]client.NetworkRule, len(rules))
	for i, rule := range rules {
		bodies[i] = client.NetworkRule(rule)
	}
	return bodies
}

func rulesOf(bodies []client.NetworkRule) (rules []policy.Rule) {
	for _, body := range bodies {
		rules = append(rules, policy.Rule(body))
	}
	return rules
}

func parseNetwork(text []byte) (policy.Network, error) {
	body, err := client.ParseNetworkPolicy(text)
	var network policy.Network
	if err == nil {
		network, err = policy.Network{Rules: rulesOf(body.Rules), BlockAll: body.BlockAll, ReportOnly: body.ReportOnly}.Normal()
	}
	if err != nil {
		return policy.Network{}, badRequest("the network policy is not valid: %v", err)
	}
	return network, nil
}

func (d *door) setNetwork(r *request) error {
	var text json.RawMessage
	if err := r.decode(&text); err != nil {
		return err
	}
	network, err := parseNetwork(text)
	if err != nil {
		return err
	}
	return r.replyDone(d.Sprites.SetNetwork(r.Context(), r.sprite, network))
}

func (d *door) changeNetwork(r *request) error {
	var text json.RawMessage
	if err := r.decode(&text); err != nil {
		return err
	}
	body, err := client.ParseNetworkChange(text)
	if err != nil {
		return badRequest("the change is not valid: %v", err)
	}
	change := sprite.NetworkChange{Add: rulesOf(body.Add), Remove: rulesOf(body.Remove), BlockAll: body.BlockAll, ReportOnly: body.ReportOnly}
	done, err := d.Sprites.ChangeNetwork(r.Context(), r.sprite, change)
	if err != nil {
		return err
	}
	return r.reply(http.StatusOK, client.NetworkChanged{Policy: networkPolicyBody(done.Policy), Notes: done.Notes, Unmatched: ruleBodies(done.Unmatched)})
}

// decodeWithNetwork is decode for a new sprite. Other unknown fields are ignored, but not one that is meant as a
// network policy, since that would leave the sprite open.
func (r *request) decodeWithNetwork(into any) (network policy.Network, err error) {
	var text json.RawMessage
	var fields map[string]json.RawMessage
	if err := r.decode(&text); err != nil {
		return network, err
	} else if err := decodeJSON(text, &fields); err != nil {
		return network, err
	}
	for name, value := range fields {
		switch {
		case string(value) == "null":
		case name == "network_policy":
			network, err = parseNetwork(value)
		case meantAsNetwork.MatchString(name):
			return network, badRequest(`the field %.80q is unknown; give a network policy as "network_policy":{"rules":[]}`, name)
		}
	}
	return network, cmp.Or(err, decodeJSON(text, into))
}

// decodeWithoutNetwork is decode for a route that would otherwise seem to take a policy, and leave the sprite as it was.
func (r *request) decodeWithoutNetwork(into any) error {
	var text json.RawMessage
	var stray struct {
		Policy any `json:"network_policy"`
	}
	if err := r.decode(&text); err != nil {
		return err
	} else if decodeJSON(text, &stray) == nil && stray.Policy != nil {
		return badRequest("this route takes no network_policy; set it at /v1/sprites/%s/policy/network, which a fork inherits", r.sprite.Name)
	}
	return decodeJSON(text, into)
}

var meantAsNetwork = regexp.MustCompile(`(?i)^net|polic|^egress|^rules$|^block.?all$`)
