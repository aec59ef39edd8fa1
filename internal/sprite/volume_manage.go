package sprite

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/hob/hob/internal/catalog"
	"github.com/hob/hob/internal/disk"
)

// DefaultVolumeGB is the size of a volume that is given none. It takes space only for what it holds.
const DefaultVolumeGB = 100

// VolumeOptions say what a new volume starts as.
type VolumeOptions struct {
	SizeGB   int
	From     string // a volume to copy
	Recovery string // of that volume, in place of its present state

	// These are catalog.Volume's, for an empty one.
	Alias      string
	Disposable bool
}

func checkVolumeSize(gb int) error {
	if gb < 1 || gb > MaxDiskGB {
		return errorf(ErrInvalid, "size_gb is %d, and must be from 1 to %d", gb, MaxDiskGB)
	}
	return nil
}

// Create makes an empty volume, or a copy of another that shares its blocks.
func (v *Volumes) Create(ctx context.Context, ref Ref, opts VolumeOptions) (VolumeInfo, error) {
	switch {
	case opts.From == "" && opts.Recovery != "":
		return VolumeInfo{}, errorf(ErrInvalid, "a recovery belongs to a volume; name that with --from")
	case opts.From != "" && opts.SizeGB != 0:
		return VolumeInfo{}, errorf(ErrInvalid, "a copy has the size of its source; leave out the size, and grow it afterwards")
	}
	m, size := v.manager, cmp.Or(opts.SizeGB, DefaultVolumeGB)
	ctx, cancel := m.whileStoreAnswers(ctx, uploadLimit)
	defer cancel()
	if err := cmp.Or(checkVolumeSize(size), v.checkFree(ctx, ref)); err != nil {
		return VolumeInfo{}, err
	}
	if err := m.AdmitStorage(ctx, ref.Org); err != nil {
		return VolumeInfo{}, err
	} else if opts.From != "" {
		return v.copy(ctx, ref, opts)
	}
	holder, err := m.opts.Catalog.NewHolder(ctx, "format", loanLimit)
	if err != nil {
		return VolumeInfo{}, fromVolume(ref.Name, err)
	}
	defer m.purgeLater(ctx, holder)
	if err := v.formatInto(ctx, holder, int64(size)<<30); err != nil {
		return VolumeInfo{}, fromVolume(ref.Name, err)
	}
	return v.derive(ctx, ref, catalog.Volume{Alias: opts.Alias, Disposable: opts.Disposable}, holder, wholeSprite)
}

func (v *Volumes) checkFree(ctx context.Context, ref Ref) error {
	_, err := v.find(ctx, ref)
	if err == nil {
		return fromVolume(ref.Name, catalog.ErrNameTaken)
	} else if errors.Is(err, ErrNotFound) {
		return nil
	}
	return err
}

func (v *Volumes) formatInto(ctx context.Context, holder string, size int64) error {
	end, err := takeTurn(ctx, v.formats)
	if err != nil {
		return err
	}
	defer end()
	file, err := v.format(ctx, size)
	if err != nil {
		return err
	}
	defer file.Close()
	cut, err := v.manager.opts.Disks.Import(ctx, holder, file, nil)
	if err == nil {
		_, _, err = v.manager.opts.Catalog.Amend(ctx, holder, func(head *catalog.Head, _ *History) error { return head.SetDisk(cut) })
	}
	return err
}

// derive makes a volume from what pick chooses of another head.
func (v *Volumes) derive(ctx context.Context, ref Ref, record catalog.Volume, from string, pick func(catalog.Head, History) (catalog.Seed, error)) (VolumeInfo, error) {
	opts, id := v.manager.opts, catalog.NewVolumeID()
	record.Name = ref.Name
	seed, err := opts.Catalog.Borrow(ctx, from, []string{id}, loanLimit, func(head catalog.Head, history History) (catalog.Seed, error) {
		if record.CleanRoot = head.Disk; head.Volume != nil {
			record.CleanRoot = head.Volume.CleanRoot
		}
		return pick(head, history)
	})
	if err == nil {
		record.SizeBytes, err = opts.Disks.Size(ctx, disk.Root(seed.Disk))
	}
	entry := catalog.VolumeEntry{ID: id, Name: ref.Name}
	if err == nil {
		entry.Head, err = opts.Catalog.CreateVolume(ctx, ref.Org, id, record, seed)
	}
	if err != nil {
		return VolumeInfo{}, fromVolume(ref.Name, err)
	}
	return v.describe(ctx, entry), nil
}

func (v *Volumes) copy(ctx context.Context, ref Ref, opts VolumeOptions) (VolumeInfo, error) {
	source, err := v.findSound(ctx, Ref{ref.Org, opts.From})
	if err == nil && opts.Recovery == "" {
		err = fromVolume(opts.From, v.manager.flushVolume(ctx, source.ID))
	}
	if err != nil {
		return VolumeInfo{}, err
	}
	return v.derive(ctx, ref, catalog.Volume{}, source.ID, func(head catalog.Head, history History) (catalog.Seed, error) {
		if opts.Recovery == "" {
			return catalog.Seed{Disk: head.Disk, UsedBytes: head.UsedBytes}, nil
		}
		found, err := history.Find(opts.Recovery)
		if err != nil {
			err = errorf(ErrNotFound, "volume %s has no recovery %.40q; see `hob volume info %[1]s`", opts.From, opts.Recovery)
		}
		return catalog.Seed{Disk: found.Root, UsedBytes: found.UsedBytes}, err
	})
}

// flushVolume puts in the store all that has been written to a volume so far, synced or not.
func (m *Manager) flushVolume(ctx context.Context, id string) error {
	head, err := m.volumeHead(ctx, id)
	if err != nil || !head.IsLiveVolume() {
		return cmp.Or(err, catalog.ErrNotFound)
	}
	if writer, has := writerOf(head); has {
		var unsynced error
		if _, err := m.flush(ctx, writer, func(why string) { unsynced = errors.New(why) }); err != nil || unsynced != nil {
			return cmp.Or(unsynced, errors.New("its writer cannot put its files in the store"))
		}
		if open := m.writtenHere(head); open != nil {
			if err := open.Sync(ctx); !errors.Is(err, disk.ErrClosed) {
				return err
			}
		}
		if head, err = m.opts.Catalog.Head(ctx, id); err != nil {
			return err
		}
	}
	_, err = m.gatherVolume(ctx, head, func(head catalog.Head) error {
		if !head.IsLiveVolume() {
			return catalog.ErrNotFound
		} else if _, has := writerOf(head); has && head.Owner != "" && (head.Owner != m.opts.HostID || m.writtenHere(head) != nil) {
			return &catalog.OwnedError{HostName: head.OwnerName}
		}
		return nil
	})
	return err
}

// Grow enlarges a volume that is not attached, and its file system.
func (v *Volumes) Grow(ctx context.Context, ref Ref, sizeGB int) (VolumeInfo, error) {
	m := v.manager
	ctx, cancel := m.whileStoreAnswers(ctx, uploadLimit)
	defer cancel()
	head, err := v.findSound(ctx, ref)
	if err = cmp.Or(err, checkVolumeSize(sizeGB)); err != nil {
		return VolumeInfo{}, err
	}
	size := int64(sizeGB) << 30
	if size < head.Volume.SizeBytes {
		return VolumeInfo{}, errorf(ErrInvalid, "volume %s has %d GiB, and cannot shrink; it takes space only for what it holds", ref.Name, head.Volume.SizeBytes>>30)
	} else if size > head.Volume.SizeBytes {
		if _, err = m.volumeHead(ctx, head.ID); err == nil {
			err = m.tidyVolume(ctx, head.ID, size)
		}
	}
	if err != nil {
		return VolumeInfo{}, fromVolume(ref.Name, err)
	}
	return v.Get(ctx, ref)
}

// Remove deletes a volume that is not attached, and frees its name. Unless it is purged, Undelete can bring it back for a time.
func (v *Volumes) Remove(ctx context.Context, ref Ref, purge bool) error {
	m := v.manager
	ctx, cancel := m.whileStoreAnswers(ctx, uploadLimit)
	defer cancel()
	entry, err := v.find(ctx, ref)
	if err != nil {
		return err
	}
	return v.remove(ctx, ref, entry, purge)
}

func (v *Volumes) remove(ctx context.Context, ref Ref, entry catalog.VolumeEntry, purge bool) (err error) {
	m := v.manager
	keep, head := m.opts.KeepDeleted, entry.Head
	if purge {
		keep = 0
	}
	if entry.Fault == nil {
		if head, err = m.opts.Catalog.DropDeadUsers(ctx, head); err == nil {
			_, err = m.gatherVolume(ctx, head, checkUnattached(ctx))
		}
	}
	if (isDamage(err) || entry.Fault != nil) && !purge {
		return errorf(ErrConflict, "volume %s is damaged, and could not be brought back; give it up with --purge: %v", ref.Name, cmp.Or(err, entry.Fault))
	} else if err == nil || isDamage(err) {
		err = m.opts.Catalog.DeleteVolume(ctx, entry.ID, keep)
	}
	if err != nil {
		return fromVolume(ref.Name, err)
	}
	if m.notices.forget(entry.ID); keep == 0 {
		v.purgeLater(ctx, ref.Org, entry.ID)
	}
	return nil
}

// purgeLater may fail, because a collector purges any tombstone whose time is up.
func (v *Volumes) purgeLater(ctx context.Context, org, id string) {
	if err := v.manager.opts.Catalog.PurgeVolume(ctx, org, id); err != nil {
		v.manager.opts.Log.WarnContext(ctx, "a removed volume is not purged yet", "id", id, "error", err)
	}
}

// removedAs returns the removed volumes that had a name, the latest first, or only the one with that id.
func (v *Volumes) removedAs(ctx context.Context, ref Ref, id string) ([]catalog.VolumeEntry, error) {
	all, err := v.named(ctx, ref)
	all = slices.DeleteFunc(all, func(e catalog.VolumeEntry) bool { return !e.Head.Deleted || id != "" && e.ID != id })
	if err == nil && len(all) == 0 {
		err = errorf(ErrNotFound, "no removed volume named %q is kept; see `hob volume list --deleted`", ref.Name)
	}
	return all, err
}

// Undelete brings back the volume that last had a name, or the one with that id. It has a new id, and with as that name.
func (v *Volumes) Undelete(ctx context.Context, ref Ref, id, as string) (VolumeInfo, error) {
	ctx, cancel := context.WithTimeout(ctx, recordLimit)
	defer cancel()
	removed, err := v.removedAs(ctx, ref, id)
	if err != nil {
		return VolumeInfo{}, err
	}
	ref.Name = cmp.Or(as, ref.Name)
	if err := v.checkFree(ctx, ref); errors.Is(err, ErrNameTaken) {
		return VolumeInfo{}, errorf(ErrNameTaken, "another volume is named %q now; give this one a new name with --as", ref.Name)
	} else if err != nil {
		return VolumeInfo{}, err
	}
	if err := v.manager.AdmitStorage(ctx, ref.Org); err != nil {
		return VolumeInfo{}, err
	}
	var record catalog.Volume
	if was := removed[0].Head.Volume; was != nil && was.Name == ref.Name {
		record.Alias = was.Alias
	}
	info, err := v.derive(ctx, ref, record, removed[0].ID, wholeSprite)
	if err == nil {
		v.purgeLater(ctx, ref.Org, removed[0].ID)
	}
	return info, err
}

// Purge gives up the removed volumes that had a name.
func (v *Volumes) Purge(ctx context.Context, ref Ref) error {
	ctx, cancel := context.WithTimeout(ctx, recordLimit)
	defer cancel()
	removed, err := v.removedAs(ctx, ref, "")
	for i := 0; i < len(removed) && err == nil; i++ {
		err = fromVolume(ref.Name, v.manager.opts.Catalog.PurgeVolume(ctx, ref.Org, removed[i].ID))
	}
	return err
}
