package e2b

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/hob/hob/internal/auth"
	"github.com/hob/hob/internal/sandbox"
	"github.com/hob/hob/internal/sprite"
)

const maxBody = 1 << 20

// request is one that came with a working API key. Its context is LimitedTo the caller's prefix.
type request struct {
	*http.Request
	w      http.ResponseWriter
	caller auth.Principal
}

type refusal struct {
	Code    int    `json:"code"`
	Message string `json:"message"`
}

func (r *refusal) Error() string { return r.Message }

func refuse(status int, format string, args ...any) error {
	return &refusal{status, fmt.Sprintf(format, args...)}
}

// refusalOf gives each kind of error that sprite, images and auth have its status.
func refusalOf(err error) (answer *refusal) {
	switch {
	case errors.As(err, &answer):
		return answer
	case errors.Is(err, auth.ErrUnauthenticated):
		return &refusal{http.StatusUnauthorized, err.Error()}
	case errors.Is(err, sprite.ErrNotFound):
		return &refusal{http.StatusNotFound, err.Error()}
	case errors.Is(err, sprite.ErrInvalid):
		return &refusal{http.StatusBadRequest, err.Error()}
	}
	return &refusal{http.StatusInternalServerError, err.Error()}
}

func (d *Door) fail(w http.ResponseWriter, err error) {
	answer := refusalOf(err)
	_ = writeJSON(w, answer.Code, answer)
}

func (d *Door) withKey(handle func(*request) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		caller, err := d.Tokens.Authenticate(r.Context(), auth.FromE2BKey(r.Header.Get("X-API-Key")))
		if err == nil {
			err = handle(&request{r.WithContext(sprite.LimitedTo(r.Context(), caller.Prefix)), w, caller})
		}
		if err != nil {
			d.fail(w, err)
		}
	}
}

// decode takes an empty body for an empty object.
func (r *request) decode(into any) error {
	if err := json.NewDecoder(http.MaxBytesReader(r.w, r.Body, maxBody)).Decode(into); err != nil && !errors.Is(err, io.EOF) {
		return refuse(http.StatusBadRequest, "the body is not valid: %v", err)
	}
	return nil
}

func (r *request) reply(status int, body any) error { return writeJSON(r.w, status, body) }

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
	return d.Sandboxes.Get(r.Context(), r.caller, r.PathValue("id"))
}
