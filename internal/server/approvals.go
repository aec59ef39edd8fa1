package server

import (
	"context"
	"time"

	"github.com/hob/hob/internal/approval"
	"github.com/hob/hob/internal/door/sprites"
)

func (s *server) openApprovals(ctx context.Context) error {
	settings, err := approval.OpenSettings(ctx, s.catalog, s.outbound.gateway)
	if err != nil {
		return err
	}
	courier := approval.NewCourier(approval.CourierOptions{Settings: settings, Server: s.hostName, Log: s.log})
	s.onClose(courier.Close)
	founded := func(name string) time.Time {
		org, _ := s.catalog.KnownOrg(name)
		return org.CreatedAt
	}
	queue := approval.NewQueue(approval.Options{Timeout: settings.Timeout, Founded: founded, Notify: courier.Notify, Log: s.log})
	s.outbound.Approvals = sprites.Approvals{Queue: queue, Settings: settings, Courier: courier}
	return nil
}
