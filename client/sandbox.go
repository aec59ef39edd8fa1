package client

import (
	"encoding/hex"
	"time"
)

// Values of Sandbox.State.
const (
	SandboxRunning = "running"
	SandboxPaused  = "paused"
)

// Sandbox is what a sprite that was made through the E2B API is to that API.
type Sandbox struct {
	ID       string            `json:"id"`
	Template string            `json:"template"`
	State    string            `json:"state"`
	Metadata map[string]string `json:"metadata,omitempty"`
	// EndAt is the deadline of one that runs. It is then paused if PausesAtEnd, and otherwise purged.
	EndAt       time.Time `json:"end_at,omitzero"`
	PausesAtEnd bool      `json:"pauses_at_end,omitempty"`
	Kept        bool      `json:"kept,omitempty"` // see [Client.Keep]
}

// E2BKey spells a token in the one form that all of E2B's clients accept as an API key.
func E2BKey(token string) string { return "e2b_" + hex.EncodeToString([]byte(token)) }

// Token returns the token that the client sends, for handing to another SDK.
func (c *Client) Token() string { return c.token }
