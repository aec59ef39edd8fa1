package catalog

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"
	"unicode/utf8"

	"github.com/hob/hob/internal/seal"
	"github.com/hob/hob/internal/store"
)

const (
	// MaxRecordSize bounds one record, and so a sprite's labels and environment together, as JSON.
	MaxRecordSize = 2 << 20

	recordVersion = 1

	// vacantSize is the size of the empty record that stands for a free name or a revoked token.
	// A listing tells those from the rest without reading any.
	vacantSize = int64(seal.Overhead + len(`{"version":1,"record":{}}`))

	putAttempts   = 4
	parallelReads = 16
)

type envelope struct {
	Version int             `json:"version"`
	Record  json.RawMessage `json:"record"`
}

type vacant struct{}

func encodeRecord(record any) ([]byte, error) {
	body, err := json.Marshal(record)
	if err != nil {
		return nil, fmt.Errorf("%w record: %w", ErrInvalid, err)
	}
	limit := MaxRecordSize
	switch record.(type) {
	case History:
		limit = maxHistorySize
	case egressLog:
		limit = maxEgressSize
	}
	if len(body) > limit {
		return nil, fmt.Errorf("%w record: %d bytes, over the limit of %d", ErrInvalid, len(body), limit)
	}
	return json.Marshal(envelope{recordVersion, body})
}

// decodeRecord refuses a field that it does not know, which rewriting the record would drop.
func decodeRecord(key string, plaintext []byte, record any) error {
	var outer envelope
	if err := json.Unmarshal(plaintext, &outer); err != nil || outer.Version < 1 || outer.Record == nil {
		return fmt.Errorf("%w: %s is not a record", ErrDamaged, key)
	}
	if outer.Version != recordVersion {
		return fmt.Errorf("%s has record version %d, and this hob reads version %d: %w", key, outer.Version, recordVersion, ErrNewerFormat)
	}
	decoder := json.NewDecoder(bytes.NewReader(outer.Record))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(record); err != nil {
		return fmt.Errorf("%s: %w: %w", key, err, ErrNewerFormat)
	}
	return nil
}

// read fills record. It returns the version of a damaged object too, so that one can be replaced.
func (c *Catalog) read(ctx context.Context, key string, record any) (store.Version, error) {
	sealed, version, err := c.store.Get(ctx, key)
	if err != nil {
		return "", err
	}
	plaintext, err := c.keys.Open(nil, sealed, key)
	if err != nil {
		return version, fmt.Errorf("read %s: %w", key, err)
	}
	return version, decodeRecord(key, plaintext, record)
}

// readRequired is read for a record that another one refers to.
func (c *Catalog) readRequired(ctx context.Context, key string, record any) (store.Version, error) {
	version, err := c.read(ctx, key, record)
	if errors.Is(err, store.ErrNotFound) {
		err = fmt.Errorf("%w: %s is missing from the store", ErrDamaged, key)
	}
	return version, err
}

// unreadable tells a fault in one record from a store that is not answering.
func unreadable(err error) bool {
	return errors.Is(err, ErrDamaged) || errors.Is(err, ErrNewerFormat)
}

func (c *Catalog) sealRecord(key string, record any) ([]byte, error) {
	plaintext, err := encodeRecord(record)
	if err != nil {
		return nil, err
	}
	return c.keys.Seal(nil, plaintext, key), nil
}

func (c *Catalog) write(ctx context.Context, key string, record any, cond store.Condition) (store.Version, error) {
	sealed, err := c.sealRecord(key, record)
	if err != nil {
		return "", err
	}
	version, err := putOnce(ctx, c.store, key, sealed, cond)
	if err == nil {
		c.announce(ctx, key, cond)
	}
	return version, err
}

// replacing is the condition that an object is still as it was read: at version, or missing.
func replacing(version store.Version) store.Condition {
	return store.Condition{Absent: version == "", Match: version}
}

// putOnce writes bytes that no other write shares. After an unknown outcome it sends the same bytes
// on the same condition, so they land at most once, and a refusal is checked against what is stored.
// ErrConflict means that they are not there now and never will be, though they may have been.
func putOnce(ctx context.Context, s store.Store, key string, data []byte, cond store.Condition) (store.Version, error) {
	for attempt := 1; ; attempt++ {
		version, err := s.Put(ctx, key, data, cond)
		if errors.Is(err, store.ErrConflict) {
			stored, current, readErr := s.Get(ctx, key)
			if readErr == nil && bytes.Equal(stored, data) {
				return current, nil
			}
			if readErr == nil || errors.Is(readErr, store.ErrNotFound) {
				return "", err
			}
			err = readErr
		}
		if err == nil || attempt == putAttempts || sleep(ctx, 5*time.Millisecond<<attempt) != nil {
			return version, err
		}
	}
}

// checkText refuses what JSON would silently alter.
func checkText(what string, texts ...string) error {
	for _, text := range texts {
		if !utf8.ValidString(text) {
			return fmt.Errorf("%w %s: not UTF-8 text", ErrInvalid, what)
		}
	}
	return nil
}

// now is the time for records. Only people read it: no decision rests on another host's clock.
func now() time.Time { return time.Now().UTC().Truncate(time.Microsecond) }
