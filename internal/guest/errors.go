package guest

import (
	"errors"
	"fmt"
	"strings"
)

var (
	// ErrLost means that the agent went away, or fell silent, before a call ended.
	ErrLost = errors.New("lost the connection to the sprite")
	// ErrProtocol means that the agent sent something the protocol does not allow.
	ErrProtocol = errors.New("the sprite's agent broke the protocol")
)

// Codes of an Error, beside errno names such as ENOENT.
const (
	CodeInvalid     = "EINVAL"
	CodeIO          = "EIO"
	CodeNoSession   = "no_session"
	CodeEnded       = "session_ended"
	CodeNoUser      = "no_user"
	CodeBehind      = "behind" // a reader held a process up for too long, and has missed output
	CodeLimit       = "limit"
	CodeStopping    = "stopping" // the call was refused before it had any effect
	CodeUnsupported = "unsupported"
	CodeRange       = "range"
)

const (
	maxErrorCode    = 32
	maxErrorMessage = 700
	maxErrorPath    = 4096
)

// Error is a failure that the agent reported.
type Error struct {
	Code    string
	Message string
	Path    string `cbor:",omitempty"`
}

// Errorf makes an Error.
func Errorf(code, format string, args ...any) *Error {
	return &Error{Code: code, Message: fmt.Sprintf(format, args...)}
}

func (e *Error) Error() string { return e.Message }

// HasCode reports whether err is an Error with that code.
func HasCode(err error, code string) bool {
	e, ok := errors.AsType[*Error](err)
	return ok && e.Code == code
}

func decodeError(f Frame) error {
	var e Error
	if err := f.Decode(&e); err != nil {
		return err
	}
	return &Error{Code: clip(e.Code, maxErrorCode), Message: clip(e.Message, maxErrorMessage), Path: clip(e.Path, maxErrorPath)}
}

// clip cuts out the middle, because a message quotes a path between saying what failed and saying why.
func clip(s string, limit int) string {
	if len(s) <= limit {
		return s
	}
	return strings.ToValidUTF8(s[:limit/2]+"…"+s[len(s)-limit/2:], "")
}
