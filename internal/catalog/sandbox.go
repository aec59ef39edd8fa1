package catalog

import "time"

// Sandbox is what a sprite has besides its settings if it was made through the E2B API.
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
	EndAt     time.Time         `json:"end_at,omitzero"`

	Network SandboxNetwork `json:"network,omitzero"`
}
