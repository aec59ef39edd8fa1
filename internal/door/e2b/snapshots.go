package e2b

import (
	"net/http"
	"time"

	"github.com/hob/hob/internal/catalog"
	"github.com/hob/hob/internal/template"
)

type snapshotReply struct {
	SnapshotID string   `json:"snapshotID"`
	Names      []string `json:"names"`
}

func snapshotReplyOf(image catalog.Image) snapshotReply {
	name, tag := template.NameOf(image)
	id := name.Full(image.Org) + ":" + tag
	return snapshotReply{id, []string{id}}
}

func (d *Door) createSnapshot(r *request) error {
	var body struct {
		Name   string `json:"name"`
		Memory *bool  `json:"memory"`
	}
	if err := r.decode(&body); err != nil {
		return err
	}
	box, err := d.sandboxOf(r)
	if err != nil {
		return err
	}
	image, err := d.Templates.Snapshot(r.Context(), r.caller, box, body.Name, body.Memory != nil && !*body.Memory)
	if err != nil {
		return err
	}
	return r.reply(http.StatusCreated, snapshotReplyOf(image))
}

func (d *Door) listSnapshots(r *request) error {
	all, err := d.Templates.Snapshots(r.Context(), r.caller, r.URL.Query().Get("sandboxID"), r.URL.Query().Get("name"))
	if err == nil {
		all, err = newestPage(r, all, func(i catalog.Image) (time.Time, string) { return i.CreatedAt, i.Build })
	}
	if err != nil {
		return err
	}
	return r.reply(http.StatusOK, convert(all, snapshotReplyOf))
}
