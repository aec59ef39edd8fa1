package catalog

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/hob/hob/internal/store"
)

// KeepRoster has each heartbeat list the ids that awake returns, so that the list outlives this host and costs no
// request. awake must not wait.
func (c *Catalog) KeepRoster(awake func() []string) { c.awake.Store(&awake) }

func (c *Catalog) roster() []string {
	if awake := c.awake.Load(); awake != nil {
		return (*awake)()
	}
	return nil
}

// Roster returns the sprites that a host had awake at its last heartbeat. It may have released some since.
func (c *Catalog) Roster(ctx context.Context, host string) (ids []string, err error) {
	var beat heartbeat
	if _, err := c.read(ctx, heartbeatKey(host), &beat); err != nil && !errors.Is(err, store.ErrNotFound) && !errors.Is(err, ErrDamaged) {
		return nil, fmt.Errorf("read the heartbeat of %s: %w", host, err)
	}
	return beat.Awake, nil
}

// LastBeats returns when, by the store's clock, each host that ever owned a sprite last wrote its heartbeat.
func (c *Catalog) LastBeats(ctx context.Context) (map[string]time.Time, error) {
	beats := map[string]time.Time{}
	for entry, err := range c.store.List(ctx, hostsPrefix, "") {
		if err != nil {
			return nil, fmt.Errorf("list the heartbeats: %w", err)
		}
		beats[strings.TrimPrefix(entry.Key, hostsPrefix)] = entry.Modified
	}
	return beats, nil
}
