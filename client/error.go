package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/coder/websocket"
)

const maxErrorBody = 64 << 10

// RequestIDHeader has, in every reply, the id that the server's log knows the request by.
const RequestIDHeader = "Hob-Request-Id"

var (
	// ErrUnreachable means that a request got no response. It may have been carried out all the same.
	ErrUnreachable = errors.New("no answer from the server")
	// ErrConnectionLost means that a stream broke or went silent, or that its sprite stopped, before it was complete.
	ErrConnectionLost = errors.New("connection lost")
)

// Error is a refusal by the server.
type Error struct {
	Status     int    // of the HTTP response
	Code       string // such as "not_found", or "ENOENT" on a filesystem route
	Message    string
	Path       string        // the file concerned, on a filesystem route
	RetryAfter time.Duration // zero unless the server suggests a wait
	RequestID  string        // by which the server's log knows the request; empty if the reply did not say
}

func (e *Error) Error() string { return e.Message }

// Is lets errors.Is compare filesystem errors with [fs.ErrNotExist], [fs.ErrExist] and [fs.ErrPermission].
func (e *Error) Is(target error) bool {
	switch e.Code {
	case "ENOENT":
		return target == fs.ErrNotExist
	case "EEXIST", "ENOTEMPTY":
		return target == fs.ErrExist
	case "EACCES", "EPERM":
		return target == fs.ErrPermission
	}
	return false
}

// refusal reads either shape of error body, and copes with the pages that proxies send in their place.
func refusal(resp *http.Response) *Error {
	var body FileErrorBody
	if resp.Body != nil {
		_ = json.NewDecoder(io.LimitReader(resp.Body, maxErrorBody)).Decode(&body) // the status is reported regardless
	}
	e := &Error{Status: resp.StatusCode, Code: body.Error, Message: body.Message, RequestID: resp.Header.Get(RequestIDHeader)}
	if body.Code != "" {
		e.Code, e.Message, e.Path = body.Code, body.Error, body.Path
	}
	if e.Message == "" {
		e.Message = fmt.Sprintf("the server answered %d %s", resp.StatusCode, http.StatusText(resp.StatusCode))
		if location := resp.Header.Get("Location"); location != "" {
			e.Message += fmt.Sprintf(", redirecting to %q: use that server's URL", location)
		} else if e.Code != "" {
			e.Message += ": " + e.Code
		}
	}
	if seconds, err := strconv.ParseUint(resp.Header.Get("Retry-After"), 10, 31); err == nil {
		e.RetryAfter = time.Duration(seconds) * time.Second
	}
	return e
}

func (c *Client) unreachable(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if withURL, ok := errors.AsType[*url.Error](err); ok {
		err = withURL.Err // the query may hold a command's environment
	}
	return fmt.Errorf("%w at %s: %w", ErrUnreachable, c.base, err)
}

// lost explains a failed read. It does not wrap err, which is often io.EOF and could be taken for a clean end.
func lost(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	why := err.Error()
	if closed, ok := errors.AsType[websocket.CloseError](err); ok {
		why = closed.Reason
		if why == "" {
			why = fmt.Sprintf("the server closed it early, with code %d", int(closed.Code))
		}
	} else if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		why = "the server closed it early"
	}
	return fmt.Errorf("%w: %s", ErrConnectionLost, why)
}
