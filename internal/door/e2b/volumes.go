package e2b

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"net/http"
	"regexp"
	"strings"

	"github.com/hob/hob/internal/auth"
	"github.com/hob/hob/internal/catalog"
	"github.com/hob/hob/internal/guest"
	"github.com/hob/hob/internal/policy"
	"github.com/hob/hob/internal/sandbox"
	"github.com/hob/hob/internal/seal"
	"github.com/hob/hob/internal/sprite"
)

// Volumes are the parts of the routes for volumes.
type Volumes struct {
	*sprite.Volumes
	Sprites *sprite.Manager
	Keys    *seal.Keyring
}

type volumeMount struct {
	Name string `json:"name"`
	Path string `json:"path"`
}

type volumeBody struct {
	VolumeID string `json:"volumeID"`
	Name     string `json:"name"`
	Token    string `json:"token,omitempty"`
}

func (d *Door) volumeRoutes() {
	d.route(policy.ToKeep, "POST /volumes", d.createVolume)
	d.route(policy.ToRead, "GET /volumes", d.listVolumes)
	d.route(policy.ToRead, "GET /volumes/{id}", d.getVolume)
	d.route(policy.ToKeep, "DELETE /volumes/{id}", d.removeVolume)
	d.volumeContentRoutes()
}

var (
	e2bVolumeName = regexp.MustCompile(`^[a-zA-Z0-9_-]{1,128}$`)
	ownVolumeName = regexp.MustCompile(`^[a-z0-9][a-z0-9-]*`)
)

// volumeNameFor returns hob's name for the volume that a caller with that prefix calls name, and the alias that it needs
// if the two differ by more than the prefix. A hash then follows the part that hob's names allow, so that the volume
// falls under no prefix that its alias lacks: Team_x is not for the holder of team-.
func volumeNameFor(prefix, name string) (own, alias string, err error) {
	const maxOwn, hashSize = 63, 10
	if !e2bVolumeName.MatchString(name) {
		return "", "", refuse(http.StatusBadRequest, "the volume name %.80q is not valid: use 1 to 128 letters, digits, underscores and hyphens", name)
	}
	alias = prefix + name
	kept := ownVolumeName.FindString(alias)
	if kept == alias && len(alias) <= maxOwn && !strings.HasSuffix(alias, "-") {
		return alias, "", nil
	}
	kept = kept[:min(len(kept), maxOwn-hashSize)]
	sum := sha256.Sum256([]byte(alias))
	rest := strings.TrimLeft(strings.ReplaceAll(strings.ToLower(alias[len(kept):]), "_", "-"), "-")
	own = kept + hex.EncodeToString(sum[:])[:hashSize] + "-" + rest
	return strings.TrimRight(own[:min(len(own), maxOwn)], "-"), alias, nil
}

// volumeNameAs undoes volumeNameFor.
func volumeNameAs(caller auth.Principal, own, alias string) string {
	return strings.TrimPrefix(cmp.Or(alias, own), caller.Scope())
}

func (d *Door) replyVolume(r *request, status int, head catalog.Head) error {
	return r.reply(status, volumeBody{head.ID, volumeNameAs(r.caller, head.Volume.Name, head.Volume.Alias), d.volumeToken(r.caller, head.ID)})
}

func (d *Door) createVolume(r *request) error {
	var body struct {
		Name string `json:"name"`
	}
	if err := r.decode(&body); err != nil {
		return err
	}
	name, alias, err := volumeNameFor(r.caller.Scope(), body.Name)
	if err != nil {
		return err
	}
	info, err := d.Volumes.Create(r.Context(), sprite.Ref{Org: r.caller.Org, Name: name}, sprite.VolumeOptions{Alias: alias, Disposable: true})
	if err != nil {
		return err
	}
	return d.replyVolume(r, http.StatusCreated, info.Head)
}

func (d *Door) listVolumes(r *request) error {
	infos, err := d.Volumes.List(r.Context(), r.caller.Org, "", false)
	if err != nil {
		return err
	}
	listed := []volumeBody{}
	for _, info := range infos {
		listed = append(listed, volumeBody{VolumeID: info.Head.ID, Name: volumeNameAs(r.caller, info.Volume.Name, info.Volume.Alias)})
	}
	return r.reply(http.StatusOK, listed)
}

func (d *Door) getVolume(r *request) error {
	head, err := d.Volumes.ByID(r.Context(), r.caller.Org, r.PathValue("id"))
	if err != nil {
		return err
	}
	return d.replyVolume(r, http.StatusOK, head)
}

func (d *Door) removeVolume(r *request) error {
	if err := d.Volumes.RemoveByID(r.Context(), r.caller.Org, r.PathValue("id")); err != nil {
		return err
	}
	return r.noContent()
}

// mountVolumes gives a new sandbox its volumes. The caller kills it if that fails.
func (d *Door) mountVolumes(r *request, box sandbox.Sandbox, mounts []volumeMount) error {
	for _, want := range mounts {
		name, _, err := volumeNameFor(r.caller.Scope(), want.Name)
		if err != nil {
			return err
		}
		mount, err := d.Volumes.Attach(r.Context(), box.Ref(), name, want.Path, false)
		if err == nil {
			err = d.Sandboxes.Use(r.Context(), box, "volume", func(ctx context.Context, c sprite.Computer) error {
				return giveVolume(ctx, c.Agent, mount.ID, box.User)
			})
		}
		if err != nil {
			answer := refusalOf(err)
			if answer.Code < http.StatusInternalServerError { // to a client, a 404 here would be about the template
				answer = &refusal{http.StatusBadRequest, answer.Message}
			}
			return refuse(answer.Code, "volumeMounts cannot be honoured for %q: %s", want.Name, answer.Message)
		}
	}
	return nil
}

// giveVolume makes the top folder the user's, since each image has its own numbers for its users.
func giveVolume(ctx context.Context, agent *guest.Client, id, user string) error {
	account, err := agent.Account(ctx, user)
	if err != nil {
		return err
	}
	owner := guest.Chown{At: guest.Location{Path: "/"}, User: decimalOrEmpty(&account.UID), Group: decimalOrEmpty(&account.GID)}
	return agent.Within(guest.Scope{Volume: id}).Chown(ctx, owner)
}

// volumeMountsOf is for a sandbox's detail, and its entry in a list.
func volumeMountsOf(caller auth.Principal, mounts []sprite.Mount) []volumeMount {
	listed := []volumeMount{}
	for _, m := range mounts {
		if caller.Allows(m.Name) {
			listed = append(listed, volumeMount{volumeNameAs(caller, m.Name, m.Alias), m.Path})
		}
	}
	return listed
}
