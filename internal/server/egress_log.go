package server

import (
	"github.com/hob/hob/internal/egress"
	"github.com/hob/hob/internal/egresslog"
	"github.com/hob/hob/internal/policy"
)

func (s *server) openEgressLog(opts *egress.Options) {
	log := egresslog.New(s.catalog)
	s.onClose(log.Close)
	s.outbound.Network.Log = log
	opts.Record = func(who policy.Subject, e egress.Event) {
		s.metrics.Judged(e)
		log.Record(who, e)
	}
}
