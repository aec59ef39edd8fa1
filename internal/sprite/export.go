package sprite

import (
	"cmp"
	"context"
	"io"
	"slices"
	"time"

	"github.com/hob/hob/internal/archive"
	"github.com/hob/hob/internal/catalog"
	"github.com/hob/hob/internal/disk"
)

const (
	// transferLimit is how long an export or import may take.
	transferLimit = 24 * time.Hour
	maxTransfers  = 4
)

// beginTransfer bounds the exports and imports under way, and ends each with the server.
func (m *Manager) beginTransfer(ctx context.Context) (context.Context, func(), error) {
	select {
	case m.transfers <- struct{}{}:
	default:
		return nil, nil, errorf(ErrUnavailable, "this host is busy with %d exports and imports; try again when one has ended", maxTransfers)
	}
	ctx, cancel := context.WithTimeout(ctx, transferLimit)
	go func() {
		select {
		case <-m.closing:
			cancel()
		case <-ctx.Done():
		}
	}()
	return ctx, func() { cancel(); <-m.transfers }, nil
}

// Export writes a sprite as it is now, and with checkpoints its live ones too. It calls begin once nothing but the
// transfer itself can fail.
func (m *Manager) Export(ctx context.Context, ref Ref, checkpoints bool, begin func(warning string) io.Writer) error {
	ctx, end, err := m.beginTransfer(ctx)
	if err != nil {
		return err
	}
	defer end()
	var warning string
	flushed, err := m.flush(ctx, ref, func(text string) { warning = text })
	if err = cmp.Or(err, checkReach(ctx, flushed.Settings)); err != nil {
		return err
	}
	seed, letGo, err := m.hold(ctx, flushed.Settings, transferLimit, func(head catalog.Head, history History) (catalog.Seed, error) {
		history.Remove(func(c Checkpoint) bool { return !checkpoints || !c.IsLive() })
		for i := range history.Checkpoints { // it would wake only on a host just like this one
			history.Checkpoints[i].Memory = nil
		}
		return catalog.Seed{Disk: head.Disk, History: history}, m.checkNotElsewhere(head)
	})
	if err != nil {
		return err
	}
	defer letGo()

	manifest, roots, err := m.manifestOf(ctx, flushed.Settings, seed)
	if err != nil {
		return fromCatalog(ref.Name, err)
	}
	file, err := archive.NewWriter(begin(warning), manifest)
	var before disk.Root
	for i := 0; i < len(roots) && err == nil; i++ {
		err, before = m.exportState(ctx, file, before, roots[i]), roots[i]
	}
	if err != nil {
		return err
	}
	return file.Close()
}

// manifestOf also returns the root of each state.
func (m *Manager) manifestOf(ctx context.Context, settings Settings, seed catalog.Seed) (manifest archive.Manifest, roots []disk.Root, err error) {
	states := map[disk.Root]*archive.State{}
	for _, name := range append(catalog.Roots(catalog.Head{}, seed.History), seed.Disk) {
		if root := disk.Root(name); states[root] == nil {
			states[root], roots = &archive.State{Current: name == seed.Disk}, append(roots, root)
			if states[root].Size, err = m.opts.Disks.Size(ctx, root); err != nil {
				return manifest, nil, err
			}
		}
	}
	settings.Sandbox = nil // it has tokens, and an import is no sandbox
	settings.Owner = ""    // whoever imports it owns that
	manifest = archive.Manifest{Settings: settings, History: seed.History}
	for i, c := range manifest.History.Checkpoints {
		state := states[disk.Root(c.Root)]
		state.Checkpoints = append(state.Checkpoints, c.ID)
		manifest.History.Checkpoints[i].Root, manifest.History.Checkpoints[i].Request = "", ""
	}
	slices.SortStableFunc(roots, func(a, b disk.Root) int { return cmp.Compare(states[a].Size, states[b].Size) })
	for _, root := range roots {
		manifest.States = append(manifest.States, *states[root])
	}
	return manifest, roots, nil
}

func (m *Manager) exportState(ctx context.Context, file *archive.Writer, before, root disk.Root) error {
	volume, err := m.opts.Disks.OpenScratch(ctx, root)
	if err != nil {
		return err
	}
	defer volume.Close()
	buffer := make([]byte, archive.MaxData)
	for d, err := range m.opts.Disks.Differences(ctx, before, root) {
		if err == nil && d.Zero {
			err = file.Add(archive.Record{Kind: archive.Zeros, Offset: d.Offset, Length: d.Length}, nil)
		}
		for at := d.Offset; err == nil && !d.Zero && at < d.Offset+d.Length; at += archive.MaxData {
			data := buffer[:min(archive.MaxData, d.Offset+d.Length-at)]
			if err = volume.Read(ctx, data, at); err == nil {
				err = file.Add(archive.Record{Kind: archive.Data, Offset: at, Length: int64(len(data))}, data)
			}
		}
		if err != nil {
			return err
		}
	}
	return file.Add(archive.Record{Kind: archive.End}, nil)
}
