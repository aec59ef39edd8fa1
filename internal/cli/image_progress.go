package cli

import (
	"context"
	"errors"
	"net/http"
	"strings"

	"github.com/hob/hob/client"
)

// ensureImage shows the progress of a fetch that a create would wait for in silence.
func (a *app) ensureImage(ctx context.Context, r remote, name string, labels []string) error {
	for _, label := range labels {
		if labelled, ok := strings.CutPrefix(label, "image:"); ok && name == "" {
			name = labelled
		}
	}
	if name == "" || name == "base" || name == "default" {
		return nil
	}
	// A create that is bound to be refused says so at once, and fetches nothing.
	_, err := r.Get(ctx, r.sprite)
	if refusal, ok := errors.AsType[*client.Error](err); !ok || refusal.Status != http.StatusNotFound || !spriteName.MatchString(r.sprite) {
		return nil
	}
	_, err = a.ensureImageWithLogin(ctx, r.Client, name)
	return err
}

// imageProgress shows how the making of an image goes.
func (a *app) imageProgress(event client.ImageEvent) {
	switch event.Type {
	case "warning":
		a.warn(event.Message)
	case "log":
		a.quote(event.Message)
	default:
		a.note("%s", event.Message)
	}
}

// quote shows a guest's output among hob's notes, indented on a terminal so that it cannot pass for one. Scripts read its lines.
func (a *app) quote(output string) {
	if isTerminal(a.stderr) {
		output = "  " + output
	}
	a.note("%s", output)
}

// printMade reports a new image, with a verb such as "Pulled".
func (a *app) printMade(verb string, image client.Image) error {
	return a.print(image, []string{verb + " the image " + image.Name + "."})
}
