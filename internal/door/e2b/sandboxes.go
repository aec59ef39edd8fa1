package e2b

import (
	"cmp"
	"errors"
	"net/http"

	"github.com/hob/hob/internal/policy"
	"github.com/hob/hob/internal/sandbox"
	"github.com/hob/hob/internal/sprite"
)

// leastRefresh is what a refresh gives, in seconds, if it asks for less.
const leastRefresh = 15

func (d *Door) sandboxRoutes() {
	d.route(policy.ToMake, "POST /sandboxes", d.create)
	d.route(policy.ToMake, "POST /v2/sandboxes", d.create)
	d.route(policy.ToRead, "GET /sandboxes", d.listRunning)
	d.route(policy.ToRead, "GET /v2/sandboxes", d.list)
	d.route(policy.ToRead, "GET /sandboxes/metrics", d.latestMetrics)
	d.sandboxRoute(policy.ToRead, "GET /sandboxes/{id}", d.describe)
	d.sandboxRoute(policy.ToUse, "DELETE /sandboxes/{id}", d.kill)
	d.sandboxRoute(policy.ToUse, "POST /sandboxes/{id}/connect", d.connect)
	d.sandboxRoute(policy.ToUse, "POST /v2/sandboxes/{id}/connect", d.connect)
	d.sandboxRoute(policy.ToUse, "POST /sandboxes/{id}/resume", d.resume)
	d.sandboxRoute(policy.ToUse, "POST /sandboxes/{id}/pause", d.pause)
	d.sandboxRoute(policy.ToUse, "POST /sandboxes/{id}/timeout", d.setTimeout)
	d.sandboxRoute(policy.ToUse, "POST /sandboxes/{id}/refreshes", d.refresh)
	d.sandboxRoute(policy.ToUse, "PUT /sandboxes/{id}/paused-retention", d.setRetention)
	d.sandboxRoute(policy.ToMake, "POST /sandboxes/{id}/fork", d.fork)
	d.sandboxRoute(policy.ToRead, "GET /sandboxes/{id}/metrics", d.metrics)
	d.sandboxRoute(policy.ToRead, "GET /sandboxes/{id}/logs", refuseLogs)
	d.sandboxRoute(policy.ToRead, "GET /v2/sandboxes/{id}/logs", refuseLogs)
	d.sandboxRoute(policy.ToRead, "GET /unstable/sandboxes/{id}/record", refuseLogs)
}

// sandboxRoute adds one about the sandbox {id}, which must be within the caller's reach.
func (d *Door) sandboxRoute(need policy.Need, pattern string, handle func(*request, sandbox.Sandbox) error) {
	d.route(need, pattern, func(r *request) error {
		box, err := d.sandboxOf(r)
		if err != nil {
			return err
		}
		return handle(r, box)
	})
}

func refuseLogs(_ *request, box sandbox.Sandbox) error {
	return refuse(http.StatusNotImplemented, "a sandbox's logs and record are not supported; see `hob info %s`", box.Settings.Name)
}

func (r *request) replyDone(err error) error {
	if err != nil {
		return err
	}
	return r.noContent()
}

func (d *Door) describe(r *request, box sandbox.Sandbox) error {
	return r.reply(http.StatusOK, d.detailOf(r.caller, box))
}

func (d *Door) kill(r *request, box sandbox.Sandbox) error {
	return r.replyDone(d.Sandboxes.Kill(r.Context(), box))
}

func (d *Door) connect(r *request, box sandbox.Sandbox) error { return d.goOn(r, box, false) }

func (d *Door) resume(r *request, box sandbox.Sandbox) error { return d.goOn(r, box, true) }

func (d *Door) goOn(r *request, box sandbox.Sandbox, onlyPaused bool) error {
	var body struct {
		Memory    *bool `json:"memory"`
		AutoPause *bool `json:"autoPause"`
		timeoutField
		shapeFields
	}
	bodyErr := r.decode(&body)
	timeout, timeoutErr := body.timeout()
	shape, shapeErr := body.shape()
	if err := cmp.Or(bodyErr, timeoutErr, shapeErr); err != nil {
		return err
	}
	box, resumed, err := d.Sandboxes.Connect(r.Context(), box, sandbox.Resumption{
		Timeout: timeout, Reboot: isFalse(body.Memory), Shape: shape, AutoPause: body.AutoPause, OnlyPaused: onlyPaused,
	})
	if err != nil {
		return err
	} else if resumed {
		return r.reply(http.StatusCreated, d.connectionTo(box))
	}
	return r.reply(http.StatusOK, d.connectionTo(box))
}

func (d *Door) pause(r *request, box sandbox.Sandbox) error {
	var body struct {
		Memory              *bool `json:"memory"`
		RequireHealthyGuest bool  `json:"requireHealthyGuest"`
	}
	if err := r.decode(&body); err != nil {
		return err
	}
	if body.RequireHealthyGuest {
		if err := d.Sandboxes.CheckHealth(r.Context(), box); err != nil {
			return refuse(http.StatusServiceUnavailable, "%v", err) // nothing has been done
		}
	}
	err := d.Sandboxes.Pause(r.Context(), box, isFalse(body.Memory))
	if errors.Is(err, sprite.ErrConflict) { // a 409 would tell a client that it is paused already
		return refuse(http.StatusInternalServerError, "%v", err)
	}
	return r.replyDone(err)
}

func (d *Door) setTimeout(r *request, box sandbox.Sandbox) error {
	var body timeoutField
	if err := r.decode(&body); err != nil {
		return err
	} else if body.Timeout == nil {
		return refuse(http.StatusBadRequest, "timeout is missing; give it in seconds")
	}
	timeout, err := body.timeout()
	if err != nil {
		return err
	}
	return r.replyDone(pausedAsMissing(d.Sandboxes.SetTimeout(r.Context(), box, timeout)))
}

func (d *Door) refresh(r *request, box sandbox.Sandbox) error {
	var body struct {
		Duration int `json:"duration"`
	}
	if err := r.decode(&body); err != nil {
		return err
	}
	timeout, err := lifetime("duration", max(body.Duration, leastRefresh))
	if err != nil {
		return err
	}
	return r.replyDone(pausedAsMissing(d.Sandboxes.Extend(r.Context(), box, timeout)))
}

// pausedAsMissing is for the routes that have no 409.
func pausedAsMissing(err error) error {
	if errors.Is(err, sandbox.ErrPaused) {
		return refuse(http.StatusNotFound, "%v", err)
	}
	return err
}

func (d *Door) setRetention(r *request, box sandbox.Sandbox) error {
	var body retentionField
	if err := r.decode(&body); err != nil {
		return err
	}
	seconds, err := body.retention()
	if err != nil {
		return err
	}
	return r.replyDone(d.Sandboxes.SetRetention(r.Context(), box, seconds))
}
