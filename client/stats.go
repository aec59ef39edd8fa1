package client

import (
	"context"
	"net/http"
	"time"
)

// Stats is up to an hour of what a sprite has cost the host that runs it. There are no samples for a time when it slept.
type Stats struct {
	IntervalSeconds float64       `json:"interval_seconds"`
	Samples         []StatsSample `json:"samples"` // the oldest first
}

// StatsSample is measured outside the guest, and includes the VMM's own use.
type StatsSample struct {
	Time            time.Time `json:"time"`
	Cores           float64   `json:"cores"` // the mean since the sample before
	MemoryBytes     int64     `json:"memory_bytes"`
	UnsyncedBytes   int64     `json:"unsynced_bytes"`
	UnsyncedSeconds float64   `json:"unsynced_seconds"`
}

// Stats returns a sprite's, without waking it.
func (c *Client) Stats(ctx context.Context, sprite string) (Stats, error) {
	return call[Stats](ctx, c, http.MethodGet, spriteRoute(sprite).sub("stats"), nil)
}
