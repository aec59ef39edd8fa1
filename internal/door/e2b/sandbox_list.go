package e2b

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hob/hob/internal/catalog"
	"github.com/hob/hob/internal/sandbox"
)

const (
	maxSandboxPage = 100
	// maxUnpaged is how many sandboxes the route that has no pages lists.
	maxUnpaged = 5000
)

func (d *Door) list(r *request) error {
	query, err := parseSandboxQuery(r.URL.RawQuery)
	if err != nil {
		return err
	}
	page, more, err := d.Sandboxes.List(r.Context(), r.caller, query)
	if err != nil {
		return err
	} else if more {
		last := page[len(page)-1]
		r.w.Header().Set("X-Next-Token", fmt.Sprintf("%d-%s", last.StartedAt.UnixMilli(), last.ID))
	}
	return r.replySandboxes(page)
}

func (d *Door) listRunning(r *request) error {
	query, err := parseSandboxQuery(r.URL.RawQuery)
	if err != nil {
		return err
	}
	page, more, err := d.Sandboxes.List(r.Context(), r.caller, sandbox.Query{Metadata: query.Metadata, SkipPaused: true, Limit: maxUnpaged})
	if err != nil {
		return err
	} else if more {
		return refuse(http.StatusBadRequest, "more than %d running sandboxes match; page through them with GET /v2/sandboxes", maxUnpaged)
	}
	return r.replySandboxes(page)
}

func (r *request) replySandboxes(page []sandbox.Sandbox) error {
	listed := make([]listedSandbox, len(page))
	for i, box := range page {
		listed[i] = listedSandboxOf(r.caller, box)
	}
	return r.reply(http.StatusOK, listed)
}

// parseSandboxQuery skips no filter that it cannot read: a caller may be about to kill all that it gets.
func parseSandboxQuery(raw string) (q sandbox.Query, err error) {
	values, err := url.ParseQuery(raw)
	if err != nil {
		return q, refuse(http.StatusBadRequest, "the query is not valid: %.200s", err)
	}
	invalid := func(name, want string) error {
		return refuse(http.StatusBadRequest, "%s is %.80q, and must be %s", name, strings.Join(values[name], ","), want)
	}
	q = sandbox.Query{Template: values.Get("template"), OldestFirst: values.Get("order") == "asc", Limit: maxSandboxPage}
	if !slices.Contains([]string{"", "asc", "desc"}, values.Get("order")) {
		return q, invalid("order", "asc or desc")
	}
	if given := strings.Join(values["state"], ","); given != "" {
		states := strings.Split(given, ",")
		if slices.ContainsFunc(states, func(state string) bool { return state != "running" && state != "paused" }) {
			return q, invalid("state", "running, paused or both")
		}
		q.SkipRunning, q.SkipPaused = !slices.Contains(states, "running"), !slices.Contains(states, "paused")
	}
	if given := values.Get("limit"); given != "" {
		if q.Limit, err = strconv.Atoi(given); err != nil || q.Limit < 1 || q.Limit > maxSandboxPage {
			return q, invalid("limit", "from 1 to "+strconv.Itoa(maxSandboxPage))
		}
	}
	if given := values.Get("startedAfter"); given != "" {
		if q.StartedFrom, err = time.Parse(time.RFC3339, given); err != nil {
			return q, invalid("startedAfter", "a time in the form of RFC 3339")
		}
	}
	if given := values.Get("nextToken"); given != "" {
		digits, id, _ := strings.Cut(given, "-")
		milliseconds, err := strconv.ParseInt(digits, 10, 64)
		if err != nil || !catalog.IsSandboxID(id) {
			return q, invalid("nextToken", "the X-Next-Token of the page before")
		}
		q.After = sandbox.Position{StartedAt: time.UnixMilli(milliseconds), ID: id}
	}
	var ok bool
	if q.Metadata, ok = parseMetadataFilter(strings.Join(values["metadata"], "&")); !ok {
		return q, invalid("metadata", "pairs such as a=1&b=2, with each key once")
	}
	return q, nil
}

// parseMetadataFilter reads a query whose keys and values SDKs have escaped once before, and curl's users may not have.
func parseMetadataFilter(text string) (filter map[string]string, ok bool) {
	pairs, err := url.ParseQuery(text)
	unescape := func(escaped string) string {
		if plain, err := url.PathUnescape(escaped); err == nil {
			return plain
		}
		return escaped
	}
	filter = map[string]string{}
	for key, values := range pairs {
		if filter[unescape(key)] = unescape(values[0]); len(values) > 1 {
			return nil, false
		}
	}
	return filter, err == nil && len(filter) == len(pairs)
}
