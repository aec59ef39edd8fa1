package server

import (
	"context"
	"errors"
	"fmt"

	"github.com/hob/hob/internal/broker"
	"github.com/hob/hob/internal/catalog"
	"github.com/hob/hob/internal/vault"
)

func (s *server) openBroker(ctx context.Context) error {
	authority, err := broker.LoadAuthority(ctx, s.catalog)
	if errors.Is(err, catalog.ErrDamaged) || errors.Is(err, catalog.ErrNewerFormat) {
		s.log.Error("cannot read the authority that guests trust, so connectors work only through the gateway; "+
			"restore documents/guest-ca from a backup, or delete it to get a new one, and restart", "error", err)
	} else if err != nil {
		return fmt.Errorf("read the authority that guests trust: %w", err)
	}
	if s.outbound.vault, err = vault.Open(ctx, s.catalog); err != nil {
		return err
	}
	b := broker.New(broker.Options{
		Connections: s.outbound.Connectors.Registry, Asker: s.outbound.Approvals.Queue, Authority: authority, List: s.listConnectors,
		Vault: s.outbound.vault.Reveal,
	})
	s.outbound.broker = b
	s.trustInGuests(b.Certificate())
	return nil
}
