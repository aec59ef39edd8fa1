package e2b

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/hob/hob/internal/auth"
	"github.com/hob/hob/internal/catalog"
	"github.com/hob/hob/internal/guest"
	"github.com/hob/hob/internal/quota"
	"github.com/hob/hob/internal/reqlog"
	"github.com/hob/hob/internal/sandbox"
	"github.com/hob/hob/internal/sprite"
)

// retryAfter is in seconds.
const retryAfter = "5"

type refusal struct {
	Code    int    `json:"code"`
	Message string `json:"message"`
}

func (r *refusal) Error() string { return r.Message }

func refuse(status int, format string, args ...any) error {
	return &refusal{status, fmt.Sprintf(format, args...)}
}

// statuses has no 502 or 503, on which clients repeat a request that may have had an effect.
var statuses = []struct {
	kind   error
	status int
}{
	{auth.ErrUnauthenticated, http.StatusUnauthorized},
	{auth.ErrForbidden, http.StatusForbidden},
	{auth.ErrInvalid, http.StatusBadRequest},
	{sandbox.ErrPaused, http.StatusConflict},
	{sandbox.ErrNotRunning, http.StatusNotFound},
	{sprite.ErrForbidden, http.StatusForbidden},
	{sprite.ErrInvalid, http.StatusBadRequest},
	{sprite.ErrNotFound, http.StatusNotFound},
	{sprite.ErrNameTaken, http.StatusConflict},
	{sprite.ErrConflict, http.StatusConflict},
	{catalog.ErrImageGone, http.StatusConflict},
}

// refusalOf is the one place where errors get their status.
func refusalOf(err error) *refusal {
	if known, ok := errors.AsType[*refusal](err); ok {
		return known
	}
	answer := &refusal{http.StatusInternalServerError, fmt.Sprintf("%.1000s", err)}
	if over, ok := errors.AsType[*sprite.QuotaError](err); ok && over.Of == quota.Sprites {
		answer.Code = http.StatusTooManyRequests
		return answer
	}
	if _, full := errors.AsType[*sprite.CapacityError](err); full {
		answer.Code = http.StatusTooManyRequests
	} else if guest.HasCode(err, guest.CodeUnsupported) {
		answer.Code = http.StatusNotImplemented
	}
	for _, known := range statuses {
		if errors.Is(err, known.kind) {
			answer.Code = known.status
			break
		}
	}
	return answer
}

func (d *Door) fail(w http.ResponseWriter, r *http.Request, err error) {
	answer := refusalOf(err)
	reqlog.Explain(r.Context(), answer.Message)
	// Clients repeat a request that has Retry-After, which does not help with a quota.
	if _, over := errors.AsType[*sprite.QuotaError](err); answer.Code == http.StatusTooManyRequests && !over {
		w.Header().Set("Retry-After", retryAfter)
	} else if answer.Code == http.StatusInternalServerError && !errors.Is(err, context.Canceled) {
		d.Log.WarnContext(r.Context(), "an E2B request failed", "error", answer.Message)
	}
	_ = writeJSON(w, answer.Code, answer)
}
