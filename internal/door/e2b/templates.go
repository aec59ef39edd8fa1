package e2b

import (
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/hob/hob/internal/images"
	"github.com/hob/hob/internal/policy"
	"github.com/hob/hob/internal/sandbox"
	"github.com/hob/hob/internal/template"
)

// Templates is what the routes for templates and snapshots call.
type Templates = *template.Service

func (d *Door) templateRoutes() {
	d.route(policy.ToRead, "GET /templates", d.listAllTemplates)
	d.route(policy.ToRead, "GET /v2/templates", d.listTemplates)
	d.route(policy.ToRead, "GET /templates/{id}", d.withTemplate(d.getTemplateWithBuilds))
	d.route(policy.ToRead, "GET /v2/templates/{id}", d.withTemplate(d.getTemplate))
	d.route(policy.ToRead, "GET /templates/{id}/{part}", d.getTemplatePart)
	d.route(policy.ToKeep, "PATCH /templates/{id}", d.publishTemplate)
	d.route(policy.ToKeep, "PATCH /v2/templates/{id}", d.publishTemplate)
	d.route(policy.ToKeep, "DELETE /templates/{id}", d.deleteTemplate)
	d.route(policy.ToKeep, "POST /templates/tags", d.assignTags)
	d.route(policy.ToKeep, "DELETE /templates/tags", d.removeTags)
	d.templateBuildRoutes()
	d.route(policy.ToKeep, "POST /sandboxes/{id}/snapshots", d.createSnapshot)
	d.route(policy.ToRead, "GET /snapshots", d.listSnapshots)

	for pattern, why := range map[string]string{
		"POST /templates":                    "builds by a local Docker are not supported; use a newer E2B CLI or Template.build",
		"POST /templates/{id}":               "builds by a local Docker are not supported; use a newer E2B CLI or Template.build",
		"GET /templates/{id}/tags/{rest...}": "the history, groups and counts of tags are not supported; use GET /templates/{id}/tags",
		"GET /default-templates":             "the list of default templates is not supported; see `hob image list`",
	} {
		d.route(policy.ToRead, pattern, func(*request) error { return refuse(http.StatusNotImplemented, "%s", why) })
	}
}

// findTemplate returns what a create's templateID stands for.
func (d *Door) findTemplate(r *request, name string) (sandbox.Template, error) {
	if from, is, err := d.interpreterTemplate(r, name); is {
		return from, err
	}
	return d.Templates.Find(r.Context(), r.caller, name)
}

// templateNamed is findTemplate for the routes that describe one.
func (d *Door) templateNamed(r *request, name string) (template.Template, error) {
	if from, is, err := d.interpreterTemplate(r, name); is {
		t := template.Describe(from.Image)
		t.ID, t.Name = from.ID, template.Name(from.Alias)
		return t, err
	}
	return d.Templates.Get(r.Context(), r.caller, name)
}

func (d *Door) withTemplate(handle func(*request, template.Template) error) func(*request) error {
	return func(r *request) error {
		t, err := d.templateNamed(r, r.PathValue("id"))
		if err != nil {
			return err
		}
		return handle(r, t)
	}
}

// getTemplatePart serves routes that would be ambiguous to the mux.
func (d *Door) getTemplatePart(r *request) error {
	switch part := r.PathValue("part"); {
	case r.PathValue("id") == "aliases":
		return d.getAlias(r, part)
	case part == "tags":
		return d.withTemplate(d.listTags)(r)
	case part == "builds":
		return d.withTemplate(d.listBuilds)(r)
	}
	return refuse(http.StatusNotFound, "a template has no %.80q", r.PathValue("part"))
}

// getAlias is how a program asks whether it has to build, so a template whose builds all failed is not found.
func (d *Door) getAlias(r *request, alias string) error {
	t, err := d.templateNamed(r, alias)
	if err == nil && strings.Contains(alias, ":") {
		_, err = d.findTemplate(r, alias)
	} else if err == nil && !t.IsUsable() {
		err = images.Errorf(images.ErrNotFound, "no build of the template %s has succeeded", t.Name)
	}
	if err != nil {
		return err
	}
	return r.reply(http.StatusOK, map[string]any{"templateID": t.ID, "public": d.Templates.IsShared(r.caller.Org, t)})
}

func (d *Door) listAllTemplates(r *request) error {
	all, err := d.Templates.List(r.Context(), r.caller)
	if err != nil {
		return err
	}
	return r.reply(http.StatusOK, convert(all, func(t template.Template) templateReply { return d.templateReplyOf(r, t) }))
}

func (d *Door) listTemplates(r *request) error {
	all, err := d.Templates.List(r.Context(), r.caller)
	if err == nil {
		all, err = newestPage(r, all, func(t template.Template) (time.Time, string) { return t.CreatedAt(), t.ID })
	}
	if err != nil {
		return err
	}
	return r.reply(http.StatusOK, convert(all, func(t template.Template) templateReply { return d.templateReplyOf(r, t) }))
}

func (d *Door) getTemplate(r *request, t template.Template) error {
	reply := d.templateReplyOf(r, t)
	if image, ok := t.Tagged(template.DefaultTag); ok {
		i := slices.IndexFunc(t.Builds, func(b template.Build) bool { return b.ID == template.BuildOf(image).ID })
		reply.DefaultBuild = new(d.buildReplyOf(t, t.Builds[i]))
	}
	return r.reply(http.StatusOK, reply)
}

func (d *Door) getTemplateWithBuilds(r *request, t template.Template) (err error) {
	reply := d.templateReplyOf(r, t)
	if reply.Builds, err = d.buildPage(r, t); err != nil {
		return err
	}
	return r.reply(http.StatusOK, reply)
}

func (d *Door) listBuilds(r *request, t template.Template) error {
	page, err := d.buildPage(r, t)
	if err != nil {
		return err
	}
	return r.reply(http.StatusOK, page)
}

func (d *Door) buildPage(r *request, t template.Template) ([]buildReply, error) {
	passes := func(parameter string, has ...string) bool {
		wanted := strings.ToLower(strings.Join(r.URL.Query()[parameter], ","))
		return wanted == "" || slices.ContainsFunc(strings.Split(wanted, ","), func(one string) bool { return slices.Contains(has, one) })
	}
	builds := slices.DeleteFunc(slices.Clone(t.Builds), func(b template.Build) bool {
		return !passes("statuses", string(b.Status)) || !passes("tags", t.TagsOf(b.ID)...)
	})
	page, err := newestPage(r, builds, func(b template.Build) (time.Time, string) { return b.CreatedAt, b.ID })
	return convert(page, func(b template.Build) buildReply { return d.buildReplyOf(t, b) }), err
}

func (d *Door) publishTemplate(r *request) error {
	var body struct {
		Public *bool `json:"public"`
	}
	if err := r.decode(&body); err != nil {
		return err
	} else if body.Public == nil {
		return refuse(http.StatusBadRequest, `the body needs "public"`)
	}
	t, err := d.Templates.Share(r.Context(), r.caller, r.PathValue("id"), *body.Public)
	if err != nil {
		return err
	}
	return r.reply(http.StatusOK, map[string]any{"names": []string{t.Name.Full(r.caller.Org)}})
}

func (d *Door) deleteTemplate(r *request) error {
	if err := d.Templates.Delete(r.Context(), r.caller, r.PathValue("id")); err != nil {
		return err
	}
	return r.noContent()
}

func (d *Door) listTags(r *request, t template.Template) error {
	tags := []map[string]any{}
	for _, image := range t.Images {
		_, tag := template.NameOf(image)
		tags = append(tags, map[string]any{"tag": tag, "buildID": template.BuildOf(image).ID, "createdAt": image.CreatedAt})
	}
	return r.reply(http.StatusOK, tags)
}

func (d *Door) assignTags(r *request) error {
	var body struct {
		Target string   `json:"target"`
		Tags   []string `json:"tags"`
	}
	if err := r.decode(&body); err != nil {
		return err
	}
	buildID, tags, err := d.Templates.Tag(r.Context(), r.caller, body.Target, body.Tags)
	if err != nil {
		return err
	}
	return r.reply(http.StatusCreated, map[string]any{"buildID": buildID, "tags": tags})
}

func (d *Door) removeTags(r *request) error {
	var body struct {
		Name string   `json:"name"`
		Tags []string `json:"tags"`
	}
	if err := r.decode(&body); err != nil {
		return err
	} else if err := d.Templates.Untag(r.Context(), r.caller, body.Name, body.Tags); err != nil {
		return err
	}
	return r.noContent()
}
