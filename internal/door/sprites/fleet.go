package sprites

import (
	"bytes"
	"cmp"
	"encoding/json"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/hob/hob/client"
	"github.com/hob/hob/internal/catalog"
	"github.com/hob/hob/internal/cluster/route"
	"github.com/hob/hob/internal/sprite"
)

// recordRoutes are the GETs under a sprite that never start it. Any other route may.
var recordRoutes = []string{
	"", "/check", "/stats", "/usage", "/export", "/checkpoints", "/checkpoints/{id}", "/egress", "/egress/suggest",
	"/policy/network", "/policy/privileges", "/policy/resources", "/schedules", "/schedules/{schedule}",
}

// routed has an admitted request handled on the node that it is for.
func (d *door) routed(r *request, handle func(*request) error) error {
	var to route.To
	if d.Fleet.MaySend(r.Request) {
		var err error
		if to, err = d.destination(r); err != nil {
			return err
		}
	}
	return d.Fleet.Serve(r.w, r.Request, to, func() error {
		defer d.endWithToken(r)()
		return handle(r)
	})
}

// destination leaves what is wrong with a request to its handler.
func (d *door) destination(r *request) (to route.To, err error) {
	method, path, isRoute := strings.Cut(r.Pattern, " ")
	rest, isOfSprite := strings.CutPrefix(path, oneSprite)
	switch {
	case !isRoute:
	case isOfSprite && (rest == "/sleep" || method == http.MethodGet && slices.Contains(recordRoutes, rest)):
		return route.Owner(r.sprite), nil
	case isOfSprite:
		if method == http.MethodPut && r.PathValue("volume") != "" {
			d.Fleet.Vacate(r.Context(), d.Volumes.Volumes, r.volume())
		}
		return route.Runner(r.sprite), nil
	case r.Pattern == "POST /v1/sprites":
		return d.placeNew(r)
	case r.Pattern == "POST /v1/import", r.Pattern == "POST /v1/images/build", r.Pattern == "POST /v1/deleted/{name}/undelete":
		return route.Fresh(sprite.Ref{}, sprite.Needs{}), nil
	case r.Pattern == "POST /v1/images/save":
		var body client.SaveImageRequest
		if err = r.peek(&body); err == nil && sprite.CheckName(body.Sprite) == nil && r.mayUse(body.Sprite) == nil {
			to = route.Owner(sprite.Ref{Org: r.caller.Org, Name: body.Sprite})
		}
	case r.Pattern == "POST /v1/volumes":
		var body client.VolumeRequest
		if err = r.peek(&body); err == nil && body.From != "" {
			to = d.volumesNode(r, body.From)
		}
	case path == "/v1/volumes/{volume}":
		return d.volumesNode(r, r.PathValue("volume")), nil
	case strings.HasPrefix(path, "/v1/approvals/{id}"):
		return d.approvalsNode(r), nil
	case strings.HasPrefix(path, "/v1/oauth/") && slices.ContainsFunc(signInSteps, func(step string) bool { return strings.HasSuffix(path, step) }):
		return route.Home("sign-ins/" + r.caller.Org), nil
	}
	return to, err
}

// signInSteps share a pending sign-in, which is in one node's memory.
var signInSteps = []string{"/authorize", "/callback", "/device", "/device/poll"}

func (d *door) placeNew(r *request) (route.To, error) {
	var body client.CreateRequest
	if err := r.peek(&body); err != nil || sprite.CheckName(body.Name) != nil || r.mayUse(body.Name) != nil {
		return route.To{}, err
	}
	needs := d.Sprites.NeedsOf(sprite.Settings{
		CPUs: body.Config.CPUs, MemoryMB: body.Config.RAMMB, Region: body.Config.Region, Image: catalog.ImageRef{Name: cmp.Or(body.Image, body.Runtime)},
	})
	return route.Fresh(sprite.Ref{Org: r.caller.Org, Name: body.Name}, needs), nil
}

func (d *door) volumesNode(r *request, name string) route.To {
	info, _ := d.Volumes.Get(r.Context(), sprite.Ref{Org: r.caller.Org, Name: name})
	return route.At(info.Head.Owner)
}

// peek decodes what it can of a JSON body, and leaves that to be read again.
func (r *request) peek(into any) error {
	if r.ContentLength > maxJSONBody {
		return nil
	}
	text, err := io.ReadAll(io.LimitReader(patientBody{r}, maxJSONBody+1))
	r.Body = io.NopCloser(bytes.NewReader(text))
	_ = json.Unmarshal(bytes.TrimPrefix(text, []byte("\ufeff")), into)
	return err
}
