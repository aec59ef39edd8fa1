package sprites

import (
	"cmp"
	"encoding/json"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/hob/hob/client"
	"github.com/hob/hob/internal/policy"
)

func (d *door) privilegesRoutes() {
	const path = oneSprite + "/policy/privileges"
	d.route(policy.ToRead, "GET", path, func(r *request) error {
		info, err := d.Sprites.Get(r.Context(), r.sprite)
		if err != nil {
			return err
		}
		return r.reply(http.StatusOK, client.PrivilegesPolicy(info.Privileges))
	})
	d.route(policy.ToUse, "POST", path, d.setPrivileges)
	d.route(policy.ToUse, "DELETE", path, func(r *request) error {
		return r.replyDone(d.Sprites.SetPrivileges(r.Context(), r.sprite, policy.Privileges{}))
	})
}

func (d *door) setPrivileges(r *request) error {
	var text json.RawMessage
	if err := r.decode(&text); err != nil {
		return err
	}
	privileges, err := parsePrivileges(text)
	if err != nil {
		return err
	}
	return r.replyDone(d.Sprites.SetPrivileges(r.Context(), r.sprite, privileges))
}

// parsePrivileges takes no mistake for the empty policy, which would lift every limit.
func parsePrivileges(text []byte) (none policy.Privileges, err error) {
	var body client.PrivilegesPolicy
	var fields map[string]json.RawMessage
	if err := cmp.Or(decodeJSON(text, &body), decodeJSON(text, &fields)); err != nil {
		return none, err
	} else if fields == nil {
		return none, badRequest("the body is empty; send the policy, or use DELETE to remove it")
	}
	privileges := policy.Privileges(body)
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		switch folded := strings.ToLower(name); {
		case slices.Contains([]string{"profile", "devices", "nonewprivileges"}, folded):
		case strings.HasPrefix(strings.NewReplacer("_", "", "-", "").Replace(folded), "nonewpriv"):
			return none, badRequest("the field %.80q must be spelt noNewPrivileges", name)
		case privileges.Profile == "" && privileges.Key() == "":
			return none, badRequest("the field %.80q is unknown, and without it the policy limits nothing; the fields are profile, devices and noNewPrivileges", name)
		}
	}
	return privileges, nil
}
