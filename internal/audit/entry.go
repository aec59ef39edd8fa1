package audit

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"strings"
	"sync"

	"github.com/hob/hob/internal/auth"
	"github.com/hob/hob/internal/reqlog"
)

// Entry is the event of a request that is being served. It is recorded just before the answer begins, so that a client
// has seen nothing of which there is no record, and a stream shows while it lasts. A nil Entry does nothing.
type Entry struct {
	log    *Log
	fields []string

	mu                         sync.Mutex
	event                      Event
	alsoIn                     string
	isHeld, isRecorded, isSent bool
}

type entryKey struct{}

// EntryOf returns that of the request which ctx belongs to, if any.
func EntryOf(ctx context.Context) *Entry {
	e, _ := ctx.Value(entryKey{}).(*Entry)
	return e
}

// Serve has a request served, and recorded as its pattern's row says. Until serve says otherwise, it is a stranger's.
func (l *Log) Serve(door Door, routes Routes, pattern string, w http.ResponseWriter, r *http.Request, serve http.HandlerFunc) {
	if l == nil {
		serve(w, r)
		return
	}
	e := &Entry{log: l, event: Event{Door: door, Address: AddressOf(r), Detail: map[string]string{}}}
	if e.event.Action, e.fields = routes.row(pattern); e.event.Action == Read || e.event.Action == unnamed {
		e.event.Detail["route"] = pattern
	}
	if len(e.fields) > 0 && r.URL.RawQuery != "" {
		e.take(true, r.URL.Query().Get)
	}
	returned := false
	defer func() {
		if !returned {
			e.Fail("aborted")
		}
		e.change(func(event *Event) {
			if event.Status == 0 && returned {
				event.Status = http.StatusOK
			}
		})
		e.Release()
	}()
	serve(reqlog.Watch(w, r, e.answer), r.WithContext(context.WithValue(r.Context(), entryKey{}, e)))
	returned = true
}

func (e *Entry) change(change func(*Event)) {
	if e != nil {
		e.mu.Lock()
		defer e.mu.Unlock()
		change(&e.event)
	}
}

// By says who is asking. The event goes to that actor's organization.
func (e *Entry) By(actor Actor) {
	e.change(func(event *Event) { event.Actor, event.Org = actor, actor.Org })
}

// ByToken is By for a token that has been judged. One that does not work goes to the organization that it names.
func (e *Entry) ByToken(token string, who auth.Principal) {
	if who.TokenID != "" {
		e.By(ActorOf(who))
	} else if org, id, ok := auth.ClaimOf(token); ok {
		e.change(func(event *Event) { event.Org, event.Detail["claimed_token"] = org, id })
	}
}

// In puts the event in the log of an organization that the actor acts in, as well as in the actor's own.
func (e *Entry) In(org string) {
	e.change(func(event *Event) {
		if org != event.Org {
			e.alsoIn, event.Detail["org"] = org, org
		}
	})
}

// About says what the request concerns. What is empty stays as it was.
func (e *Entry) About(sprite, target string) {
	e.change(func(event *Event) {
		event.Sprite, event.Target = cmp.Or(sprite, event.Sprite), cmp.Or(target, event.Target)
	})
}

// AboutPath is About with the wildcards of the request's pattern, of which one may name a sprite.
func (e *Entry) AboutPath(r *http.Request, spriteWildcard string) {
	var others []string
	for part := range strings.SplitSeq(r.Pattern, "/") {
		if name := strings.Trim(part, "{.}"); strings.HasPrefix(part, "{") && name != spriteWildcard {
			others = append(others, r.PathValue(name))
		}
	}
	e.About(r.PathValue(spriteWildcard), strings.Join(others, "/"))
}

// Rename is for a route that does one of several things.
func (e *Entry) Rename(action string) { e.change(func(event *Event) { event.Action = action }) }

// Note adds a detail.
func (e *Entry) Note(name, value string) { e.change(func(event *Event) { event.Detail[name] = value }) }

// Asked takes the row's fields from a request's JSON.
func (e *Entry) Asked(text []byte) {
	if e != nil && len(e.fields) > 0 {
		object := membersOf(text)
		e.take(false, func(field string) string { return strings.Join(valuesAt(object, field), ",") })
	}
}

// Answered takes the row's fields from a reply, which has the last word.
func (e *Entry) Answered(reply any) {
	if e != nil && len(e.fields) > 0 {
		text, _ := json.Marshal(reply)
		e.Asked(text)
	}
}

func (e *Entry) take(ofQuery bool, valueOf func(field string) string) {
	for _, field := range e.fields {
		into, from, isPlaced := strings.Cut(field, "=")
		name, isParameter := strings.CutPrefix(cmp.Or(from, into), "?")
		switch value := valueOf(name); {
		case value == "" || isParameter != ofQuery:
		case !isPlaced:
			e.Note(name[strings.LastIndex(name, ".")+1:], value)
		case into == "sprite":
			e.About(value, "")
		default:
			e.About("", value)
		}
	}
}

// Fail gives the error's code, and never its message, which may quote the request. If the request has been recorded as
// ok, this is a second event.
func (e *Entry) Fail(code string) {
	e.change(func(event *Event) {
		if event.Outcome == Failed || event.Outcome == Denied {
			return
		}
		if event.Outcome, event.Detail["error"] = Failed, code; e.isRecorded {
			event.Detail["late"] = "true"
			e.recordLocked()
		}
	})
}

// Hold keeps the event back until Release, for a request that says what it wants only once it has been answered.
func (e *Entry) Hold() { e.change(func(*Event) { e.isHeld = true }) }

// Release records the event now, unless that has been done.
func (e *Entry) Release() {
	e.change(func(*Event) {
		if !e.isRecorded {
			e.recordLocked()
		}
	})
}

// Sent is for a request that another node is answering, and so has recorded.
func Sent(r *http.Request) {
	e := EntryOf(r.Context())
	e.change(func(*Event) { e.isSent = true })
}

func (e *Entry) answer(status int) {
	e.change(func(event *Event) {
		if event.Status != 0 {
			return
		}
		if event.Status = status; status == http.StatusUnauthorized || status == http.StatusForbidden {
			event.Outcome = Denied
		} else if status >= http.StatusBadRequest {
			event.Outcome = Failed
		}
		if !e.isHeld && !e.isRecorded {
			e.recordLocked()
		}
	})
}

func (e *Entry) recordLocked() {
	if e.isRecorded = true; e.isSent || e.event.Action == Read && e.event.Outcome != Denied {
		return
	}
	event := e.event
	if e.log.Record(event); e.alsoIn != "" {
		event.Org = e.alsoIn
		e.log.Record(event)
	}
}
