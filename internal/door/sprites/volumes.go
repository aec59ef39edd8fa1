package sprites

import (
	"cmp"
	"encoding/json"
	"math"
	"net/http"

	"github.com/hob/hob/client"
	"github.com/hob/hob/internal/policy"
	"github.com/hob/hob/internal/sprite"
)

// Volumes keeps named volumes.
type Volumes struct{ *sprite.Volumes }

func (d *door) volumeRoutes() {
	const oneVolume, oneDeleted, oneAttachment = "/v1/volumes/{volume}", "/v1/deleted-volumes/{volume}", oneSprite + "/volumes/{volume}"
	d.route(policy.ToKeep, "POST", "/v1/volumes", d.createVolume)
	d.route(policy.ToRead, "GET", "/v1/volumes", func(r *request) error { return d.listVolumes(r, false) })
	d.route(policy.ToRead, "GET", oneVolume, d.getVolume)
	d.route(policy.ToKeep, "PUT", oneVolume, d.growVolume)
	d.route(policy.ToKeep, "DELETE", oneVolume, d.removeVolume)
	d.route(policy.ToRead, "GET", "/v1/deleted-volumes", func(r *request) error { return d.listVolumes(r, true) })
	d.route(policy.ToKeep, "DELETE", oneDeleted, func(r *request) error { return r.replyDone(d.Volumes.Purge(r.Context(), r.volume())) })
	d.route(policy.ToKeep, "POST", oneDeleted+"/undelete", d.undeleteVolume)
	d.route(policy.ToKeep, "PUT", oneAttachment, d.attachVolume)
	d.route(policy.ToKeep, "DELETE", oneAttachment, d.detachVolume)
}

func (r *request) volume() sprite.Ref {
	return sprite.Ref{Org: r.caller.Org, Name: r.PathValue("volume")}
}

func attachmentBody(name string, m sprite.Mount) client.Attachment {
	return client.Attachment{Volume: m.Name, Sprite: name, Path: m.Path, ReadOnly: m.ReadOnly}
}

func attachmentsOf(info sprite.Info) (attachments []client.Attachment) {
	for _, m := range info.Volumes {
		attachments = append(attachments, attachmentBody(info.Name, m))
	}
	return attachments
}

func volumeBody(info sprite.VolumeInfo) client.Volume {
	head := info.Head
	body := client.Volume{
		ID: head.ID, Name: info.Volume.Name, SizeGB: int(info.Volume.SizeBytes >> 30), Attachments: []client.Attachment{},
		Disk: client.Disk{
			UsedBytes: info.Disk.UsedBytes, UnsyncedBytes: info.Disk.UnsyncedBytes,
			UnsyncedSeconds: math.Round(info.Disk.UnsyncedFor.Seconds()*1000) / 1000,
		},
		Host: head.OwnerName, Problem: info.Problem,
		CreatedAt: wireTime(head.CreatedAt), DeletedAt: wireTime(head.DeletedAt), KeepUntil: wireTime(head.KeepUntil),
	}
	for _, user := range info.Volume.Users {
		body.Attachments = append(body.Attachments, client.Attachment{Volume: body.Name, Sprite: user.Name, Path: user.Path, ReadOnly: user.ReadOnly})
	}
	for _, c := range info.Recoveries {
		body.Recoveries = append(body.Recoveries, client.VolumeRecovery{ID: c.ID, Comment: c.Comment, CreatedAt: wireTime(c.At)})
	}
	return body
}

func (r *request) replyVolume(status int, info sprite.VolumeInfo, err error) error {
	if err != nil {
		return err
	}
	return r.reply(status, volumeBody(info))
}

func (d *door) createVolume(r *request) error {
	var body client.VolumeRequest
	if err := r.decode(&body); err != nil {
		return err
	} else if body.Name == "" {
		return badRequest(`the body must give a name, such as {"name":"data"}`)
	}
	opts := sprite.VolumeOptions{SizeGB: body.SizeGB, From: body.From, Recovery: body.Recovery}
	info, err := d.Volumes.Create(r.Context(), sprite.Ref{Org: r.caller.Org, Name: body.Name}, opts)
	return r.replyVolume(http.StatusCreated, info, err)
}

func (d *door) listVolumes(r *request, deleted bool) error {
	infos, err := d.Volumes.List(r.Context(), r.caller.Org, r.query.Get("prefix"), deleted)
	if err != nil {
		return err
	}
	body := client.VolumeList{Volumes: []client.Volume{}}
	for _, info := range infos {
		body.Volumes = append(body.Volumes, volumeBody(info))
	}
	return r.reply(http.StatusOK, body)
}

func (d *door) getVolume(r *request) error {
	info, err := d.Volumes.Get(r.Context(), r.volume())
	return r.replyVolume(http.StatusOK, info, err)
}

func (d *door) growVolume(r *request) error {
	var body client.GrowVolumeRequest
	if err := r.decode(&body); err != nil {
		return err
	}
	info, err := d.Volumes.Grow(r.Context(), r.volume(), body.SizeGB)
	return r.replyVolume(http.StatusOK, info, err)
}

func (d *door) removeVolume(r *request) error {
	purge := r.query.flag("purge", false)
	if r.query.err != nil {
		return r.query.err
	}
	return r.replyDone(d.Volumes.Remove(r.Context(), r.volume(), purge))
}

func (d *door) undeleteVolume(r *request) error {
	var body client.UndeleteRequest
	if err := r.decode(&body); err != nil {
		return err
	}
	info, err := d.Volumes.Undelete(r.Context(), r.volume(), body.ID, body.As)
	return r.replyVolume(http.StatusCreated, info, err)
}

func (d *door) attachVolume(r *request) error {
	var text json.RawMessage
	var fields map[string]any
	var body client.AttachRequest
	if err := r.decode(&text); err != nil {
		return err
	} else if err := cmp.Or(decodeJSON(text, &fields), decodeJSON(text, &body)); err != nil {
		return err
	}
	for field := range fields {
		if field != "path" && field != "read_only" { // a misspelt read_only must not make a writer
			return badRequest(`an attachment has no field %.80q; it takes "path" and "read_only"`, field)
		}
	}
	mount, err := d.Volumes.Attach(r.Context(), r.sprite, r.volume().Name, body.Path, body.ReadOnly)
	if err != nil {
		return err
	}
	return r.reply(http.StatusOK, attachmentBody(r.sprite.Name, mount))
}

func (d *door) detachVolume(r *request) error {
	force := r.query.flag("force", false)
	if r.query.err != nil {
		return r.query.err
	}
	return r.replyDone(d.Volumes.Detach(r.Context(), r.sprite, r.volume().Name, force))
}
