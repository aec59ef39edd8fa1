package reqlog

import (
	"context"
	"log/slog"
	"net/http"
	"runtime/debug"
	"slices"
	"time"

	"golang.org/x/time/rate"

	"github.com/hob/hob/client"
)

// Failures beyond this rate are logged like other requests, so that an outage does not fill the disk.
const failuresPerSecond, failureBurst = 1, 60

var methods = []string{
	http.MethodGet, http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete, http.MethodHead, http.MethodOptions,
}

// Answer is how the answer to a request began.
type Answer struct {
	Door   Door
	Route  string // empty if it matched none, or if the routes are a guest's
	Status int
	After  time.Duration
}

// Access gives requests their ids and their access lines.
type Access struct {
	log      *slog.Logger
	count    func(Answer)
	failures *rate.Limiter
}

// NewAccess returns an Access that tells count of each answer as it begins, since a stream may never end.
func NewAccess(log *slog.Logger, count func(Answer)) *Access {
	return &Access{log: log, count: count, failures: rate.NewLimiter(failuresPerSecond, failureBurst)}
}

// Follow is for the requests that come from clients.
func (a *Access) Follow(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { a.serve(w, r, next, false) })
}

// FollowForwarded is for those that another node has counted, and passed on.
func (a *Access) FollowForwarded(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { a.serve(w, r, next, true) })
}

// exchange is a request that is being served.
type exchange struct {
	record
	came                time.Time
	status              int
	forwarded, returned bool
}

func (a *Access) serve(w http.ResponseWriter, r *http.Request, next http.Handler, forwarded bool) {
	e := &exchange{record: record{id: chooseID(r), door: Other}, came: time.Now(), forwarded: forwarded}
	ctx, id := context.WithValue(r.Context(), recordKey{}, &e.record), []string{e.id}
	w.Header()[client.RequestIDHeader] = id // for a handler that writes nothing
	defer func() {
		cause := recover()
		if cause != nil && cause != http.ErrAbortHandler { //nolint:errorlint // net/http compares it so
			a.log.ErrorContext(ctx, "a request panicked", "cause", cause, "stack", string(debug.Stack()))
		}
		if e.status == 0 && e.returned {
			a.begin(e, http.StatusOK)
		} else if e.status == 0 {
			a.begin(e, http.StatusInternalServerError)
		}
		if a.end(ctx, r, e); cause != nil {
			panic(http.ErrAbortHandler)
		}
	}()
	next.ServeHTTP(Watch(w, r, func(status int) {
		w.Header()[client.RequestIDHeader] = id // a proxy may have cleared the header
		a.begin(e, status)
	}), r.WithContext(ctx))
	e.returned = true
}

func (a *Access) begin(e *exchange, status int) {
	if e.status = status; !e.forwarded {
		a.count(Answer{Door: e.door, Route: e.route, Status: status, After: time.Since(e.came)})
	}
}

// end writes the access line. It has no path, query or header, any of which can hold a credential.
func (a *Access) end(ctx context.Context, r *http.Request, e *exchange) {
	level, failed := slog.LevelDebug, e.status >= http.StatusInternalServerError
	// At the other doors a 5xx is a guest's doing, or says that a sandbox is paused or that the server is starting.
	if failed && e.status != http.StatusNotImplemented && slices.Contains([]Door{API, E2B, MCP}, e.door) && a.failures.Allow() {
		level = slog.LevelWarn
	}
	if !a.log.Enabled(ctx, level) {
		return
	}
	method := "other"
	if slices.Contains(methods, r.Method) {
		method = r.Method
	}
	attrs := []slog.Attr{
		slog.String("door", string(e.door)), slog.String("method", method), slog.String("route", e.route), slog.Int("status", e.status),
		slog.Float64("seconds", float64(time.Since(e.came).Microseconds())/1e6), slog.String("peer", r.RemoteAddr),
		slog.String("org", e.org), slog.String("sprite", e.sprite),
	}
	if failed {
		attrs = append(attrs, slog.String("error", e.problem))
	}
	if e.forwarded {
		attrs = append(attrs, slog.Bool("forwarded", true))
	}
	if !e.returned {
		attrs = append(attrs, slog.Bool("aborted", true))
	}
	a.log.LogAttrs(ctx, level, "request", slices.DeleteFunc(attrs, func(at slog.Attr) bool { return at.Value.String() == "" })...)
}
