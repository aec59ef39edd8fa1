package sprite

import (
	"context"

	"github.com/hob/hob/internal/catalog"
)

// noteOrigin says what a sprite's processes run on. One that has none will boot on this host's own.
func (m *Manager) noteOrigin(info *Info, origin catalog.Origin) {
	if info.Memory != nil && origin == (catalog.Origin{}) {
		origin = info.Memory.Origin
	}
	if info.Origin = m.opts.Booter.Origin(); origin != (catalog.Origin{}) {
		info.Origin, info.Outdated = origin, m.opts.Booter.Outdated(origin)
	}
}

// Upgrade reboots a sprite if its processes are on another VMM or runtime than a new sprite would get.
func (m *Manager) Upgrade(ctx context.Context, ref Ref) error {
	info, err := m.Get(ctx, ref)
	if err == nil && (info.Stale || info.Running && !m.find(ref).isRunning()) { // only its start will tell
		if err = m.Use(ctx, ref, "upgrade", func(Computer) error { return nil }); err == nil {
			info, err = m.Get(ctx, ref)
		}
	}
	if err == nil && len(info.Outdated) > 0 {
		_, err = m.Restart(ctx, ref)
	}
	return err
}

// IsCurrent reports whether memory that was saved on an origin wakes here, on the software that a new sprite would get.
func (m *Manager) IsCurrent(origin catalog.Origin) bool {
	return m.opts.Booter.CanWake(origin) == nil && len(m.opts.Booter.Outdated(origin)) == 0
}
