package catalog

import (
	"context"
	"time"
)

// Sandbox is what a sprite has besides its settings if it was made through the E2B API. No copy of the sprite has it.
type Sandbox struct {
	ID         string `json:"id"`
	TemplateID string `json:"template_id"`
	Alias      string `json:"alias,omitempty"`
	User       string `json:"user"` // of the calls that name none
	Workdir    string `json:"workdir,omitempty"`

	// The tokens last as long as the sandbox, since a client never takes up new ones.
	AccessToken  string `json:"access_token"`
	TrafficToken string `json:"traffic_token"`

	Metadata  map[string]string `json:"metadata,omitempty"`
	StartedAt time.Time         `json:"started_at"`
	Lifecycle SandboxLifecycle  `json:"lifecycle"`

	EndAt time.Time    `json:"end_at,omitzero"` // zero if it is paused or kept
	Pause SandboxPause `json:"pause,omitzero"`
	Kept  bool         `json:"kept,omitempty"` // nothing gives it a deadline any more

	Request SandboxRequest `json:"request,omitzero"`
	Network SandboxNetwork `json:"network,omitzero"`
}

// SandboxLifecycle is what becomes of a sandbox that is left alone.
type SandboxLifecycle struct {
	TimeoutSeconds    int  `json:"timeout_seconds"` // that it began with
	AutoPause         bool `json:"auto_pause,omitempty"`
	AutoPauseDiskOnly bool `json:"auto_pause_disk_only,omitempty"`
	AutoResume        bool `json:"auto_resume,omitempty"`
	RetentionSeconds  int  `json:"retention_seconds,omitempty"` // of being paused and unused; 0 is for ever
}

// SandboxRequest is a create that may be sent again.
type SandboxRequest struct {
	Key    string `json:"key"`
	Digest string `json:"digest"` // of what it asked for
}

// SandboxPause is zero for a sandbox that runs.
type SandboxPause struct {
	At       time.Time `json:"at"`
	DiskOnly bool      `json:"disk_only,omitempty"`
}

// IsPaused is false for the nil of a sprite that is no sandbox.
func (b *Sandbox) IsPaused() bool { return b != nil && !b.Pause.At.IsZero() }

// PausesAtDeadline reports whether a sandbox outlives its deadline.
func (s Settings) PausesAtDeadline() bool { return s.Sandbox.Lifecycle.AutoPause || s.Protected }

// SandboxDue is when a sandbox that was last used then reaches its deadline, or the end of its retention. Zero is never.
func (s Settings) SandboxDue(lastUse time.Time) time.Time {
	switch b := s.Sandbox; {
	case b == nil || b.Kept:
		return time.Time{}
	case !b.IsPaused():
		return b.EndAt
	case s.Protected || b.Lifecycle.RetentionSeconds == 0:
		return time.Time{}
	case lastUse.Before(s.UpdatedAt): // which a pause is, and so is a new retention
		lastUse = s.UpdatedAt
	}
	return lastUse.Add(time.Duration(s.Sandbox.Lifecycle.RetentionSeconds) * time.Second)
}

// armSandbox does not rely on an alarm that is due, which may have been answered before there was a record to read.
func (c *Catalog) armSandbox(ctx context.Context, from, to Settings) error {
	was, due := from.SandboxDue(time.Time{}), to.SandboxDue(time.Time{})
	if due.IsZero() || due.Equal(was) || !isSooner(due, was) && was.After(time.Now()) {
		return nil
	}
	return c.SetAlarm(ctx, errandOf(SandboxAlarm, to), due)
}
