package e2b

import (
	"github.com/hob/hob/internal/images"
	"github.com/hob/hob/internal/sandbox"
)

// Templates are the parts of the routes for templates and snapshots.
type Templates struct{ Images *images.Library }

func (d *Door) templateRoutes() {}

// findTemplate returns what a create's templateID stands for.
func (d *Door) findTemplate(r *request, name string) (sandbox.Template, error) {
	if from, is, err := d.interpreterTemplate(r, name); is {
		return from, err
	}
	image, err := d.Templates.Images.Find(r.Context(), r.caller, name)
	return sandbox.Template{ID: name, Alias: name, Image: image, User: sandbox.DefaultUser}, err
}
