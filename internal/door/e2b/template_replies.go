package e2b

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/hob/hob/internal/door/e2b/envd"
	"github.com/hob/hob/internal/template"
)

// maxTemplatePage is for templates, builds, snapshots and lines of a log.
const maxTemplatePage = 100

type buildShape struct {
	BuildID     string `json:"buildID"`
	CPUCount    int    `json:"cpuCount"`
	MemoryMB    int    `json:"memoryMB"`
	DiskSizeMB  int64  `json:"diskSizeMB"`
	EnvdVersion string `json:"envdVersion"`
}

type buildReply struct {
	buildShape
	Status     template.Status `json:"status"`
	Tags       []string        `json:"tags"`
	CreatedAt  time.Time       `json:"createdAt"`
	UpdatedAt  time.Time       `json:"updatedAt"`
	FinishedAt time.Time       `json:"finishedAt,omitzero"`
}

// templateReply has the fields of each generation's template.
type templateReply struct {
	TemplateID string `json:"templateID"`
	buildShape
	Public      bool            `json:"public"`
	IsDefault   bool            `json:"isDefault"`
	Aliases     []string        `json:"aliases"`
	Names       []string        `json:"names"`
	CreatedAt   time.Time       `json:"createdAt"`
	UpdatedAt   time.Time       `json:"updatedAt"`
	BuildCount  int             `json:"buildCount"`
	BuildStatus template.Status `json:"buildStatus"`

	// Clients need these, and hob keeps no such record.
	CreatedBy     *struct{}  `json:"createdBy"`
	LastSpawnedAt *time.Time `json:"lastSpawnedAt"`
	SpawnCount    int        `json:"spawnCount"`

	DefaultBuild *buildReply  `json:"defaultBuild,omitempty"`
	Builds       []buildReply `json:"builds,omitzero"`
}

func (d *Door) buildReplyOf(t template.Template, b template.Build) buildReply {
	reply := buildReply{Status: b.Status, Tags: t.TagsOf(b.ID), CreatedAt: b.CreatedAt, UpdatedAt: b.UpdatedAt}
	reply.BuildID, reply.EnvdVersion = b.ID, envd.Version
	reply.CPUCount, reply.MemoryMB = d.Templates.ShapeOf(b)
	if b.Status == template.Ready || b.Status == template.Failed {
		reply.FinishedAt = b.UpdatedAt
	}
	if len(reply.Tags) > 0 {
		image, _ := t.Tagged(reply.Tags[0])
		if reply.DiskSizeMB = image.SizeBytes >> 20; image.Template != nil {
			reply.DiskSizeMB = max(reply.DiskSizeMB, int64(image.Template.DiskGB)<<10)
		}
	}
	return reply
}

// templateReplyOf describes the build with the default tag, or else the latest that has any.
func (d *Door) templateReplyOf(r *request, t template.Template) templateReply {
	reply := templateReply{
		TemplateID: t.ID, Public: d.Templates.IsShared(r.caller.Org, t), Aliases: []string{t.Name.Alias()}, Names: []string{t.Name.Full(r.caller.Org)},
		CreatedAt: t.CreatedAt(), UpdatedAt: t.Builds[0].UpdatedAt, BuildCount: len(t.Builds), BuildStatus: t.Builds[0].Status,
		buildShape: buildShape{BuildID: uuid.Nil.String()},
	}
	for _, b := range t.Builds {
		if tags := t.TagsOf(b.ID); slices.Contains(tags, template.DefaultTag) || len(tags) > 0 && reply.CPUCount == 0 {
			reply.buildShape = d.buildReplyOf(t, b).buildShape
		}
	}
	if i := slices.IndexFunc(t.Builds, func(b template.Build) bool {
		return slices.Contains(b.Tags, template.DefaultTag) || slices.Contains(t.TagsOf(b.ID), template.DefaultTag)
	}); i >= 0 {
		reply.BuildStatus = t.Builds[i].Status
	}
	reply.IsDefault = len(t.Images) > 0 && t.Images[0].Org == ""
	return reply
}

// convert never returns nil, which JSON would make null.
func convert[From, To any](all []From, one func(From) To) []To {
	converted := make([]To, len(all))
	for i, item := range all {
		converted[i] = one(item)
	}
	return converted
}

// countParameter returns a whole number from the query, or usual if that has none.
func (r *request) countParameter(name string, usual, least, most int) (int, error) {
	given := r.URL.Query().Get(name)
	if given == "" {
		return usual, nil
	}
	n, err := strconv.Atoi(given)
	if err != nil || n < least || n > most {
		return 0, refuse(http.StatusBadRequest, "%s is %.80q, and must be from %d to %d", name, given, least, most)
	}
	return n, nil
}

// newestPage returns the page that a request asks for. Its token names a place, so that none is skipped if a client
// deletes what it has seen.
func newestPage[T any](r *request, all []T, placeOf func(T) (time.Time, string)) ([]T, error) {
	limit, err := r.countParameter("limit", maxTemplatePage, 1, maxTemplatePage)
	if err != nil {
		return nil, err
	}
	tokenOf := func(item T) string {
		at, id := placeOf(item)
		return fmt.Sprintf("%020d-%s", max(0, at.UnixMicro()), id)
	}
	slices.SortFunc(all, func(a, b T) int { return cmp.Compare(tokenOf(b), tokenOf(a)) })
	if after := r.URL.Query().Get("nextToken"); after != "" {
		if digits, _, _ := strings.Cut(after, "-"); len(digits) != 20 || strings.Trim(digits, "0123456789") != "" {
			return nil, refuse(http.StatusBadRequest, "nextToken is %.80q, and must be the X-Next-Token of the page before", after)
		}
		all = slices.DeleteFunc(all, func(item T) bool { return tokenOf(item) >= after })
	}
	if len(all) > limit {
		all = all[:limit]
		r.w.Header().Set("X-Next-Token", tokenOf(all[limit-1]))
	}
	return all, nil
}
