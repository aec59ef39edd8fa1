package envd

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"connectrpc.com/connect"

	"github.com/hob/hob/internal/guest"
)

var agentCodes = map[string]connect.Code{
	guest.CodeNoUser:      connect.CodeUnauthenticated,
	guest.CodeNoSession:   connect.CodeNotFound,
	guest.CodeInvalid:     connect.CodeInvalidArgument,
	guest.CodeLimit:       connect.CodeResourceExhausted,
	guest.CodeBehind:      connect.CodeDataLoss,
	guest.CodeStopping:    connect.CodeUnavailable,
	guest.CodeUnsupported: connect.CodeUnimplemented,

	"ENOENT":       connect.CodeNotFound,
	"EEXIST":       connect.CodeAlreadyExists,
	"ENOTDIR":      connect.CodeInvalidArgument,
	"EISDIR":       connect.CodeInvalidArgument,
	"ENAMETOOLONG": connect.CodeInvalidArgument,
	"ELOOP":        connect.CodeInvalidArgument,
	"EACCES":       connect.CodePermissionDenied,
	"EPERM":        connect.CodePermissionDenied,
	"EROFS":        connect.CodePermissionDenied,
}

// codeOf returns the code by which clients know a failure.
func codeOf(err error) connect.Code {
	if known, ok := errors.AsType[*connect.Error](err); ok {
		return known.Code()
	}
	if refused, ok := errors.AsType[*guest.Error](err); ok && agentCodes[refused.Code] != 0 {
		return agentCodes[refused.Code]
	}
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return connect.CodeDeadlineExceeded
	case errors.Is(err, context.Canceled):
		return connect.CodeCanceled
	case errors.Is(err, guest.ErrLost):
		return connect.CodeUnavailable
	}
	return connect.CodeInternal
}

func invalid(format string, args ...any) error {
	return connect.NewError(connect.CodeInvalidArgument, fmt.Errorf(format, args...))
}

// errorCodes gives each error that a method returns its code.
type errorCodes struct{}

func withCode(err error) error {
	if _, known := errors.AsType[*connect.Error](err); known || err == nil {
		return err
	}
	return connect.NewError(codeOf(err), errors.New(strings.ToValidUTF8(err.Error(), "\uFFFD")))
}

func (errorCodes) WrapUnary(next connect.UnaryFunc) connect.UnaryFunc {
	return func(ctx context.Context, request connect.AnyRequest) (connect.AnyResponse, error) {
		response, err := next(ctx, request)
		return response, withCode(err)
	}
}

func (errorCodes) WrapStreamingHandler(next connect.StreamingHandlerFunc) connect.StreamingHandlerFunc {
	return func(ctx context.Context, conn connect.StreamingHandlerConn) error { return withCode(next(ctx, conn)) }
}

func (errorCodes) WrapStreamingClient(next connect.StreamingClientFunc) connect.StreamingClientFunc {
	return next
}
