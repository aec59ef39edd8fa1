package e2b

import (
	"net/http"

	"github.com/hob/hob/internal/catalog"
	"github.com/hob/hob/internal/sprite"
)

func (d *Door) sandboxRoutes() {
	d.route("POST /sandboxes", d.create)
	d.route("POST /v2/sandboxes", d.create)
	d.route("DELETE /sandboxes/{id}", d.kill)
}

func (d *Door) create(r *request) error {
	var body struct {
		TemplateID   string            `json:"templateID"`
		Metadata     map[string]string `json:"metadata"`
		EnvVars      map[string]string `json:"envVars"`
		VolumeMounts []volumeMount     `json:"volumeMounts"`
		networkFields
	}
	if err := r.decode(&body); err != nil {
		return err
	}
	from, err := d.findTemplate(r, body.TemplateID)
	if err != nil {
		return err
	}
	settings := sprite.Settings{Environment: body.EnvVars, Sandbox: &catalog.Sandbox{Metadata: body.Metadata}}
	if err := d.applyNetwork(r, body.networkFields, &settings); err != nil {
		return err
	}
	box, err := d.Sandboxes.Create(r.Context(), r.caller, from, settings)
	if err != nil {
		return err
	}
	if err := d.mountVolumes(r, box, body.VolumeMounts); err != nil {
		return err
	}
	return r.reply(http.StatusCreated, map[string]string{
		"sandboxID": box.ID, "templateID": box.TemplateID, "clientID": "hob", "envdVersion": "0.6.13",
		"envdAccessToken": box.AccessToken, "trafficAccessToken": box.TrafficToken, "domain": d.domain(),
	})
}

func (d *Door) kill(r *request) error {
	box, err := d.sandboxOf(r)
	if err == nil {
		err = d.Sandboxes.Kill(r.Context(), box)
	}
	if err != nil {
		return err
	}
	return r.noContent()
}
