package sprites

import (
	"context"
	"io"
	"net/http"
	"net/url"

	"github.com/hob/hob/client"
	"github.com/hob/hob/internal/catalog"
	"github.com/hob/hob/internal/images"
	"github.com/hob/hob/internal/policy"
	"github.com/hob/hob/internal/sprite"
)

// oneImage has a segment of its own before the name, which may have slashes and be any word.
const oneImage = "/v1/images/named/{image...}"

// Images keeps the images that sprites start from.
type Images = *images.Library

func (d *door) imageRoutes() {
	d.route(policy.ToRead, "GET", "/v1/images", d.listImages)
	d.route(policy.ToRead, "GET", oneImage, d.getImage)
	d.route(policy.ToKeep, "DELETE", oneImage, d.removeImage)
	d.route(policy.ToKeep, "PUT", oneImage, d.updateImage)
	d.route(policy.ToRead, "GET", "/v1/images/default", d.defaultImage)
	d.route(policy.ToAdminister, "PUT", "/v1/images/default", d.setDefaultImage)
	d.route(policy.ToMake, "POST", "/v1/images/ensure", d.ensureImage)
	d.route(policy.ToKeep, "POST", "/v1/images/save", d.saveImage)
	d.route(policy.ToUse, "GET", "/v1/images/export", d.exportImage)
}

func (d *door) imageBody(r *request, image catalog.Image) client.Image {
	body := client.Image{
		Name: image.Name, Build: image.Build, CreatedAt: wireTime(image.CreatedAt), DiskBytes: image.SizeBytes, UsedBytes: image.UsedBytes,
		Default: image.Name == d.Images.DefaultName(r.caller.Org), Shared: d.Images.IsShared(r.caller.Org, image), BuiltIn: image.Org == "",
		Source: image.Source, Digest: image.Digest,
		User: image.User, Workdir: image.Workdir, Env: r.shownList(image.Env), Entrypoint: image.Entrypoint, Cmd: image.Cmd,
	}
	if image.Memory != nil {
		body.Processes, body.CPUs, body.RAMMB = true, image.Memory.CPUs, image.Memory.MemoryMB
	}
	return body
}

func (d *door) replyImage(r *request, image catalog.Image, err error) error {
	if err != nil {
		return err
	}
	return r.reply(http.StatusOK, d.imageBody(r, image))
}

func (d *door) listImages(r *request) error {
	found, err := d.Images.List(r.Context(), r.caller)
	if err != nil {
		return err
	}
	var body client.ImageList
	for _, image := range found {
		body.Images = append(body.Images, d.imageBody(r, image))
	}
	return r.reply(http.StatusOK, body)
}

func (d *door) getImage(r *request) error {
	image, err := d.Images.Find(r.Context(), r.caller, r.PathValue("image"))
	return d.replyImage(r, image, err)
}

func (d *door) removeImage(r *request) error {
	return r.replyDone(d.Images.Remove(r.Context(), r.caller, r.PathValue("image")))
}

func (d *door) ensureImage(r *request) error {
	var body client.ImageName
	if err := r.decode(&body); err != nil {
		return err
	}
	return d.streamImage(r, func(ctx context.Context, progress images.Progress) (catalog.Image, error) {
		return d.Images.Resolve(ctx, r.caller, body.Name, progress)
	})
}

func (d *door) updateImage(r *request) error {
	var body client.ImageUpdate
	if err := r.decode(&body); err != nil {
		return err
	} else if body.Shared == nil {
		return badRequest(`the body must give a change, such as {"shared":true}`)
	}
	image, err := d.Images.Share(r.Context(), r.caller, r.PathValue("image"), *body.Shared)
	return d.replyImage(r, image, err)
}

func (d *door) defaultImage(r *request) error {
	image, err := d.Images.Default(r.Context(), r.caller.Org)
	return d.replyImage(r, image, err)
}

func (d *door) setDefaultImage(r *request) error {
	var body client.ImageName
	if err := r.decode(&body); err != nil {
		return err
	}
	image, err := d.Images.SetDefault(r.Context(), r.caller, body.Name)
	return d.replyImage(r, image, err)
}

func (d *door) saveImage(r *request) error {
	var body client.SaveImageRequest
	if err := r.decode(&body); err != nil {
		return err
	} else if err := sprite.CheckName(body.Sprite); err != nil {
		return err
	}
	opts := images.SaveOptions{Checkpoint: body.Checkpoint, Processes: body.Processes, Shared: body.Shared}
	return d.streamImage(r, func(ctx context.Context, progress images.Progress) (catalog.Image, error) {
		return d.Images.Save(ctx, r.caller, body.Sprite, body.Name, opts, progress)
	})
}

func (d *door) exportImage(r *request) error {
	end, err := d.transfers.begin(r.caller)
	if err != nil {
		return err
	}
	defer end()
	name, begun := r.query.Get("name"), false
	err = d.Images.Export(r.Context(), r.caller, name, func(warning string) io.Writer {
		if begun = true; warning != "" {
			r.w.Header().Set("Hob-Warning", url.QueryEscape(warning))
		}
		r.w.Header().Set("Content-Type", "application/octet-stream")
		return &pacedReply{w: r.w}
	})
	if err != nil && begun {
		if r.Context().Err() == nil {
			d.Log.ErrorContext(r.Context(), "an export failed", "image", name, "error", err)
		}
		panic(http.ErrAbortHandler) // only a broken reply can say so now
	}
	return err
}
