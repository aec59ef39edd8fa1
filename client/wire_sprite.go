package client

import "time"

// Values of Sprite.Status.
const (
	StatusCold    = "cold"
	StatusWarm    = "warm"
	StatusRunning = "running"
)

// Sprite is one persistent Linux computer.
type Sprite struct {
	ID           string      `json:"id"`
	Name         string      `json:"name"`
	Organization string      `json:"organization"`
	OrgSlug      string      `json:"org_slug"`
	Status       string      `json:"status"`
	URL          string      `json:"url"`
	URLSettings  URLSettings `json:"url_settings"`
	Labels       []string    `json:"labels"`
	Owner        *Owner      `json:"owner,omitempty"`
	// UnvouchedLabels count for no grant, because a token with a prefix or an imported file gave them. Of a name that such
	// a token chose, only its prefix counts, which is NamedWithin.
	UnvouchedLabels []string          `json:"unvouched_labels,omitempty"`
	NamedWithin     string            `json:"named_within,omitempty"`
	Environment     map[string]string `json:"environment,omitempty"`

	CreatedAt     time.Time `json:"created_at"`
	UpdatedAt     time.Time `json:"updated_at"`
	LastRunningAt time.Time `json:"last_running_at,omitzero"`
	LastWarmingAt time.Time `json:"last_warming_at,omitzero"`

	Version            string `json:"version,omitempty"`             // of the runtime
	EnvironmentVersion string `json:"environment_version,omitempty"` // of the image
	PrimaryRegion      string `json:"primary_region,omitempty"`      // the same as Config.Region, for SDKs that read this key

	Host         string       `json:"host"`
	Image        string       `json:"image"`
	Disk         Disk         `json:"disk"`
	Volumes      []Attachment `json:"volumes,omitempty"`
	AwakeBecause []string     `json:"awake_because"`
	Problem      string       `json:"problem,omitempty"`

	Sleep       string  `json:"sleep"`
	IdleSeconds float64 `json:"idle_seconds"`
	// MemoryBytes is the size of the memory that a cold sprite will wake with. If it is 0, the sprite will boot.
	MemoryBytes int64 `json:"memory_bytes,omitempty"`

	ExpiresAt              time.Time `json:"expires_at,omitzero"`
	DeleteAfterIdleSeconds int       `json:"delete_after_idle_seconds,omitempty"`
	// DeletesAt is when one of those timers, or a sandbox's own, will destroy the sprite, if nothing changes.
	DeletesAt time.Time `json:"deletes_at,omitzero"`

	// Sandbox is nil unless the sprite was made through the E2B API.
	Sandbox *Sandbox `json:"sandbox,omitempty"`

	// Stale means that the store is away, and this is what the server remembers.
	Stale bool `json:"stale,omitempty"`

	Protected       bool `json:"protected"`
	SyncWrites      bool `json:"sync_writes"`
	AutoCheckpoints bool `json:"auto_checkpoints"`
	KeepCheckpoints int  `json:"keep_checkpoints"`

	CPUQuota float64  `json:"cpu_quota,omitempty"` // in cores
	Software Software `json:"software,omitzero"`
	// Outdated names the parts that Upgrade would replace: "vmm", "devices", "kernel" or "agent".
	Outdated []string `json:"outdated,omitempty"`

	Config Config `json:"config"`
	// RunningConfig is present while the VM still runs with older values than Config.
	RunningConfig *Config `json:"running_config,omitempty"`
}

// Config is the size of a sprite's machine. In a request, a zero field means the default, or no change.
type Config struct {
	CPUs      int    `json:"cpus,omitempty"`
	RAMMB     int    `json:"ram_mb,omitempty"`
	StorageGB int    `json:"storage_gb,omitempty"`
	Region    string `json:"region,omitempty"`
}

// Disk says how much a sprite stores, and how far the store is behind it.
type Disk struct {
	UsedBytes       int64   `json:"used_bytes"`
	UnsyncedBytes   int64   `json:"unsynced_bytes"`
	UnsyncedSeconds float64 `json:"unsynced_seconds"`
}

// URLSettings says who may visit a sprite's URL. In a request, an empty field means the default, or no change.
type URLSettings struct {
	Auth          string `json:"auth,omitempty"`           // "sprite" or "public"
	PrivateAccess string `json:"private_access,omitempty"` // "admins" or "org_users"
	// PublicPaths and PublicPorts are open to anyone, whatever Auth is. A path is exact or ends in "*", and is on the
	// default port. In a request a list replaces the old one, and the Auth "sprite" empties any that is nil.
	PublicPaths *[]string `json:"public_paths,omitempty"`
	PublicPorts *[]int    `json:"public_ports,omitempty"`
}

// CreateRequest describes a new sprite. Only Name is required.
type CreateRequest struct {
	Name            string            `json:"name"`
	Image           string            `json:"image,omitempty"`
	Config          Config            `json:"config,omitzero"`
	Environment     map[string]string `json:"environment,omitempty"`
	Labels          []string          `json:"labels,omitempty"`
	URLSettings     URLSettings       `json:"url_settings,omitzero"`
	WaitForCapacity bool              `json:"wait_for_capacity,omitempty"`
	Runtime         string            `json:"runtime,omitempty"`   // "default" or "dev"
	CPUQuota        *float64          `json:"cpu_quota,omitempty"` // in cores
	NetworkPolicy   *NetworkPolicy    `json:"network_policy,omitempty"`
	TimerSettings
	Safeguards
	SleepSettings
}

// UpdateRequest changes a sprite. Zero fields are left as they are.
type UpdateRequest struct {
	URLSettings URLSettings `json:"url_settings,omitzero"`
	// Labels replaces the list unless it is nil.
	Labels      []string `json:"labels,omitzero"`
	ClearLabels bool     `json:"clear_labels,omitempty"`
	// Vouch makes the name and all the labels count for grants. It needs a token with no prefix.
	Vouch bool `json:"vouch,omitempty"`
	// Config takes effect at the next restart. StorageGB can only grow.
	Config Config `json:"config,omitzero"`
	// Environment replaces the variables given to new commands unless it is nil.
	Environment map[string]string `json:"environment,omitzero"`
	// CPUQuota is in cores, and takes effect at once. 0 removes it.
	CPUQuota *float64 `json:"cpu_quota,omitempty"`
	TimerSettings
	Safeguards
	SleepSettings
}

// Org counts an organization's sprites.
type Org struct {
	Name         string `json:"name"`
	Running      int    `json:"running"`
	Warm         int    `json:"warm"`
	Cold         int    `json:"cold"`
	RunningLimit int    `json:"running_limit"`
	WarmLimit    int    `json:"warm_limit"`
}

// SpriteList is one page of sprites, ordered by name.
type SpriteList struct {
	Sprites               []Sprite `json:"sprites"`
	HasMore               bool     `json:"has_more"`
	NextContinuationToken *string  `json:"next_continuation_token"`
	// Stale means that the store is away, so this has only the sprites that the server remembers.
	Stale bool `json:"stale,omitempty"`

	// The counters appear twice, because some SDKs read them at the top level and some under "org".
	Org
	Organization Org `json:"org"`
}

// RestartResult is the reply to a restart.
type RestartResult struct {
	SpriteName string `json:"sprite_name"`
	MachineID  string `json:"machine_id"`
	Message    string `json:"message"`
	Problem    string `json:"problem,omitempty"` // such as writes lost to a restart by force
}

// CheckResult is the reply to a sprite's health check.
type CheckResult struct {
	SpriteName string    `json:"sprite_name"`
	SpriteID   string    `json:"sprite_id"`
	Status     string    `json:"status"`
	Reason     string    `json:"reason,omitempty"`
	CheckedAt  time.Time `json:"checked_at"`
	Elapsed    float64   `json:"elapsed,omitempty"`
}

// ServerInfo describes the server, and the organization that the caller's token belongs to.
type ServerInfo struct {
	Version      string `json:"version"`
	Organization string `json:"organization"`
	Host         string `json:"host"`
	VMM          string `json:"vmm"`
	Accelerator  string `json:"accelerator"`
	// SandboxDomain is what follows PORT-ID in the hosts of E2B sandboxes, with the server's port if that is needed.
	SandboxDomain string `json:"sandbox_domain,omitempty"`
}
