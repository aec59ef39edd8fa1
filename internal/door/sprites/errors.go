package sprites

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/hob/hob/client"
	"github.com/hob/hob/internal/auth"
	"github.com/hob/hob/internal/guest"
	"github.com/hob/hob/internal/quota"
	"github.com/hob/hob/internal/reqlog"
	"github.com/hob/hob/internal/sprite"
	"github.com/hob/hob/internal/team"
)

const (
	codeUnauthenticated = "authentication failed"
	codeTooManySprites  = "concurrent_sprite_limit_exceeded"
	// These count bytes of JSON, and keep an error's body under the 1 KiB that some clients read of it.
	maxMessage     = 560
	maxErrorPath   = 320
	maxErrorCode   = 40
	retryAfterWait = 5
)

// refusal is an error with its HTTP answer.
type refusal struct {
	status  int
	code    string
	message string
}

func (e *refusal) Error() string { return e.message }

func refuse(status int, code, format string, args ...any) error {
	return &refusal{status, code, fmt.Sprintf(format, args...)}
}

func badRequest(format string, args ...any) error {
	return refuse(http.StatusBadRequest, "invalid_request", format, args...)
}

var refusals = []struct {
	cause  error
	status int
	code   string
}{
	{auth.ErrUnauthenticated, http.StatusUnauthorized, codeUnauthenticated},
	{auth.ErrForbidden, http.StatusForbidden, "forbidden"},
	{auth.ErrInvalid, http.StatusBadRequest, "invalid_request"},
	{auth.ErrNotFound, http.StatusNotFound, "not_found"},
	{quota.ErrInvalid, http.StatusBadRequest, "invalid_request"},
	{team.ErrInvalid, http.StatusBadRequest, "invalid_request"},
	{team.ErrNotFound, http.StatusNotFound, "not_found"},
	{team.ErrConflict, http.StatusConflict, "conflict"},
	{sprite.ErrForbidden, http.StatusForbidden, "forbidden"},
	{sprite.ErrInvalid, http.StatusBadRequest, "invalid_request"},
	{sprite.ErrNotFound, http.StatusNotFound, "not_found"},
	{sprite.ErrNameTaken, http.StatusConflict, "name_taken"},
	{sprite.ErrConflict, http.StatusConflict, "conflict"},
	{sprite.ErrTooManyWatches, http.StatusTooManyRequests, "too_many_watches"},
	{sprite.ErrUnavailable, http.StatusServiceUnavailable, "unavailable"},
	// Not 502 or 503, on which clients repeat a command: this one may have started.
	{guest.ErrLost, http.StatusInternalServerError, "sprite_lost"},
	{guest.ErrProtocol, http.StatusInternalServerError, "sprite_lost"},
}

var guestRefusals = map[string]refusal{
	guest.CodeNoSession:       {status: http.StatusNotFound, code: "not_found"},
	guest.CodeEnded:           {status: http.StatusGone, code: "session_ended"},
	guest.CodeLimit:           {status: http.StatusTooManyRequests, code: "sprite_busy"},
	guest.CodeRange:           {status: http.StatusRequestedRangeNotSatisfiable, code: "EINVAL"},
	guest.CodeUnsupported:     {status: http.StatusNotImplemented, code: "restart_needed"},
	guest.CodeNoService:       {status: http.StatusNotFound, code: "not_found"},
	guest.CodeServiceConflict: {status: http.StatusConflict, code: "conflict"},
	guest.CodeNoSuch:          {status: http.StatusNotFound},
	guest.CodeExists:          {status: http.StatusConflict},
	"ENOENT":                  {status: http.StatusNotFound},
	"EACCES":                  {status: http.StatusForbidden},
	"EPERM":                   {status: http.StatusForbidden},
	"EEXIST":                  {status: http.StatusConflict},
	"ENOTEMPTY":               {status: http.StatusConflict},
	"EIO":                     {status: http.StatusInternalServerError},
}

// translate is the one place where errors get their status.
func translate(err error) refusal {
	if known, ok := errors.AsType[*refusal](err); ok {
		return *known
	}
	if said, ok := errors.AsType[*guest.Error](err); ok {
		known := guestRefusals[said.Code]
		return refusal{cmp.Or(known.status, http.StatusBadRequest), cmp.Or(known.code, said.Code), said.Message}
	}
	if full, ok := errors.AsType[*sprite.CapacityError](err); ok {
		return refusal{http.StatusTooManyRequests, capacityCode(full), err.Error()}
	}
	if over, ok := errors.AsType[*sprite.QuotaError](err); ok {
		return quotaRefusal(over, err)
	}
	for _, known := range refusals {
		if errors.Is(err, known.cause) {
			return refusal{known.status, known.code, err.Error()}
		}
	}
	return refusal{http.StatusInternalServerError, "internal", err.Error()}
}

func (d *door) answerError(r *request, err error) {
	if cause := context.Cause(r.Context()); errors.Is(cause, auth.ErrUnauthenticated) {
		err = cause
	}
	answer := translate(err)
	if r.Context().Err() != nil && answer.code == "internal" {
		answer = refusal{http.StatusServiceUnavailable, "unavailable", "the request was cancelled"}
	} else if answer.code == "internal" {
		d.Log.ErrorContext(r.Context(), "request failed", "route", r.Pattern, "sprite", r.sprite.Name, "error", err)
	}

	r.entry().Fail(shorten(answer.code, maxErrorCode))
	reqlog.Explain(r.Context(), answer.message)
	switch answer.status {
	case http.StatusUnauthorized:
		r.w.Header().Set("WWW-Authenticate", "Bearer")
	case http.StatusTooManyRequests:
		if _, over := errors.AsType[*sprite.QuotaError](err); !over { // waiting does not help with that
			r.w.Header().Set("Retry-After", strconv.Itoa(retryAfterWait))
		}
		if full, ok := errors.AsType[*sprite.CapacityError](err); ok {
			setRateHeaders(r.w.Header(), full)
		}
	}

	r.replyEarly(answer.status, errorBody(answer, err, strings.Contains(r.Pattern, "/fs/")))
}

func errorBody(answer refusal, err error, isFileRoute bool) any {
	code, message := shorten(answer.code, maxErrorCode), shorten(answer.message, maxMessage)
	said, fromGuest := errors.AsType[*guest.Error](err)
	switch {
	case !isFileRoute || answer.status == http.StatusUnauthorized:
		body := client.ErrorBody{Error: code, Message: message}
		if full, ok := errors.AsType[*sprite.CapacityError](err); ok {
			describeCapacity(&body, full)
		} else if over, ok := errors.AsType[*sprite.QuotaError](err); ok {
			describeQuota(&body, over)
		}
		return body
	case fromGuest:
		return client.FileErrorBody{Error: message, Code: code, Path: shorten(said.Path, maxErrorPath)}
	case answer.status == http.StatusBadRequest:
		return client.FileErrorBody{Error: message, Code: guest.CodeInvalid}
	}
	// The fault is not a file's, yet on these routes SDKs show nothing but the key "error".
	message = shorten(message, (maxMessage+maxErrorPath)/2)
	return client.FileErrorBody{Error: message, Code: code, Message: message}
}

// shorten makes text valid UTF-8 that takes at most limit bytes inside a JSON string. It cuts out the middle, because
// a message quotes the input between saying what failed and saying why.
func shorten(text string, limit int) string {
	const cut = "..."
	runes := []rune(text)
	if fitting(slices.All(runes), limit) == len(runes) {
		return string(runes)
	}
	half := (limit - len(cut)) / 2
	return string(runes[:fitting(slices.All(runes), half)]) + cut + string(runes[len(runes)-fitting(slices.Backward(runes), half):])
}

// fitting counts how many of runes fit in room bytes of JSON.
func fitting(runes iter.Seq2[int, rune], room int) (count int) {
	for _, r := range runes {
		quoted, _ := json.Marshal(string(r))
		if room -= len(quoted) - len(`""`); room < 0 {
			break
		}
		count++
	}
	return count
}
