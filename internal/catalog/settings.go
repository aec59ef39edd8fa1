package catalog

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/hob/hob/internal/policy"
)

// Settings is what was asked of a sprite from outside. Any host may change it, without a lease.
type Settings struct {
	ID            string            `json:"id"`
	Org           string            `json:"org"`
	Name          string            `json:"name"`
	CreatedAt     time.Time         `json:"created_at"`
	UpdatedAt     time.Time         `json:"updated_at"`
	Labels        []string          `json:"labels,omitempty"`
	Environment   map[string]string `json:"environment,omitempty"`
	URLAuth       string            `json:"url_auth,omitempty"`
	PrivateAccess string            `json:"private_access,omitempty"`
	CPUs          int               `json:"cpus,omitempty"`      // 0 is the host's default
	MemoryMB      int               `json:"memory_mb,omitempty"` // 0 is the host's default
	Region        string            `json:"region,omitempty"`
	Image         ImageRef          `json:"image,omitzero"`

	Owner string `json:"owner,omitempty"` // the id of a member

	HadEnvironment bool `json:"had_environment,omitempty"` // its variables were all removed, but may linger in its memory

	PublicPaths []string `json:"public_paths,omitempty"` // of the default port
	PublicPorts []int    `json:"public_ports,omitempty"`
	NamedPorts  []int    `json:"named_ports,omitempty"` // whose URLs have been asked for, and so may have certificates
	LinkEpoch   int      `json:"link_epoch,omitempty"`  // raised to end the shared links

	DiskGB          int   `json:"disk_gb,omitempty"` // 0 is the image's size
	Protected       bool  `json:"protected,omitempty"`
	SyncWrites      bool  `json:"sync_writes,omitempty"`
	KeepCheckpoints int   `json:"keep_checkpoints,omitempty"` // 0 is all
	AutoCheckpoints *bool `json:"auto_checkpoints,omitempty"` // nil is the host's default

	Sleep       string `json:"sleep,omitempty"`        // what keeps it awake; empty is the default rule
	IdleSeconds int    `json:"idle_seconds,omitempty"` // 0 is the host's default

	Privileges policy.Privileges `json:"privileges,omitzero"` // kept by a fork, an undelete and an import
	Network    policy.Network    `json:"network,omitzero"`    // likewise

	// What a confined token chose counts for no grant.
	UnvouchedLabels []string `json:"unvouched_labels,omitempty"`
	NamedWithin     string   `json:"named_within,omitempty"` // the prefix of the token that named the sprite
	CountedFor      string   `json:"counted_for,omitempty"`  // the token under whose cap it was made

	CPUQuota     float64      `json:"cpu_quota,omitempty"` // in cores; 0 is none
	MemoryPolicy MemoryPolicy `json:"memory_policy,omitzero"`
	Timers

	Sandbox *Sandbox `json:"sandbox,omitempty"` // shared between copies: replace it, never change it

	// Problem is set by List for a sprite with a record that cannot be read, and names that record.
	// Only Org and Name are then sure to be filled. It is not stored.
	Problem string `json:"-"`
}

// MemoryPolicy is a sprite's resources policy. The zero value is none.
type MemoryPolicy struct {
	LimitMB   int  `json:"limit_mb"`
	Autoscale bool `json:"autoscale,omitempty"`
}

func (s Settings) check() error {
	return cmp.Or(
		checkID("sprite id", s.ID),
		checkName("organization", s.Org),
		checkName("sprite name", s.Name),
		checkText("label", s.Labels...),
		checkText("environment", slices.AppendSeq(slices.Collect(maps.Keys(s.Environment)), maps.Values(s.Environment))...),
		checkText("setting", s.URLAuth, s.PrivateAccess, s.Region),
		s.Image.check(),
	)
}

// Update changes a sprite's settings. If another writer gets in between, change runs again on the
// newer settings, which may already include it. An error from change is returned and nothing is written.
func (c *Catalog) Update(ctx context.Context, org, name string, change func(*Settings) error) (Settings, error) {
	var next Settings
	err := retryConflicts(ctx, func() error {
		current, version, err := c.resolve(ctx, org, name)
		if err != nil {
			return err
		}
		next = current
		if err := change(&next); err != nil {
			return err
		}
		if next.ID != current.ID || next.Org != org || next.Name != name {
			return fmt.Errorf("%w update of sprite %q: its id, organization and name cannot change", ErrInvalid, name)
		}
		if err := next.check(); err != nil {
			return err
		}
		next.CreatedAt, next.UpdatedAt = current.CreatedAt, now()
		if err := cmp.Or(c.armExpiry(ctx, current, next), c.armSandbox(ctx, current, next)); err != nil {
			return err
		}
		_, err = c.write(ctx, settingsKey(org, next.ID), next, replacing(version))
		return err
	})
	if err != nil {
		return Settings{}, err
	}
	return next, nil
}
