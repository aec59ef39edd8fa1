package e2b

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/hob/hob/internal/cluster/route"
	"github.com/hob/hob/internal/door/e2b/envd"
	"github.com/hob/hob/internal/reqlog"
	"github.com/hob/hob/internal/sandbox"
	"github.com/hob/hob/internal/sprite"
)

const serviceMetrics = "sandbox-metrics"

// errSent means that another node has answered the request.
var errSent = errors.New("another node has answered")

// routed has an authenticated request handled on the node that it is for.
func (d *Door) routed(r *request, handle func(*request) error) error {
	var to route.To
	if d.Fleet.MaySend(r.Request) {
		to = d.destination(r)
	}
	if err := d.Fleet.Serve(r.w, r.Request, to, func() error { return handle(r) }); !errors.Is(err, errSent) {
		return err
	}
	return nil
}

// destination leaves what is wrong with a request to its handler.
func (d *Door) destination(r *request) route.To {
	method, path, _ := strings.Cut(r.Pattern, " ")
	switch {
	case strings.Contains(path, "/sandboxes/{id}"):
		if box, err := d.sandboxOf(r); err == nil && method == http.MethodGet {
			return route.Owner(box.Ref())
		} else if err == nil {
			return route.Runner(box.Ref())
		}
	case method == http.MethodPost && strings.HasSuffix(path, "/sandboxes"):
		if key := r.Header.Get("Idempotency-Key"); key != "" { // so that a repeat waits for the first
			return route.Home(r.caller.Org + "/" + key)
		}
	case strings.Contains(path, "/templates/{id}/files/"), strings.Contains(path, "/templates/{id}/builds/"), r.Pattern == "DELETE /templates/{id}":
		return templatesNode(r.Request)
	case r.Pattern == "DELETE /volumes/{id}":
		head, _ := d.Volumes.ByID(r.Context(), r.caller.Org, r.PathValue("id"))
		return route.At(head.Owner)
	}
	return route.To{}
}

// templatesNode keeps a template's uploads, and runs its builds, whose logs it has.
func templatesNode(r *http.Request) route.To { return route.Home("template/" + r.PathValue("id")) }

func (d *Door) routeUpload(w http.ResponseWriter, r *http.Request) {
	err := d.Fleet.Serve(w, r, templatesNode(r), func() error {
		d.receiveUpload(w, r)
		return nil
	})
	if err != nil {
		d.fail(w, r, err)
	}
}

// placed is for a create whose body has been read. If another node makes the sandbox, the error is errSent.
func (d *Door) placed(r *request, body newSandbox, settings sprite.Settings, create func() (sandbox.Sandbox, error)) (box sandbox.Sandbox, err error) {
	if !d.Fleet.MaySend(r.Request) {
		return create()
	}
	for _, mount := range body.VolumeMounts[:min(len(body.VolumeMounts), maxVacated)] {
		d.Fleet.Vacate(r.Context(), d.Volumes.Volumes, sprite.Ref{Org: r.caller.Org, Name: mount.Name})
	}
	settings.Image.Name = body.TemplateID
	r.Body = io.NopCloser(bytes.NewReader(r.decoded))
	err = errSent
	failure := d.Fleet.Serve(r.w, r.Request, route.Fresh(sprite.Ref{}, d.Volumes.Sprites.NeedsOf(settings)), func() error {
		box, err = create()
		return nil
	})
	if failure != nil {
		return box, failure
	}
	return box, err
}

// maxVacated is as many volumes as a sprite has disks for.
const maxVacated = 8

func (d *Door) routedContent(c *contentRequest, handle func(*contentRequest) error) error {
	var to route.To
	if d.Fleet.MaySend(c.Request) {
		if head, err := d.Volumes.ByID(c.Context(), c.caller.Org, c.PathValue("id")); err == nil {
			to = route.VolumeFiles(head)
		}
	}
	return d.Fleet.Serve(c.w, c.Request, to, func() error { return handle(c) })
}

// serveTraffic sends traffic straight to a node that is known to have the sandbox awake, which judges it without the store.
func (d *Door) serveTraffic(w http.ResponseWriter, r *http.Request, id string, port int) {
	if reqlog.Name(r.Context(), reqlog.Port, ""); port == envd.Port {
		d.envd.Name(r)
	}
	var to route.To
	if ref, ok := d.Sandboxes.Recall(id); ok {
		to = route.IfAwake(ref)
	}
	err := d.Fleet.Serve(w, r, to, func() error {
		d.judgeTraffic(w, r, id, port)
		return nil
	})
	if err != nil {
		status, message := envd.Undelivered(err)
		d.refuseTraffic(w, r, trafficRefusal{SandboxID: id, Code: status, Message: message})
	}
}

type latestSamples map[string]sandbox.Sample // by sandbox

func (d *Door) offerMetrics() {
	route.Offer(d.Fleet, serviceMetrics, func(ctx context.Context, ids []string, send func(latestSamples) error) {
		awake, latest := slices.Collect(d.Sandboxes.InMemory), latestSamples{}
		for _, id := range ids {
			var box sandbox.Sandbox
			if i := slices.IndexFunc(awake, func(b sandbox.Sandbox) bool { return b.ID == id }); i >= 0 {
				box = awake[i]
			}
			box.ID = id
			if samples, _ := d.Sandboxes.Metrics(ctx, box); len(samples) > 0 {
				latest[id] = samples[len(samples)-1]
			}
		}
		_ = send(latest)
	})
}

// othersSamples returns the latest that any other node has of each sandbox.
func (d *Door) othersSamples(ctx context.Context, ids []string) latestSamples {
	latest := latestSamples{}
	for _, theirs := range route.AskAll[latestSamples](ctx, d.Fleet, serviceMetrics, ids) {
		for id, sample := range theirs {
			if sample.At.After(latest[id].At) {
				latest[id] = sample
			}
		}
	}
	return latest
}
