package sprites

import (
	"cmp"

	"github.com/hob/hob/client"
	"github.com/hob/hob/internal/sprite"
)

// sandboxBody has none of the record's tokens and header values.
func sandboxBody(s sprite.Settings) *client.Sandbox {
	b := s.Sandbox
	if b == nil {
		return nil
	}
	body := &client.Sandbox{ID: b.ID, Template: cmp.Or(b.Alias, b.TemplateID), State: client.SandboxRunning, Metadata: b.Metadata, Kept: b.Kept}
	if b.IsPaused() {
		body.State = client.SandboxPaused
	} else if !b.Kept {
		body.EndAt, body.PausesAtEnd = wireTime(b.EndAt), s.PausesAtDeadline()
	}
	return body
}
