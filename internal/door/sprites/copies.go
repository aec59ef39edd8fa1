package sprites

import (
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"

	"github.com/hob/hob/client"
	"github.com/hob/hob/internal/policy"
	"github.com/hob/hob/internal/sprite"
)

func (d *door) copyRoutes() {
	d.route(policy.ToMake, "POST", oneSprite+"/fork", d.fork)
	d.route(policy.ToUse, "GET", oneSprite+"/export", d.export)
	d.route(policy.ToMake, "POST", "/v1/import", d.importSprite)
	d.route(policy.ToRead, "GET", "/v1/deleted", d.listDeleted)
	d.route(policy.ToUse, "DELETE", oneDeletedSprite, d.purgeDeleted)
	d.route(policy.ToMake, "POST", oneDeletedSprite+"/undelete", d.undelete)
}

func (d *door) fork(r *request) error {
	var body client.ForkRequest
	if err := r.decodeWithoutNetwork(&body); err != nil {
		return err
	}
	for _, name := range body.Names {
		if err := r.mayUse(name); err != nil {
			return err
		}
	}
	forks, err := d.Sprites.Fork(r.Context(), r.sprite, body.Names, sprite.ForkOptions{Checkpoint: body.Checkpoint, DiskOnly: body.DiskOnly})
	var result client.ForkResult
	var names []string
	for _, info := range forks {
		result.Sprites, names = append(result.Sprites, d.spriteBody(r, info)), append(names, info.Name)
	}
	if err != nil && len(names) > 0 {
		return fmt.Errorf("%w (these were made all the same: %s)", err, strings.Join(names, ", "))
	} else if err != nil {
		return err
	}
	return r.reply(http.StatusCreated, result)
}

func (d *door) export(r *request) error {
	checkpoints, begun := r.query.flag("checkpoints", true), false
	if r.query.err != nil {
		return r.query.err
	}
	end, err := d.transfers.begin(r.caller)
	if err != nil {
		return err
	}
	defer end()
	err = d.Sprites.Export(r.Context(), r.sprite, checkpoints, func(warning string) io.Writer {
		if begun = true; warning != "" {
			r.w.Header().Set("Hob-Warning", url.QueryEscape(warning))
		}
		r.w.Header().Set("Content-Type", "application/octet-stream")
		r.w.Header().Set("Content-Disposition", `attachment; filename="`+r.sprite.Name+`.hob"`)
		return &pacedReply{w: r.w}
	})
	if err != nil && begun {
		if r.Context().Err() == nil {
			d.Log.ErrorContext(r.Context(), "an export failed", "sprite", r.sprite.Name, "error", err)
		}
		panic(http.ErrAbortHandler) // only a broken reply can say so now
	}
	return err
}

func (d *door) importSprite(r *request) error {
	end, err := d.transfers.begin(r.caller)
	if err != nil {
		return err
	}
	defer end()
	file := &pacedBody{body: patientBody{r}}
	info, err := d.Sprites.Import(r.Context(), sprite.Ref{Org: r.caller.Org, Name: r.query.Get("name")}, file, r.mayUse)
	if err != nil && file.failure != nil {
		return file.failure
	}
	return d.replySprite(r, http.StatusCreated, info, err)
}

func (d *door) listDeleted(r *request) error {
	prefix, visible := r.visiblePrefix()
	deleted, more, err := d.Sprites.Trash(r.Context(), r.caller.Org, prefix)
	if err != nil {
		return err
	}
	body := client.DeletedList{Sprites: []client.DeletedSprite{}, HasMore: more && visible}
	for _, s := range deleted {
		if visible {
			body.Sprites = append(body.Sprites, client.DeletedSprite{
				ID: s.ID, Name: s.Name, UsedBytes: s.UsedBytes, DeletedAt: wireTime(s.DeletedAt), KeepUntil: wireTime(s.KeepUntil),
			})
		}
	}
	return r.reply(http.StatusOK, body)
}

func (d *door) purgeDeleted(r *request) error {
	return r.replyDone(d.Sprites.Purge(r.Context(), r.sprite, r.query.Get("id")))
}

func (d *door) undelete(r *request) error {
	var body client.UndeleteRequest
	if err := r.decode(&body); err != nil {
		return err
	}
	if err := r.mayUse(body.As); err != nil && body.As != "" {
		return err
	}
	info, err := d.Sprites.Undelete(r.Context(), r.sprite, body.ID, body.As)
	return d.replySprite(r, http.StatusCreated, info, err)
}
