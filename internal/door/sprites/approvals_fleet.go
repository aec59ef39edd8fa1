package sprites

import (
	"context"
	"slices"

	"github.com/hob/hob/client"
	"github.com/hob/hob/internal/approval"
	"github.com/hob/hob/internal/cluster/route"
)

// An approval waits in the memory of its sprite's node, so the others ask that one.
const (
	serviceApprovals       = "approvals"
	serviceHasApproval     = "has-approval"
	serviceFollowApprovals = "follow-approvals"
)

type approvalQuestion struct {
	Org, ID string
	All     bool
}

func approvalBodies(all ...approval.Approval) (bodies []client.Approval) {
	for _, a := range all {
		bodies = append(bodies, a.Wire())
	}
	return bodies
}

func (d *door) offerApprovals() {
	route.Offer(d.Fleet, serviceApprovals, func(_ context.Context, q approvalQuestion, send func([]client.Approval) error) {
		_ = send(approvalBodies(d.Approvals.Queue.List(q.Org, q.All)...))
	})
	route.Offer(d.Fleet, serviceHasApproval, func(_ context.Context, q approvalQuestion, send func(bool) error) {
		_, err := d.Approvals.Queue.Get(q.Org, q.ID)
		_ = send(err == nil)
	})
	route.Offer(d.Fleet, serviceFollowApprovals, func(ctx context.Context, q approvalQuestion, send func([]client.Approval) error) {
		watch, err := d.Approvals.Queue.Watch(q.Org)
		if err != nil {
			return
		}
		defer watch.Close()
		for err = send(approvalBodies(watch.Waiting...)); err == nil; {
			select {
			case a, open := <-watch.Changes:
				if !open {
					return
				}
				err = send(approvalBodies(a))
			case <-ctx.Done():
				return
			}
		}
	})
}

func (d *door) approvalsNode(r *request) route.To {
	q := approvalQuestion{Org: r.caller.Org, ID: r.PathValue("id")}
	if _, err := d.Approvals.Queue.Get(q.Org, q.ID); err != nil {
		for node, has := range route.AskAll[bool](r.Context(), d.Fleet, serviceHasApproval, q) {
			if has {
				return route.At(node)
			}
		}
	}
	return route.To{}
}

// withOthersApprovals returns the whole fleet's, the oldest first.
func (d *door) withOthersApprovals(r *request, all bool, own []client.Approval) []client.Approval {
	for _, theirs := range route.AskAll[[]client.Approval](r.Context(), d.Fleet, serviceApprovals, approvalQuestion{Org: r.caller.Org, All: all}) {
		own = append(own, theirs...)
	}
	slices.SortStableFunc(own, func(a, b client.Approval) int { return a.AskedAt.Compare(b.AskedAt) })
	return own
}

// followOthersApprovals lasts as long as the request. When it returns, the channel has those that wait already.
func (d *door) followOthersApprovals(r *request) <-chan client.Approval {
	if d.Fleet == nil {
		return nil
	}
	const backlog = 256
	others := make(chan client.Approval, backlog)
	route.Follow(r.Context(), d.Fleet, serviceFollowApprovals, approvalQuestion{Org: r.caller.Org}, func(theirs []client.Approval) {
		for _, a := range theirs {
			select {
			case others <- a:
			case <-r.Context().Done():
			}
		}
	})
	return others
}
