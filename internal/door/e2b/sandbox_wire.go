package e2b

import (
	"cmp"
	"net/http"
	"time"

	"github.com/hob/hob/internal/auth"
	"github.com/hob/hob/internal/door/e2b/envd"
	"github.com/hob/hob/internal/policy"
	"github.com/hob/hob/internal/sandbox"
	"github.com/hob/hob/internal/sprite"
	"github.com/hob/hob/internal/vm"
)

const (
	maxTimeout   = int(sprite.MaxTimer / time.Second)
	minRetention = 60 * 60
	maxRetention = 100 * 366 * 24 * 60 * 60
)

func isFalse(given *bool) bool { return given != nil && !*given }

type timeoutField struct {
	Timeout *int `json:"timeout"`
}

func (f timeoutField) timeout() (time.Duration, error) {
	if f.Timeout == nil {
		return sandbox.DefaultTimeout, nil
	}
	return lifetime("timeout", *f.Timeout)
}

func lifetime(field string, seconds int) (time.Duration, error) {
	if seconds < 0 || seconds > maxTimeout {
		return 0, refuse(http.StatusBadRequest, "%s is %d, and must be from 0 to %d seconds (ten years); `hob keep` takes a sandbox off its deadline", field, seconds, maxTimeout)
	}
	return time.Duration(seconds) * time.Second, nil
}

type retentionField struct {
	PausedRetentionSeconds *int `json:"pausedRetentionSeconds"`
}

func (f retentionField) retention() (seconds int, err error) {
	if f.PausedRetentionSeconds == nil {
		return 0, nil
	}
	if seconds = *f.PausedRetentionSeconds; seconds < minRetention || seconds > maxRetention {
		err = refuse(http.StatusBadRequest, "pausedRetentionSeconds is %d, and must be from %d (an hour) to %d (100 years), or null", seconds, minRetention, maxRetention)
	}
	return seconds, err
}

type shapeFields struct {
	CPUCount int `json:"cpuCount"`
	MemoryMB int `json:"memoryMB"`
}

func (f shapeFields) shape() (shape vm.Shape, err error) {
	if f.CPUCount < 0 || f.CPUCount > sprite.MaxCPUs {
		err = refuse(http.StatusBadRequest, "cpuCount is %d, and must be from 1 to %d", f.CPUCount, sprite.MaxCPUs)
	} else if f.MemoryMB != 0 && f.MemoryMB < sprite.MinMemoryMB {
		err = refuse(http.StatusBadRequest, "memoryMB is %d, and must be at least %d", f.MemoryMB, sprite.MinMemoryMB)
	}
	return vm.Shape{CPUs: f.CPUCount, MemoryMB: f.MemoryMB}, err
}

// identity is in every description of a sandbox.
type identity struct {
	SandboxID   string `json:"sandboxID"`
	TemplateID  string `json:"templateID"`
	Alias       string `json:"alias,omitempty"`
	ClientID    string `json:"clientID"` // obsolete, yet required
	EnvdVersion string `json:"envdVersion"`
	shapeFields
}

func identityOf(box sandbox.Sandbox) identity {
	return identity{box.ID, box.TemplateID, box.Alias, "hob", envd.Version, shapeFields{box.Shape.CPUs, box.Shape.MemoryMB}}
}

type connection struct {
	identity
	EnvdAccessToken    string `json:"envdAccessToken"`
	TrafficAccessToken string `json:"trafficAccessToken"`
	Domain             string `json:"domain"`
}

func (d *Door) connectionTo(box sandbox.Sandbox) connection {
	return connection{identityOf(box), box.AccessToken, box.TrafficToken, d.domain()}
}

type listedSandbox struct {
	identity
	StartedAt    time.Time         `json:"startedAt"`
	EndAt        time.Time         `json:"endAt"`
	DiskSizeMB   int64             `json:"diskSizeMB"`
	State        string            `json:"state"`
	Metadata     map[string]string `json:"metadata,omitempty"`
	VolumeMounts []volumeMount     `json:"volumeMounts"`
	ExpiresAt    *time.Time        `json:"expiresAt"`
	retentionField
}

func listedSandboxOf(caller auth.Principal, box sandbox.Sandbox) listedSandbox {
	listed := listedSandbox{
		identity: identityOf(box), StartedAt: box.StartedAt, DiskSizeMB: box.DiskBytes >> 20, State: "running", Metadata: box.Metadata,
		EndAt: cmp.Or(box.EndAt, box.Pause.At, box.StartedAt.Add(sprite.MaxTimer)), // clients need one even of a sandbox that is kept
	}
	if box.IsPaused() {
		if listed.State = "paused"; !box.DueAt.IsZero() {
			listed.ExpiresAt = new(box.DueAt.UTC())
		}
	}
	if seconds := box.Lifecycle.RetentionSeconds; seconds > 0 {
		listed.PausedRetentionSeconds = &seconds
	}
	listed.VolumeMounts = volumeMountsOf(caller, box.Volumes)
	return listed
}

type sandboxDetail struct {
	listedSandbox
	EnvdAccessToken string `json:"envdAccessToken"`
	Domain          string `json:"domain"`
	PauseMode       string `json:"pauseMode,omitempty"`
	Lifecycle       struct {
		OnTimeout  string `json:"onTimeout"`
		AutoResume bool   `json:"autoResume"`
	} `json:"lifecycle"`
	networkDetail
}

func (d *Door) detailOf(caller auth.Principal, box sandbox.Sandbox) sandboxDetail {
	detail := sandboxDetail{listedSandbox: listedSandboxOf(caller, box), EnvdAccessToken: box.AccessToken, Domain: d.domain(), networkDetail: networkDetailOf(box)}
	if detail.Lifecycle.OnTimeout, detail.Lifecycle.AutoResume = "kill", box.Lifecycle.AutoResume; box.Lifecycle.AutoPause {
		detail.Lifecycle.OnTimeout = "pause"
	}
	if caller.May(policy.ToUse) != nil { // the token runs commands, and a header rule's value may be a credential
		detail.EnvdAccessToken, detail.Network.Rules = "", nil
	}
	if box.Pause.DiskOnly {
		detail.PauseMode = "filesystem"
	} else if box.IsPaused() {
		detail.PauseMode = "full"
	}
	return detail
}
