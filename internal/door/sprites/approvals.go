package sprites

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/hob/hob/client"
	"github.com/hob/hob/internal/approval"
	"github.com/hob/hob/internal/policy"
)

// Approvals is what its routes need.
type Approvals struct {
	Queue    *approval.Queue
	Settings *approval.Settings
	Courier  *approval.Courier
}

func (d *door) approvalRoutes() {
	d.route(policy.ToReadOrg, "GET", "/v1/approvals", withApprovalErrors(d.listApprovals))
	d.route(policy.ToReadOrg, "GET", "/v1/approvals/{id}", withApprovalErrors(d.getApproval))
	d.route(policy.ToChangeOrg, "POST", "/v1/approvals/{id}/allow", withApprovalErrors(d.answerApproval(true)))
	d.route(policy.ToChangeOrg, "POST", "/v1/approvals/{id}/deny", withApprovalErrors(d.answerApproval(false)))
	d.route(policy.ToChangeOrg, "GET", "/v1/approval-settings", withApprovalErrors(d.getApprovalSettings))
	d.route(policy.ToChangeOrg, "PUT", "/v1/approval-settings", withApprovalErrors(d.setApprovalTimeout))
	d.route(policy.ToChangeOrg, "PUT", "/v1/approval-settings/webhook", withApprovalErrors(d.setApprovalWebhook))
	d.route(policy.ToChangeOrg, "DELETE", "/v1/approval-settings/webhook", withApprovalErrors(d.removeApprovalWebhook))
}

func withApprovalErrors(handle func(*request) error) func(*request) error {
	return func(r *request) error {
		switch err := handle(r); {
		case errors.Is(err, approval.ErrNotFound):
			return refuse(http.StatusNotFound, "not_found", "%v", err)
		case errors.Is(err, approval.ErrSettled):
			return refuse(http.StatusConflict, "conflict", "%v", err)
		case errors.Is(err, approval.ErrInvalid):
			return badRequest("%v", err)
		case errors.Is(err, approval.ErrTooManyWatches):
			return refuse(http.StatusTooManyRequests, "too_many_watches", "%v", err)
		default:
			return err
		}
	}
}

func (d *door) listApprovals(r *request) error {
	all, follow := r.query.flag("all", false), r.query.flag("follow", false)
	if r.query.err != nil {
		return r.query.err
	} else if follow {
		return d.followApprovals(r)
	}
	list := client.ApprovalList{Approvals: []client.Approval{}}
	for _, a := range d.Approvals.Queue.List(r.caller.Org, all) {
		list.Approvals = append(list.Approvals, a.Wire())
	}
	list.Approvals = d.withOthersApprovals(r, all, list.Approvals)
	return r.reply(http.StatusOK, list)
}

func (d *door) followApprovals(r *request) error {
	watch, err := d.Approvals.Queue.Watch(r.caller.Org)
	if err != nil {
		return err
	}
	defer watch.Close()
	r.w.Header().Set("X-Accel-Buffering", "no")
	write, control := r.lines(), http.NewResponseController(r.w)
	if r.Method == http.MethodHead {
		return nil
	}
	send := func(event client.ApprovalEvent) bool {
		_ = control.SetWriteDeadline(time.Now().Add(lineLimit))
		defer func() { _ = control.SetWriteDeadline(time.Time{}) }()
		return write(event) == nil && event.Type != "error"
	}
	for _, a := range watch.Waiting {
		if !send(client.ApprovalEvent{Type: "approval", Approval: new(a.Wire())}) {
			return nil
		}
	}
	others := d.followOthersApprovals(r)
	for range len(others) {
		if !send(client.ApprovalEvent{Type: "approval", Approval: new(<-others)}) {
			return nil
		}
	}
	for event := (client.ApprovalEvent{Type: "heartbeat"}); send(event); {
		event = nextApprovalEvent(r.Context(), watch, others)
	}
	return nil
}

func nextApprovalEvent(ctx context.Context, watch *approval.Watch, others <-chan client.Approval) client.ApprovalEvent {
	select {
	case a := <-others:
		return client.ApprovalEvent{Type: "approval", Approval: &a}
	case a, open := <-watch.Changes:
		if !open {
			return client.ApprovalEvent{Type: "error", Error: "this client fell too far behind; follow again"}
		}
		return client.ApprovalEvent{Type: "approval", Approval: new(a.Wire())}
	case <-time.After(keepaliveInterval):
		return client.ApprovalEvent{Type: "heartbeat"}
	case <-ctx.Done():
		return client.ApprovalEvent{Type: "error", Error: translate(context.Cause(ctx)).message}
	}
}

func (d *door) getApproval(r *request) error {
	found, err := d.Approvals.Queue.Get(r.caller.Org, r.PathValue("id"))
	if err != nil {
		return err
	}
	return r.reply(http.StatusOK, found.Wire())
}

func (d *door) answerApproval(allow bool) func(*request) error {
	return func(r *request) error {
		answered, err := d.Approvals.Queue.Answer(r.caller.Org, r.PathValue("id"), allow, r.caller.TokenID)
		if err != nil {
			return err
		}
		return r.reply(http.StatusOK, answered.Wire())
	}
}

func (d *door) replyApprovalSettings(r *request, choices *approval.Choices, err error) error {
	if err != nil {
		return err
	}
	body := client.ApprovalSettings{TimeoutSeconds: int(choices.Timeout() / time.Second)}
	if hook := choices.Webhook; hook != nil {
		body.Webhook = &client.Webhook{URL: hook.Shown(), Problem: d.Approvals.Courier.Problem(r.caller.Org, *hook)}
	}
	return r.reply(http.StatusOK, body)
}

func (d *door) getApprovalSettings(r *request) error {
	choices, err := d.Approvals.Settings.Get(r.Context(), r.caller.Org)
	return d.replyApprovalSettings(r, choices, err)
}

func (d *door) setApprovalTimeout(r *request) error {
	if err := r.notForMembers("the settings of approvals"); err != nil {
		return err
	}
	var body client.ApprovalSettings
	if err := r.decode(&body); err != nil {
		return err
	}
	choices, err := d.Approvals.Settings.SetTimeout(r.Context(), r.caller.Org, body.TimeoutSeconds)
	return d.replyApprovalSettings(r, choices, err)
}

func (d *door) setApprovalWebhook(r *request) error {
	if err := r.notForMembers("the settings of approvals"); err != nil {
		return err
	}
	var body client.Webhook
	if err := r.decode(&body); err != nil {
		return err
	}
	hook, err := d.Approvals.Settings.SetWebhook(r.Context(), r.caller.Org, body.URL)
	if err != nil {
		return err
	}
	return r.reply(http.StatusOK, client.Webhook{URL: hook.Shown(), Secret: hook.Secret()})
}

func (d *door) removeApprovalWebhook(r *request) error {
	if err := r.notForMembers("the settings of approvals"); err != nil {
		return err
	}
	return r.replyDone(d.Approvals.Settings.RemoveWebhook(r.Context(), r.caller.Org))
}
