// Package transfer moves a sprite's files over HTTP, and gives up on a client that stalls.
package transfer

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/hob/hob/internal/guest"
)

const (
	// MaxPath is the longest that a file system takes.
	MaxPath = 4096

	idleLimit = 2 * time.Minute
	// drainLimit is how long the rest of a refused upload is read.
	drainLimit = 5 * time.Second
)

// Error is a fault of the request, with the status that says so.
type Error struct {
	Status  int
	Message string
}

func (e *Error) Error() string { return e.Message }

// Refuse makes an Error.
func Refuse(status int, format string, args ...any) error {
	return &Error{status, fmt.Sprintf(format, args...)}
}

// CheckPath refuses what no file system would take.
func CheckPath(path string) error {
	if len(path) > MaxPath || strings.Contains(path, "\x00") {
		return Refuse(http.StatusBadRequest, "a path has at most %d bytes, and no NUL", MaxPath)
	}
	return nil
}

var statusOfCode = map[string]int{
	"ENOENT": http.StatusNotFound, "ENOTDIR": http.StatusNotFound, "EEXIST": http.StatusConflict, "ENOTEMPTY": http.StatusConflict,
	"EISDIR": http.StatusBadRequest, "ENAMETOOLONG": http.StatusBadRequest, "ELOOP": http.StatusBadRequest, guest.CodeInvalid: http.StatusBadRequest,
	"EACCES": http.StatusForbidden, "EPERM": http.StatusForbidden, "EROFS": http.StatusForbidden,
	"ENOSPC": http.StatusInsufficientStorage, "EDQUOT": http.StatusInsufficientStorage, "EFBIG": http.StatusRequestEntityTooLarge,
	guest.CodeLimit: http.StatusTooManyRequests, "EMFILE": http.StatusTooManyRequests, guest.CodeRange: http.StatusRequestedRangeNotSatisfiable,
	guest.CodeNoUser: http.StatusUnauthorized, guest.CodeNoWatcher: http.StatusNotFound, guest.CodeUnsupported: http.StatusNotImplemented,
}

// Explain returns the answer for an Error, or for a failure that an agent reported. For any other it returns nil.
func Explain(err error) *Error {
	if known, ok := errors.AsType[*Error](err); ok {
		return known
	}
	said, ok := errors.AsType[*guest.Error](err)
	if !ok {
		return nil
	}
	if status, known := statusOfCode[said.Code]; known {
		return &Error{status, said.Message}
	}
	return &Error{http.StatusInternalServerError, said.Message}
}

// impatient runs one read or write, which fails after idleLimit or once ctx ends. It leaves no deadline behind.
func impatient(ctx context.Context, setDeadline func(time.Time) error, operation func() (int, error)) (int, error) {
	_ = setDeadline(time.Now().Add(idleLimit))
	cut := make(chan struct{})
	stop := context.AfterFunc(ctx, func() {
		defer close(cut)
		_ = setDeadline(time.Now())
	})
	n, err := operation()
	if !stop() {
		<-cut
		return n, context.Cause(ctx)
	} else if err == nil || errors.Is(err, io.EOF) {
		_ = setDeadline(time.Time{})
	}
	return n, err
}

type body struct {
	ctx     context.Context
	control *http.ResponseController
	from    io.Reader
}

// Body returns a request's body, which may take any time so long as it keeps coming.
func Body(ctx context.Context, w http.ResponseWriter, r *http.Request) io.Reader {
	return body{ctx, http.NewResponseController(w), r.Body}
}

func (b body) Read(p []byte) (int, error) {
	n, err := impatient(b.ctx, b.control.SetReadDeadline, func() (int, error) { return b.from.Read(p) })
	switch {
	case err == nil || errors.Is(err, io.EOF) || b.ctx.Err() != nil:
	case errors.Is(err, os.ErrDeadlineExceeded):
		err = Refuse(http.StatusRequestTimeout, "the body stopped arriving for %v", idleLimit)
	default:
		err = Refuse(http.StatusBadRequest, "the body was cut off: %v", err)
	}
	return n, err
}

// Drain precedes the refusal of an upload, since many clients read no answer until they have sent it all. It ends with
// the request's context, so that it holds up no pause.
func Drain(w http.ResponseWriter, r *http.Request) {
	if r.ContentLength != 0 {
		ctx, cancel := context.WithTimeout(r.Context(), drainLimit)
		defer cancel()
		_, _ = io.Copy(io.Discard, Body(ctx, w, r))
	}
}

// ListFolder returns what a folder holds, to a depth at which 0 means 1. It refuses anything else.
func ListFolder(ctx context.Context, files guest.Files, at guest.Location, depth uint32) ([]guest.Entry, error) {
	folder, entries, err := files.List(ctx, guest.List{At: at, Recursive: true, Depth: int(min(max(depth, 1), MaxPath))})
	if len(entries) == 1 && entries[0].Path == folder {
		return nil, Refuse(http.StatusBadRequest, "%.255s is not a folder", folder)
	}
	return entries, err
}
