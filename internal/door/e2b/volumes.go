package e2b

import (
	"github.com/hob/hob/internal/sandbox"
)

// Volumes are the parts of the routes for volumes.
type Volumes struct{}

type volumeMount struct {
	Name string `json:"name"`
	Path string `json:"path"`
}

func (d *Door) volumeRoutes() {}

// mountVolumes gives a new sandbox its volumes. The caller kills it if that fails.
func (d *Door) mountVolumes(*request, sandbox.Sandbox, []volumeMount) error { return nil }
