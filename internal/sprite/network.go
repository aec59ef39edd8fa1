package sprite

import (
	"context"

	"github.com/hob/hob/internal/policy"
)

// SetNetwork replaces a sprite's network policy. Once it returns, every new flow is judged by the new one.
func (m *Manager) SetNetwork(ctx context.Context, ref Ref, network policy.Network) error {
	return m.updateNetwork(ctx, ref, func(policy.Network) policy.Network { return network })
}

// ChangeNetwork is SetNetwork for part of a policy, in one conditional write.
func (m *Manager) ChangeNetwork(ctx context.Context, ref Ref, change NetworkChange) (done NetworkChanged, err error) {
	if change, err = change.normal(); err != nil {
		return done, err
	}
	err = m.updateNetwork(ctx, ref, func(before policy.Network) policy.Network {
		done = change.apply(before)
		return done.Policy
	})
	return done, err
}

func (m *Manager) updateNetwork(ctx context.Context, ref Ref, change func(policy.Network) policy.Network) error {
	return m.UpdateOutbound(ctx, ref, func(s *Settings) { s.Network = change(s.Network) })
}

// UpdateOutbound is Update for what governs a sprite's flows. It fails if another host runs the sprite, and so has not seen the change.
func (m *Manager) UpdateOutbound(ctx context.Context, ref Ref, change func(*Settings)) error {
	info, err := m.Update(ctx, ref, change)
	if err != nil {
		return err
	}
	if s := m.find(ref); s != nil && s.holds(info.ID) {
		return nil
	}
	return m.checkNoneRunsElsewhere(ctx, info.Settings)
}

// holds reports whether this host has a machine for the sprite with that id.
func (s *sprite) holds(id string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.guest != nil && s.settings.ID == id
}
