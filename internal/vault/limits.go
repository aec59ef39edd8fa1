package vault

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/hob/hob/internal/catalog"
)

const (
	maxValue = 8 << 10

	maxMetadataEntries = 32
	maxMetadataKey     = 128
	maxMetadataValue   = 1024
	maxMetadata        = 8 << 10

	// These count stored bytes. Tokens with a prefix cannot take the room of those without.
	roomWithoutPrefix = catalog.MaxRecordSize / 2
	roomOfAllPrefixes = catalog.MaxRecordSize * 3 / 8
	roomOfOnePrefix   = 64 << 10
)

var namePattern = regexp.MustCompile(`^[A-Za-z0-9_-]{1,128}$`)

func checkName(name string) error {
	if !namePattern.MatchString(name) || strings.HasPrefix(strings.ToLower(name), idPrefix) {
		return fmt.Errorf("%w: a name has 1 to 128 letters, digits, - and _, and does not start with %s", ErrInvalid, idPrefix)
	}
	return nil
}

func checkContent(value string, metadata map[string]string) error {
	if value == "" || len(value) > maxValue {
		return fmt.Errorf("%w: its value must have 1 to %d bytes", ErrInvalid, maxValue)
	} else if !httpguts.ValidHeaderFieldValue(value) {
		return fmt.Errorf("%w: its value goes into a header, so remove the line breaks and other control characters", ErrInvalid)
	}
	size, fits := 0, len(metadata) <= maxMetadataEntries
	for key, text := range metadata {
		size, fits = size+len(key)+len(text), fits && len(key) <= maxMetadataKey && len(text) <= maxMetadataValue
	}
	if !fits || size > maxMetadata {
		return fmt.Errorf("%w: its metadata may have %d entries, keys of %d bytes, values of %d, and %d bytes in all",
			ErrInvalid, maxMetadataEntries, maxMetadataKey, maxMetadataValue, maxMetadata)
	}
	return nil
}

func (d *document) checkRoom(owner string) error {
	var own, prefixed int
	for _, e := range d.Secrets {
		stored, _ := json.Marshal(e) // it has only text, numbers and present times
		if e.Owner == owner {
			own += len(stored)
		}
		if e.Owner != "" {
			prefixed += len(stored)
		}
	}
	full := func(whose string, room int) error {
		return fmt.Errorf("%w: the secrets of %s have filled their %d KiB; delete some", ErrConflict, whose, room>>10)
	}
	switch {
	case owner == "" && own > roomWithoutPrefix:
		return full("keys without a prefix", roomWithoutPrefix)
	case owner != "" && own > roomOfOnePrefix:
		return full("this prefix", roomOfOnePrefix)
	case owner != "" && prefixed > roomOfAllPrefixes:
		return full("all keys with a prefix", roomOfAllPrefixes)
	}
	return nil
}
