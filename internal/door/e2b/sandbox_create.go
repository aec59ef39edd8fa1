package e2b

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"regexp"

	"github.com/hob/hob/internal/catalog"
	"github.com/hob/hob/internal/sandbox"
	"github.com/hob/hob/internal/sprite"
)

const (
	// maxTemplateLookups bounds the tries of a create whose template is replaced under it.
	maxTemplateLookups = 3
	// mcpTemplate is the one that SDKs ask for when they are given mcp.
	mcpTemplate = "mcp-gateway"
)

var idempotencyKeyPattern = regexp.MustCompile(`^[a-z0-9-]{0,255}$`)

// newSandbox has no field "secure", because every sandbox has tokens, and none "mcp", because the SDK itself starts
// the gateway with that, and fails if the template has none.
type newSandbox struct {
	TemplateID   string            `json:"templateID"`
	Metadata     map[string]string `json:"metadata"`
	EnvVars      map[string]string `json:"envVars"`
	VolumeMounts []volumeMount     `json:"volumeMounts"`

	AutoPause       bool  `json:"autoPause"`
	AutoPauseMemory *bool `json:"autoPauseMemory"`
	AutoResume      struct {
		Enabled bool `json:"enabled"`
	} `json:"autoResume"`

	IAM struct {
		Tokens map[string]any `json:"tokens"`
	} `json:"iam"`

	timeoutField
	retentionField
	shapeFields
	networkFields
}

func (b newSandbox) check() error {
	switch diskOnly := isFalse(b.AutoPauseMemory); {
	case len(b.IAM.Tokens) > 0:
		return refuse(http.StatusNotImplemented, "iam is not supported: hob issues no workload identity tokens to a sandbox; put a secret in its requests with network.rules")
	case b.TemplateID == "":
		return refuse(http.StatusBadRequest, `templateID is missing; "base" is always there`)
	case diskOnly && !b.AutoPause:
		return refuse(http.StatusBadRequest, "autoPauseMemory: false needs autoPause")
	case diskOnly && b.AutoResume.Enabled:
		return refuse(http.StatusBadRequest, "autoPauseMemory: false cannot go with autoResume, because traffic never boots a sandbox")
	}
	return nil
}

func (b newSandbox) settings() (sprite.Settings, error) {
	timeout, timeoutErr := b.timeout()
	retention, retentionErr := b.retention()
	shape, shapeErr := b.shape()
	record := &catalog.Sandbox{Metadata: b.Metadata, Lifecycle: catalog.SandboxLifecycle{
		TimeoutSeconds: int(timeout.Seconds()), RetentionSeconds: retention,
		AutoPause: b.AutoPause, AutoPauseDiskOnly: isFalse(b.AutoPauseMemory), AutoResume: b.AutoResume.Enabled,
	}}
	settings := sprite.Settings{Environment: b.EnvVars, CPUs: shape.CPUs, MemoryMB: shape.MemoryMB, Sandbox: record}
	return settings, errors.Join(b.check(), timeoutErr, retentionErr, shapeErr)
}

func (b newSandbox) identify(key string) (catalog.SandboxRequest, error) {
	if !idempotencyKeyPattern.MatchString(key) {
		return catalog.SandboxRequest{}, refuse(http.StatusBadRequest, "Idempotency-Key must be 1 to 255 lower-case letters, digits and hyphens")
	} else if key == "" {
		return catalog.SandboxRequest{}, nil
	}
	canonical, err := json.Marshal(b)
	return catalog.SandboxRequest{Key: key, Digest: fmt.Sprintf("%x", sha256.Sum256(canonical))}, err
}

func (d *Door) create(r *request) error {
	var body newSandbox
	if err := r.decode(&body); err != nil {
		return err
	}
	settings, err := body.settings()
	if err != nil {
		return err
	}
	if settings.Sandbox.Request, err = body.identify(r.Header.Get("Idempotency-Key")); err != nil {
		return err
	}
	if err := d.applyNetwork(r, body.networkFields, &settings); err != nil {
		return err
	}
	create := func() (sandbox.Sandbox, error) {
		box, err := d.createFrom(r, body.TemplateID, settings)
		if err != nil {
			return box, err
		}
		if err = d.mountVolumes(r, box, body.VolumeMounts); err != nil {
			if failed := d.Sandboxes.Kill(context.WithoutCancel(r.Context()), box); failed != nil {
				d.Log.WarnContext(r.Context(), "a sandbox that did not get its volumes remains until its deadline", "sprite", box.Settings.Name, "error", failed)
			}
		}
		return box, err
	}
	box, err := d.Sandboxes.Once(r.Context(), r.caller, settings.Sandbox.Request, func() (sandbox.Sandbox, error) {
		return d.placed(r, body, settings, create)
	})
	if err != nil {
		return err
	}
	r.entry().About(box.Settings.Name, box.ID)
	return r.reply(http.StatusCreated, d.connectionTo(box))
}

func (d *Door) createFrom(r *request, template string, settings sprite.Settings) (sandbox.Sandbox, error) {
	for lookups := 1; ; lookups++ {
		from, err := d.findTemplate(r, template)
		if err != nil && template == mcpTemplate && refusalOf(err).Code == http.StatusNotFound {
			err = refuse(http.StatusNotImplemented, "mcp is not supported unless you build a template that has the program %s; hob comes with none", mcpTemplate)
		}
		if err != nil {
			return sandbox.Sandbox{}, err
		}
		if box, err := d.Sandboxes.Create(r.Context(), r.caller, from, settings); !errors.Is(err, catalog.ErrImageGone) || lookups == maxTemplateLookups {
			return box, err
		}
	}
}

func (d *Door) fork(r *request, box sandbox.Sandbox) error {
	body := struct {
		Count int `json:"count"`
		timeoutField
	}{Count: 1}
	if err := r.decode(&body); err != nil {
		return err
	}
	timeout, err := body.timeout()
	if err != nil {
		return err
	}
	outcomes, err := d.Sandboxes.Fork(r.Context(), r.caller, box, body.Count, timeout)
	if errors.Is(err, sprite.ErrConflict) { // a 409 would tell a client that it is paused
		return refuse(http.StatusBadRequest, "%v", err)
	} else if err != nil {
		return err
	}
	results := make([]map[string]any, len(outcomes))
	for i, outcome := range outcomes {
		if outcome.Err != nil {
			results[i] = map[string]any{"error": refusalOf(outcome.Err)}
		} else {
			results[i] = map[string]any{"sandbox": d.connectionTo(outcome.Sandbox)}
		}
	}
	return r.reply(http.StatusCreated, results)
}
