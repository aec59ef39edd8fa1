package catalog

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/hob/hob/internal/store"
)

// HeadIDs returns the id of every head there is: sprites', tombstones and holders.
func (c *Catalog) HeadIDs(ctx context.Context) (ids []string, err error) {
	for entry, err := range c.store.List(ctx, headsPrefix, "") {
		if err != nil {
			return nil, fmt.Errorf("list the heads: %w", err)
		}
		ids = append(ids, strings.TrimPrefix(entry.Key, headsPrefix))
	}
	return ids, nil
}

// Belonging is a record that is of use only until a head is purged: its settings, its schedules, its egress log, or its entry
// in the trash or among the sandboxes.
type Belonging struct {
	store.Entry
	Head string
}

// Belongings lists them for every organization.
func (c *Catalog) Belongings(ctx context.Context) (found []Belonging, err error) {
	for entry, err := range c.store.List(ctx, orgsPrefix, "") {
		if err != nil {
			return nil, fmt.Errorf("list the settings: %w", err)
		}
		switch parts := strings.Split(entry.Key, "/"); {
		case len(parts) != 4:
		case parts[2] == "settings" || parts[2] == "schedules":
			found = append(found, Belonging{entry, parts[3]})
		case parts[2] == "deleted":
			if _, id, ok := strings.Cut(parts[3], "."); ok {
				found = append(found, Belonging{entry, id})
			}
		}
	}
	for entry, err := range c.store.List(ctx, sandboxesPrefix, "") {
		if err != nil {
			return nil, fmt.Errorf("list the sandboxes: %w", err)
		} else if sandbox, ok := parseSandboxEntry(entry.Key); ok {
			found = append(found, Belonging{entry, sandbox.SpriteID})
		}
	}
	for entry, err := range c.store.List(ctx, egressPrefix, "") {
		if err != nil {
			return nil, fmt.Errorf("list the egress logs: %w", err)
		}
		found = append(found, Belonging{entry, strings.TrimPrefix(entry.Key, egressPrefix)})
	}
	return found, nil
}

// StoredHistory is a history that is an object of its own.
type StoredHistory struct {
	store.Entry
	Head       string
	Generation uint64
}

// IsObsolete reports whether no later state of the head can name it. One of a later generation may be on its way.
func (s StoredHistory) IsObsolete(headGeneration uint64, headHistoryKey string) bool {
	return s.Generation <= headGeneration && s.Key != headHistoryKey
}

// StoredHistories lists them all.
func (c *Catalog) StoredHistories(ctx context.Context) (found []StoredHistory, err error) {
	for entry, err := range c.store.List(ctx, historiesPrefix, "") {
		if err != nil {
			return nil, fmt.Errorf("list the histories: %w", err)
		}
		id, name, _ := strings.Cut(strings.TrimPrefix(entry.Key, historiesPrefix), "/")
		digits, _, _ := strings.Cut(name, "-")
		if generation, err := strconv.ParseUint(digits, 16, 64); err == nil {
			found = append(found, StoredHistory{entry, id, generation})
		}
	}
	return found, nil
}

// ErrSuperseded means that another collection began during this one's mark.
var ErrSuperseded = errors.New("another collection has begun meanwhile, and will do the work")

// Collection is the record of the latest collection to begin.
type Collection struct {
	Token     string    `json:"token"`
	Host      string    `json:"host"`
	StartedAt time.Time `json:"started_at"`
}

// LastCollection returns the zero Collection if there has been none.
func (c *Catalog) LastCollection(ctx context.Context) (last Collection, err error) {
	if _, err = c.read(ctx, collectionKey, &last); errors.Is(err, store.ErrNotFound) || errors.Is(err, ErrDamaged) {
		return Collection{}, nil
	}
	return last, err
}

// BeginCollection supersedes any other. The write is conditional, so that a late copy cannot bring an old one back.
func (c *Catalog) BeginCollection(ctx context.Context) (Collection, error) {
	ours := Collection{Host: c.hostName, StartedAt: now()}
	err := retryConflicts(ctx, func() error {
		ours.Token = rand.Text()
		version, err := c.read(ctx, collectionKey, new(Collection))
		if err == nil || errors.Is(err, store.ErrNotFound) || errors.Is(err, ErrDamaged) {
			_, err = c.write(ctx, collectionKey, ours, replacing(version))
		}
		return err
	})
	return ours, err
}

// ConfirmCollection fails if another collection has begun since this one did.
func (c *Catalog) ConfirmCollection(ctx context.Context, ours Collection) error {
	last, err := c.LastCollection(ctx)
	if err == nil && last.Token != ours.Token {
		return ErrSuperseded
	}
	return err
}

// Ping reports whether the store answers.
func (c *Catalog) Ping(ctx context.Context) error {
	_, _, err := c.store.Get(ctx, formatKey)
	return err
}
