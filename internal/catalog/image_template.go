package catalog

import "errors"

// ErrNotATemplate means that a template was to replace an image that is none.
var ErrNotATemplate = errors.New("an image that is no template has that name")

// ImageTemplate is what an image has if it is one tag of an E2B template or snapshot. It is part of the image's record,
// so the two come and go together.
type ImageTemplate struct {
	BuildID string `json:"build_id"`
	// Sandbox is the id of the one that it is a snapshot of, if any.
	Sandbox string `json:"sandbox,omitempty"`

	// These are for its sandboxes.
	User      string            `json:"user"`
	Workdir   string            `json:"workdir,omitempty"`
	CPUs      int               `json:"cpus,omitempty"`
	MemoryMB  int               `json:"memory_mb,omitempty"`
	DiskGB    int               `json:"disk_gb,omitempty"`
	Variables map[string]string `json:"variables,omitempty"`

	Launch TemplateLaunch `json:"launch,omitzero"` // for the builds that start from it
}

// TemplateLaunch is how a template's processes are started. The zero value starts none.
type TemplateLaunch struct {
	Start   string `json:"start,omitempty"`
	Ready   string `json:"ready,omitempty"`
	User    string `json:"user,omitempty"`
	Workdir string `json:"workdir,omitempty"`
}
