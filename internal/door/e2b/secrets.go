package e2b

import (
	"cmp"
	"errors"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hob/hob/internal/policy"
	"github.com/hob/hob/internal/vault"
)

const maxSecretsPage = 100

type secretReply struct {
	ID          string            `json:"secretID"`
	Name        string            `json:"name"`
	Version     int               `json:"currentVersion"`
	Metadata    map[string]string `json:"metadata"`
	CreatedAt   time.Time         `json:"createdAt"`
	UpdatedAt   time.Time         `json:"updatedAt"`
	Randomized  bool              `json:"randomizedPlaceholder"`
	Placeholder string            `json:"placeholder,omitempty"`
}

func secretReplyOf(r *request, s vault.Secret, withPlaceholder bool) secretReply {
	reply := secretReply{s.ID, s.NameFor(r.caller), s.Version, s.Metadata, s.CreatedAt, s.UpdatedAt, s.Reference != s.Name, ""}
	if reply.Metadata == nil {
		reply.Metadata = map[string]string{}
	}
	if withPlaceholder && s.Owner == r.caller.Scope() { // another's would not work in the caller's rules
		reply.Placeholder = secretPlaceholder(s.Reference)
	}
	return reply
}

func (d *Door) secretRoutes() {
	route := func(need policy.Need, pattern string, handle func(*request) error) {
		d.route(need, pattern, func(r *request) error { return secretRefusal(handle(r)) })
	}
	route(policy.ToKeep, "POST /secrets", d.createSecret)
	route(policy.ToRead, "GET /secrets", d.listSecrets)
	route(policy.ToRead, "GET /secrets/{id}", d.getSecret)
	route(policy.ToKeep, "POST /secrets/{id}", d.updateSecret)
	route(policy.ToKeep, "DELETE /secrets/{id}", d.deleteSecret)
}

func secretRefusal(err error) error {
	for kind, status := range map[error]int{vault.ErrNotFound: http.StatusNotFound, vault.ErrInvalid: http.StatusBadRequest, vault.ErrConflict: http.StatusConflict} {
		if errors.Is(err, kind) {
			return refuse(status, "%v", err)
		}
	}
	return err
}

func (d *Door) createSecret(r *request) error {
	var body struct {
		Name       string            `json:"name"`
		Value      string            `json:"value"`
		Metadata   map[string]string `json:"metadata"`
		Randomized bool              `json:"randomizedPlaceholder"`
	}
	if err := r.decodeStrictly(&body); err != nil {
		return err
	}
	made, err := d.Network.Vault.Create(r.Context(), r.caller, vault.Draft{Name: body.Name, Value: body.Value, Metadata: body.Metadata, Random: body.Randomized})
	if err != nil {
		return err
	}
	return r.reply(http.StatusCreated, secretReplyOf(r, made, true))
}

func (d *Door) updateSecret(r *request) error {
	var body struct {
		Value    string            `json:"value"`
		Metadata map[string]string `json:"metadata"`
	}
	if err := r.decodeStrictly(&body); err != nil {
		return err
	}
	updated, err := d.Network.Vault.Update(r.Context(), r.caller, r.PathValue("id"), body.Value, body.Metadata)
	if err != nil {
		return err
	}
	return r.reply(http.StatusOK, secretReplyOf(r, updated, false))
}

func (d *Door) getSecret(r *request) error {
	withPlaceholder, err := strconv.ParseBool(cmp.Or(r.URL.Query().Get("includePlaceholder"), "true"))
	if err != nil {
		return refuse(http.StatusBadRequest, "includePlaceholder must be true or false")
	}
	found, err := d.Network.Vault.Get(r.Context(), r.caller, r.PathValue("id"))
	if err != nil {
		return err
	}
	return r.reply(http.StatusOK, secretReplyOf(r, found, withPlaceholder))
}

func (d *Door) deleteSecret(r *request) error {
	if err := d.Network.Vault.Delete(r.Context(), r.caller, r.PathValue("id")); err != nil {
		return err
	}
	return r.noContent()
}

// listSecrets goes by name, and the cursor is the last name of a page.
func (d *Door) listSecrets(r *request) error {
	limit, err := strconv.Atoi(cmp.Or(r.URL.Query().Get("limit"), strconv.Itoa(maxSecretsPage)))
	if err != nil || limit < 1 || limit > maxSecretsPage {
		return refuse(http.StatusBadRequest, "limit must be from 1 to %d", maxSecretsPage)
	}
	all, err := d.Network.Vault.List(r.Context(), r.caller)
	if err != nil {
		return err
	}
	page, after := []secretReply{}, r.URL.Query().Get("nextToken")
	for _, s := range all {
		if s.NameFor(r.caller) > after {
			page = append(page, secretReplyOf(r, s, true))
		}
	}
	slices.SortFunc(page, func(a, b secretReply) int { return strings.Compare(a.Name, b.Name) })
	if len(page) > limit {
		page = page[:limit]
		r.w.Header().Set("X-Next-Token", page[limit-1].Name)
	}
	return r.reply(http.StatusOK, page)
}
