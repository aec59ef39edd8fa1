package e2b

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/hob/hob/internal/audit"
	"github.com/hob/hob/internal/auth"
	"github.com/hob/hob/internal/policy"
	"github.com/hob/hob/internal/reqlog"
	"github.com/hob/hob/internal/sandbox"
	"github.com/hob/hob/internal/sprite"
)

const (
	maxBody = 1 << 20
	// bodyLimit is how long a JSON body may take to arrive.
	bodyLimit = time.Minute
)

// request is one that came with a working API key. Its context is LimitedTo the caller.
type request struct {
	*http.Request
	w       http.ResponseWriter
	caller  auth.Principal
	decoded []byte // its body, once that has been read
}

func (d *Door) withKey(need policy.Need, handle func(*request) error) http.HandlerFunc {
	return d.audited(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Content-Type-Options", "nosniff")
		caller, err := d.authenticate(r)
		if err != nil {
			defer d.Refusing(w, r)()
		} else if err = caller.May(need); err == nil {
			reqlog.About(r.Context(), caller.Org, "")
			err = d.routed(&request{Request: r.WithContext(sprite.LimitedTo(r.Context(), caller)), w: w, caller: caller}, handle)
		}
		if errors.Is(err, sprite.ErrUnavailable) && r.Method == http.MethodGet {
			err = refuse(http.StatusServiceUnavailable, "%v", err)
		}
		if err != nil {
			d.fail(w, r, err)
		}
	})
}

// authenticate takes a token as the key, in either spelling. E2B's CLI sends its own as a bearer.
func (d *Door) authenticate(r *http.Request) (auth.Principal, error) {
	key := cmp.Or(r.Header.Get("X-API-Key"), auth.Bearer(r.Header.Get("Authorization")))
	if key == "" {
		return auth.Principal{}, refuse(http.StatusUnauthorized, "the request has no key; send the header X-API-Key, whose value `hob env e2b` prints")
	}
	token := auth.FromE2BKey(key)
	who, err := d.Tokens.Authenticate(r.Context(), token)
	audit.EntryOf(r.Context()).ByToken(token, who)
	return who, err
}

// decode takes an empty body for an empty object. It ignores unknown fields, because newer SDKs send them.
func (r *request) decode(into any) error {
	control := http.NewResponseController(r.w)
	_ = control.SetReadDeadline(time.Now().Add(bodyLimit))
	body, err := io.ReadAll(http.MaxBytesReader(r.w, r.Body, maxBody))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return refuse(http.StatusRequestEntityTooLarge, "the body is larger than the limit of %d KiB", maxBody>>10)
	} else if err != nil {
		return refuse(http.StatusBadRequest, "the body was cut off, or did not arrive within %v: %v", bodyLimit, err)
	}
	_ = control.SetReadDeadline(time.Time{})
	if r.decoded = body; len(bytes.TrimSpace(body)) == 0 {
		return nil
	}
	r.entry().Asked(body)
	err = json.Unmarshal(body, into)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && wrong.Field == "" {
		return refuse(http.StatusBadRequest, "the body must be a JSON object, not a JSON %.80s", wrong.Value)
	} else if ok {
		return refuse(http.StatusBadRequest, "the field %.80q cannot be a JSON %.80s", wrong.Field[strings.LastIndex(wrong.Field, ".")+1:], wrong.Value)
	} else if err != nil {
		return refuse(http.StatusBadRequest, "the body is not valid JSON: %.200s", err)
	}
	return nil
}

func (r *request) reply(status int, body any) error {
	r.entry().Answered(body)
	return writeJSON(r.w, status, body)
}

func (r *request) noContent() error {
	r.w.WriteHeader(http.StatusNoContent)
	return nil
}

func writeJSON(w http.ResponseWriter, status int, body any) error {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body)
	return nil
}

// sandboxOf returns the caller's sandbox that the path names as {id}.
func (d *Door) sandboxOf(r *request) (sandbox.Sandbox, error) {
	box, err := d.Sandboxes.Get(r.Context(), r.caller, r.PathValue("id"))
	r.entry().About(box.Settings.Name, "")
	return box, err
}
