package sprites

import (
	"cmp"
	"context"
	"math"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/hob/hob/client"
	"github.com/hob/hob/internal/sprite"
)

// lineLimit is how long a watcher may leave a line unread, once the buffers on the way are full.
const lineLimit = 30 * time.Second

// labelFilter passes the sprites that the caller may use, and that have every label that the request names.
func (r *request) labelFilter() func(sprite.Settings) bool {
	wanted := slices.Compact(slices.Sorted(slices.Values(r.query.Values["label"])))
	if slices.Contains(wanted, "") {
		r.query.fail(badRequest("label is empty; leave it out to list every sprite"))
	}
	return func(s sprite.Settings) bool {
		return r.caller.Reaches(sprite.SubjectOf(s)) && !slices.ContainsFunc(wanted, func(label string) bool { return !slices.Contains(s.Labels, label) })
	}
}

// listWatch is one client's stream of the list.
type listWatch struct {
	*request
	door   *door
	watch  *sprite.Watch
	prefix string
	wants  func(sprite.Settings) bool
	write  func(line any) error
	org    client.Org
}

func (d *door) watchList(r *request) error {
	first := int(r.query.number("max_results", 0, math.MaxInt32))
	prefix, visible := r.visiblePrefix()
	labelled := r.labelFilter()
	if r.query.err != nil {
		return r.query.err
	}
	w := &listWatch{request: r, door: d, prefix: prefix, wants: func(s sprite.Settings) bool { return visible && strings.HasPrefix(s.Name, prefix) && labelled(s) }}
	// The watch begins before the list is read, so that no change falls between them.
	var err error
	if w.watch, err = d.Sprites.Watch(r.caller.TokenID, r.caller.Org, w.wants); err != nil {
		return err
	}
	defer w.watch.Close()
	defer d.Fleet.Watch()()
	r.w.Header().Set("X-Accel-Buffering", "no")
	if w.write = r.lines(); r.Method == http.MethodHead {
		return nil
	}
	if first == 0 {
		first = math.MaxInt
	}
	if visible {
		err = w.sendExisting(first)
	}
	for wait := time.Duration(0); err == nil; wait = keepaliveInterval {
		err = w.sendChanges(wait)
	}
	_ = w.send(client.SpriteEvent{Type: "error", Error: translate(err).message}, time.Now())
	return nil
}

func (w *listWatch) send(event client.SpriteEvent, at time.Time) error {
	event.Timestamp, event.Org = wireTime(at), w.org
	control := http.NewResponseController(w.w)
	_ = control.SetWriteDeadline(time.Now().Add(lineLimit))
	defer func() { _ = control.SetWriteDeadline(time.Time{}) }()
	return w.write(event)
}

func (w *listWatch) sendChange(change sprite.Change) error {
	event := client.SpriteEvent{
		Name: change.Name, Status: statusOf(change.Info), LastRunningAt: wireTime(change.LastRunningAt), LastWarmingAt: wireTime(change.LastWarmingAt),
	}
	if change.Destroyed {
		event.Status = client.StatusDestroyed
	} else if change.Running {
		event.RunningVersion = cmp.Or(change.Origin.Version, client.Version)
	}
	return w.send(event, change.At)
}

func (w *listWatch) sendExisting(most int) error {
	for after := ""; ; {
		page, err := w.door.storedPage(w.request, w.prefix, after, min(most, maxPage))
		if err != nil {
			return err
		}
		w.org = orgBody(w.caller.Org, page)
		for _, info := range page.Sprites {
			if after = info.Name; w.wants(info.Settings) && most > 0 {
				most--
				if err := w.sendChange(sprite.Change{Info: info, At: time.Now()}); err != nil {
					return err
				}
			}
		}
		if !page.More || most == 0 {
			return nil
		}
		if err := w.sendChanges(-1); err != nil { // or a long list would put the watch behind
			return err
		}
	}
}

// sendChanges sends a heartbeat if there is none within the wait, or with no wait after them all: the first one marks
// the end of the list. A negative wait sends none.
func (w *listWatch) sendChanges(wait time.Duration) error {
	changes, end := w.watch.Next(w.Context(), wait)
	if w.Context().Err() != nil {
		return context.Cause(w.Context())
	}
	w.org = orgBody(w.caller.Org, w.door.Fleet.Complete(w.Context(), w.caller.Org, w.watch.Counts(w.Context())))
	for _, change := range changes {
		if err := w.sendChange(change); err != nil {
			return err
		}
	}
	if end == nil && (wait == 0 || wait > 0 && len(changes) == 0) {
		return w.send(client.SpriteEvent{Type: "heartbeat"}, time.Now())
	}
	return end
}
