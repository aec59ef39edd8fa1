package sprites

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"os"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/hob/hob/internal/auth"
	"github.com/hob/hob/internal/sprite"
)

const (
	maxJSONBody = 1 << 20
	// bodyIdleLimit is how long a client may pause in the middle of a JSON body or an upload.
	bodyIdleLimit = time.Minute
	// unreadInputLimit is how long a client that has been answered may go on sending. Hanging up on it sooner could
	// destroy the answer on its way.
	unreadInputLimit = 5 * time.Second
)

// request is one authenticated call.
type request struct {
	*http.Request
	w       http.ResponseWriter
	sprites *sprite.Manager
	caller  auth.Principal
	query   *query
	sprite  sprite.Ref   // on routes that name one
	self    *sprite.Self // nil unless the sprite itself is asking

	isAboutLiveSprite bool
}

// bearer is empty if the request has no token.
func (r *request) bearer() string {
	return cmp.Or(auth.Bearer(r.Header.Get("Authorization")), offeredSession(r.Request))
}

// use runs work on the request's sprite, starting that first if need be.
func (r *request) use(purpose string, work func(sprite.Computer) error) error {
	if r.self != nil {
		return work(r.self.Computer())
	}
	return r.sprites.Use(r.Context(), r.sprite, purpose, work)
}

// patientBody reads the request's body, and gives up on a client that stalls.
type patientBody struct{ *request }

func (b patientBody) Read(p []byte) (int, error) {
	control := http.NewResponseController(b.w)
	_ = control.SetReadDeadline(time.Now().Add(bodyIdleLimit))
	n, err := b.Body.Read(p)
	switch {
	case err == nil:
	case errors.Is(err, io.EOF):
		_ = control.SetReadDeadline(time.Time{})
	case errors.Is(err, os.ErrDeadlineExceeded):
		err = refuse(http.StatusRequestTimeout, "timeout", "the body stopped arriving for %v", bodyIdleLimit)
	default:
		err = badRequest("the body was cut off: %v", err)
	}
	return n, err
}

// decode reads a JSON body, whatever its content type says. An empty body leaves into as it is, and unknown fields are
// ignored, because SDKs newer than this server send them.
func (r *request) decode(into any) error {
	var body []byte
	var err error
	if r.ContentLength <= maxJSONBody {
		if body, err = io.ReadAll(io.LimitReader(patientBody{r}, maxJSONBody+1)); err != nil {
			return err
		}
	}
	if r.ContentLength > maxJSONBody || len(body) > maxJSONBody {
		return refuse(http.StatusRequestEntityTooLarge, "too_large", "the body is larger than the limit of %d KiB", maxJSONBody>>10)
	}
	r.entry().Asked(bytes.TrimPrefix(body, []byte("\ufeff")))
	return decodeJSON(body, into)
}

// embeddedName is a Go struct's name in the path of a field, which the sender knows nothing of.
var embeddedName = regexp.MustCompile(`\b[A-Z]\w*\.`)

func decodeJSON(text []byte, into any) error {
	if text = bytes.TrimSpace(bytes.TrimPrefix(text, []byte("\ufeff"))); len(text) == 0 {
		return nil
	}
	err := json.Unmarshal(text, into)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		if wrong.Field == "" {
			return badRequest("the body must be a JSON object, not a JSON %s", wrong.Value)
		}
		return badRequest("the field %.80q has a JSON %.80s where it needs %s", embeddedName.ReplaceAllString(wrong.Field, ""), wrong.Value, jsonTypeName(wrong.Type.Kind().String()))
	} else if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return badRequest("the body is not valid JSON: %v (at byte %d)", err, syntax.Offset)
	} else if err != nil {
		return badRequest("the body is not valid: %.200s", err)
	}
	return nil
}

func jsonTypeName(goKind string) string {
	switch {
	case goKind == "slice":
		return "an array"
	case goKind == "map" || goKind == "struct":
		return "an object"
	case goKind == "bool":
		return "true or false"
	case strings.Contains(goKind, "int"):
		return "a whole number"
	case strings.Contains(goKind, "float"):
		return "a number"
	}
	return "a " + goKind
}

func (r *request) reply(status int, body any) error {
	r.entry().Answered(body)
	r.w.Header().Set("Content-Type", "application/json")
	r.w.WriteHeader(status)
	_ = json.NewEncoder(r.w).Encode(body) // a client that has left needs no answer
	return nil
}

func (r *request) replyDone(err error) error {
	if err == nil {
		r.w.WriteHeader(http.StatusNoContent)
	}
	return err
}

// replyEarly answers a client that may still be sending. Many read nothing until they have sent all, so it lets them.
func (r *request) replyEarly(status int, body any) {
	text, _ := json.Marshal(body)
	control := http.NewResponseController(r.w)
	sending := r.ContentLength != 0
	if sending {
		_ = control.EnableFullDuplex()
		_ = control.SetReadDeadline(time.Now().Add(unreadInputLimit))
		r.w.Header().Set("Connection", "close")
	}
	r.w.Header().Set("Content-Type", "application/json")
	r.w.Header().Set("Content-Length", strconv.Itoa(len(text)+1))
	r.w.WriteHeader(status)
	if _, err := r.w.Write(append(text, '\n')); err == nil && sending && control.Flush() == nil {
		_, _ = io.Copy(io.Discard, r.Body)
	}
}

// lines begins a stream of JSON lines. Failures after this go in the stream.
func (r *request) lines() func(line any) error {
	r.w.Header().Set("Content-Type", "application/x-ndjson")
	r.w.WriteHeader(http.StatusOK)
	control, encoder := http.NewResponseController(r.w), json.NewEncoder(r.w)
	_ = control.Flush()
	return func(line any) error { return errors.Join(encoder.Encode(line), control.Flush()) }
}
