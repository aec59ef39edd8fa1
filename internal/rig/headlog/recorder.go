// Package headlog records every read and write of heads on their way to an S3 server, and checks that history.
package headlog

import (
	"bytes"
	"context"
	"crypto/md5" //nolint:gosec // it is how S3 makes a version
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/hob/hob/internal/catalog"
	"github.com/hob/hob/internal/seal"
)

// Recorder is the transport of a proxy in front of a store that has no sprite or volume yet.
type Recorder struct {
	Next http.RoundTripper
	Keys *seal.Keyring
	// HostOf returns the id of the host that sent a request.
	HostOf func(*http.Request) string

	mu       sync.Mutex
	start    time.Time
	ops      []Op
	failures []error
}

// RoundTrip waits for the answer about a head even if the sender has gone, so that few outcomes are unknown.
func (r *Recorder) RoundTrip(req *http.Request) (*http.Response, error) {
	_, id, _ := strings.Cut(req.URL.Path, "/heads/")
	if !strings.HasPrefix(id, "sprite-") && !catalog.IsVolumeID(id) {
		return r.Next.RoundTrip(req)
	}
	req = req.WithContext(context.WithoutCancel(req.Context()))
	op := Op{
		ID: id, Host: r.HostOf(req), Write: req.Method != http.MethodGet,
		IfAbsent: req.Header.Get("If-None-Match") == "*", IfMatch: strings.Trim(req.Header.Get("If-Match"), `"`),
	}
	if req.Method == http.MethodPut {
		if err := r.open(&op, &req.Body); err != nil {
			return nil, err
		}
	}
	op.Began = r.now()
	resp, err := r.Next.RoundTrip(req)
	switch {
	case err != nil:
		op.Outcome = Unknown
	case resp.StatusCode/100 == 2 && !op.Write:
		if err = r.open(&op, &resp.Body); err != nil {
			op.Outcome = Unknown
		}
	case resp.StatusCode/100 == 2, resp.StatusCode == http.StatusNotFound && !op.Write:
	case resp.StatusCode == http.StatusPreconditionFailed, resp.StatusCode == http.StatusNotFound:
		op.Outcome = Refused
	default:
		op.Outcome = Unknown
	}
	if op.Ended = r.now(); op.Write || op.Outcome == Done {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.ops = append(r.ops, op)
	}
	if err != nil {
		return nil, err
	}
	return resp, nil
}

// open reads the head in a body, and leaves the body to be read again.
func (r *Recorder) open(op *Op, body *io.ReadCloser) error {
	sealed, err := io.ReadAll(*body)
	if _ = (*body).Close(); err != nil {
		return err
	}
	*body, op.Version = io.NopCloser(bytes.NewReader(sealed)), fmt.Sprintf("%x", md5.Sum(sealed)) //nolint:gosec // as above
	plain, err := r.Keys.Open(nil, sealed, "heads/"+op.ID)
	if err == nil {
		err = json.Unmarshal(plain, &struct{ Record *catalog.Head }{&op.Head})
	}
	if err != nil {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.failures = append(r.failures, fmt.Errorf("head %s, of %s: %w", op.ID, op.Host, err))
	}
	return nil
}

func (r *Recorder) now() time.Duration {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.start.IsZero() {
		r.start = time.Now()
	}
	return time.Since(r.start)
}

// History returns the operations that have ended, and an error if a head could not be opened.
func (r *Recorder) History() ([]Op, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.ops), errors.Join(r.failures...)
}
