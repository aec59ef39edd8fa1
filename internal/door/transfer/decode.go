package transfer

import (
	"compress/gzip"
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
)

// A compressed body may expand to freeExpansion bytes, and beyond that to maxRatio times what was sent.
const (
	freeExpansion = 1 << 30
	maxRatio      = 100
)

// DecodedBody is Body with any Content-Encoding undone.
func DecodedBody(ctx context.Context, w http.ResponseWriter, r *http.Request) (io.Reader, error) {
	switch encoding := strings.ToLower(r.Header.Get("Content-Encoding")); encoding {
	case "", "identity":
		return Body(ctx, w, r), nil
	case "gzip":
		return expand(Body(ctx, w, r), freeExpansion)
	default:
		return nil, Refuse(http.StatusBadRequest, "the Content-Encoding %.40q is not supported; use gzip, or none", encoding)
	}
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }

func expand(packed io.Reader, allowance int64) (io.Reader, error) {
	plain, err := gzip.NewReader(readerFunc(func(p []byte) (int, error) {
		n, err := packed.Read(p)
		allowance += int64(n) * maxRatio
		return n, err
	}))
	if err != nil {
		return nil, Malformed("gzip", err)
	}
	return Checked("gzip", readerFunc(func(p []byte) (int, error) {
		n, err := plain.Read(p)
		if allowance -= int64(n); allowance < 0 {
			return 0, Refuse(http.StatusRequestEntityTooLarge, "the body expands to more than %d GiB and %d times its size; send it without gzip", freeExpansion>>30, maxRatio)
		}
		return n, err
	})), nil
}

// Malformed blames the request for a failure to decode it as that format.
func Malformed(format string, err error) error {
	if known, ok := errors.AsType[*Error](err); ok {
		return known
	}
	return Refuse(http.StatusBadRequest, "the body is not a whole, valid %s: %.200v", format, err)
}

// Checked returns a decoder whose failures are Malformed.
func Checked(format string, decoder io.Reader) io.Reader {
	return readerFunc(func(p []byte) (int, error) {
		n, err := decoder.Read(p)
		if err != nil && err != io.EOF { //nolint:errorlint // one that is wrapped was cut short
			err = Malformed(format, err)
		}
		return n, err
	})
}
