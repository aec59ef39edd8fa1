// Package reqlog follows an HTTP request: its id, which each log line made for it carries, and its one access line.
package reqlog

import (
	"context"
	"encoding/binary"
	"encoding/hex"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"strings"

	"github.com/hob/hob/client"
)

const (
	maxID = 64
	// proxyHeader is the one that reverse proxies set. It is not answered in, because sprites' applications use it.
	proxyHeader = "X-Request-Id"
)

// Door is the part of hob that a request came to.
type Door string

// The doors.
const (
	API       Door = "api"
	E2B       Door = "e2b"
	Envd      Door = "envd"
	MCP       Door = "mcp"
	Inside    Door = "inside"
	Dashboard Door = "dashboard" // its files, and its single sign-on
	URL       Door = "url"       // a sprite's, or the page to sign in to one
	Port      Door = "port"      // of a sandbox
	Other     Door = "other"     // no door took it
)

// record is what is known of a request so far.
type record struct {
	id                          string
	door                        Door
	route, org, sprite, problem string
}

type recordKey struct{}

func recordOf(ctx context.Context) *record {
	rec, _ := ctx.Value(recordKey{}).(*record)
	return rec
}

// ID is that of the request that ctx belongs to, or empty.
func ID(ctx context.Context) string {
	if rec := recordOf(ctx); rec != nil {
		return rec.id
	}
	return ""
}

// WithID is for work that is done for the request with that id. What it says of itself is not said of that request.
func WithID(ctx context.Context, id string) context.Context {
	if !isPlain(id) {
		return ctx
	}
	return context.WithValue(ctx, recordKey{}, &record{id: id})
}

// Name says which door and route have a request, until another does. route must come from a fixed set, never from the client.
func Name(ctx context.Context, door Door, route string) {
	if rec := recordOf(ctx); rec != nil {
		rec.door, rec.route = door, route
	}
}

// About says what an admitted request concerns.
func About(ctx context.Context, org, sprite string) {
	if rec := recordOf(ctx); rec != nil {
		rec.org, rec.sprite = org, sprite
	}
}

// Explain says why a request failed. It is logged only if the fault is the server's.
func Explain(ctx context.Context, problem string) {
	if rec := recordOf(ctx); rec != nil {
		rec.problem = problem
	}
}

func isPlain(id string) bool {
	return id != "" && len(id) <= maxID && !strings.ContainsFunc(id, func(c rune) bool {
		return (c < 'a' || c > 'z') && (c < 'A' || c > 'Z') && (c < '0' || c > '9') && c != '-' && c != '_' && c != '.'
	})
}

func chooseID(r *http.Request) string {
	for _, given := range []string{ID(r.Context()), r.Header.Get(client.RequestIDHeader), r.Header.Get(proxyHeader)} {
		if isPlain(given) {
			return given
		}
	}
	return hex.EncodeToString(binary.BigEndian.AppendUint64(make([]byte, 0, 8), rand.Uint64()))
}

// Handler adds request_id to each line that is logged with a request's context.
type Handler struct{ slog.Handler }

// Handle implements slog.Handler.
func (h Handler) Handle(ctx context.Context, line slog.Record) error {
	if id := ID(ctx); id != "" {
		line = line.Clone()
		line.AddAttrs(slog.String("request_id", id))
	}
	return h.Handler.Handle(ctx, line)
}

// WithAttrs implements slog.Handler.
func (h Handler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return Handler{h.Handler.WithAttrs(attrs)}
}

// WithGroup implements slog.Handler.
func (h Handler) WithGroup(name string) slog.Handler { return Handler{h.Handler.WithGroup(name)} }
