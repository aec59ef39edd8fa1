package client

import (
	"context"
	"net/http"
)

// TimerSettings say when a sprite is destroyed unasked. A nil field means none, or no change, and 0 removes the timer.
type TimerSettings struct {
	// TTLSeconds counts from the request, so sending it again extends the sprite's life.
	TTLSeconds *int `json:"ttl_seconds,omitempty"`
	// DeleteAfterIdleSeconds counts from when the sprite was last awake.
	DeleteAfterIdleSeconds *int `json:"delete_after_idle_seconds,omitempty"`
}

// Keep removes a sprite's timers, and takes a sandbox off its deadline for good.
func (c *Client) Keep(ctx context.Context, sprite string) (Sprite, error) {
	return call[Sprite](ctx, c, http.MethodPost, spriteRoute(sprite).sub("keep"), nil)
}
