package sprite

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/hob/hob/internal/catalog"
)

// farewellLimit is how long a delete waits for a guest to sync its files.
const farewellLimit = 8 * time.Second

// Delete kills a sprite and frees its name, whatever state it is in. Unless it is purged, Undelete can bring it back
// for a time.
func (m *Manager) Delete(ctx context.Context, ref Ref, purge bool) error {
	keep := m.opts.KeepDeleted
	if purge {
		keep = 0
	}
	settings, damaged, err := m.checkUnprotected(ctx, ref)
	if err == nil && keep > 0 && !damaged && m.mayHaveWrites(ref, settings.ID) {
		err = m.saveLastWrites(ctx, ref)
	} else if err == nil {
		m.syncWritable(ctx, ref)
	}
	if err != nil {
		return err
	}

	unlock, err := m.names.lock(ctx, ref)
	if err != nil {
		return err
	}
	defer unlock()
	m.evictStandIn(settings)
	evicted := m.evict(ref)
	ctx, cancel := m.whileStoreAnswers(context.WithoutCancel(ctx), recordLimit)
	defer cancel()
	id, err := m.opts.Catalog.Delete(ctx, ref.Org, ref.Name, keep)
	if err = fromCatalog(ref.Name, err); errors.Is(err, ErrUnavailable) && evicted != nil {
		_, _ = m.activate(evicted.currentSettings(), rest, evicted.bequeath) // it may well still exist, so its writes still count
	}
	if err != nil || id == "" {
		return err
	}
	settings.ID, settings.Org, settings.Name = id, ref.Org, ref.Name
	return m.afterDelete(ctx, settings, keep, Event{Kind: Destroyed, Cause: ByRequest})
}

// afterDelete clears up after a sprite whose tombstone has been written.
func (m *Manager) afterDelete(ctx context.Context, settings Settings, keep time.Duration, death Event) error {
	ref, id := refOf(settings), settings.ID
	m.emit(settings, death)
	m.watches.tell(Change{Info: Info{Settings: settings}, Destroyed: true})
	m.known.Remove(ref)
	m.notices.forget(id)
	m.opts.Log.InfoContext(ctx, "deleted", "sprite", ref.Name)
	if m.freeVolumes(ctx, id); keep == 0 {
		m.purgeLater(ctx, id)
	}
	return m.forgetDisk(id)
}

// mayHaveWrites is false for a cold sprite that has no log on this host.
func (m *Manager) mayHaveWrites(ref Ref, id string) bool {
	if m.find(ref) != nil {
		return true
	}
	epoch, err := m.opts.Disks.LoggedEpoch(id)
	return err != nil || epoch != 0
}

// saveLastWrites puts in the store what an undelete would want. If that takes long, the sprite is stopped first.
func (m *Manager) saveLastWrites(ctx context.Context, ref Ref) error {
	flush := func(limit time.Duration) error {
		ctx, cancel := context.WithTimeout(ctx, limit)
		defer cancel()
		_, err := m.flush(ctx, ref, nil)
		return err
	}
	if s := m.find(ref); s != nil {
		defer s.beginParting(toEnd, false)()
	}
	if err := flush(farewellLimit); !errors.Is(err, ErrUnavailable) {
		return err
	}
	unlock, err := m.names.lock(ctx, ref)
	if err != nil {
		return err
	}
	if evicted := m.evict(ref); evicted != nil {
		_, _ = m.activate(evicted.currentSettings(), rest, evicted.bequeath)
	}
	unlock()
	if err = flush(recordLimit - farewellLimit); errors.Is(err, ErrUnavailable) {
		return errorf(ErrUnavailable, "sprite %s is stopped but not deleted, because the store lacks its last writes; try again, or give them up with --purge (%v)", ref.Name, err)
	}
	return err
}

// purgeLater may fail, because a collector purges any tombstone whose time is up.
func (m *Manager) purgeLater(ctx context.Context, id string) {
	if err := m.opts.Catalog.Purge(ctx, id); err != nil {
		m.opts.Log.WarnContext(ctx, "a deleted sprite is not purged yet", "id", id, "error", err)
	}
}

// checkUnprotected lets through a sprite whose records are damaged, which could otherwise never be deleted.
func (m *Manager) checkUnprotected(ctx context.Context, ref Ref) (settings Settings, damaged bool, err error) {
	ctx, cancel := m.whileStoreAnswers(ctx, recordLimit)
	defer cancel()
	settings, err = m.opts.Catalog.Lookup(ctx, ref.Org, ref.Name)
	damaged = errors.Is(err, catalog.ErrDamaged)
	if s := m.find(ref); err != nil && s != nil {
		settings, err = s.currentSettings(), nil
	}
	if beyond := checkReach(ctx, settings); beyond != nil && (err == nil || damaged) {
		return settings, damaged, beyond
	} else if settings.Protected {
		return settings, damaged, errorf(ErrConflict, "sprite %s is protected; allow this with `hob config update %[1]s --protect=false`", ref.Name)
	} else if damaged {
		return settings, true, nil
	}
	return settings, false, fromCatalog(ref.Name, err)
}

// Deleted is a sprite that can be brought back.
type Deleted = catalog.Head

// Trash lists the deleted sprites whose names start with prefix: by name, and the latest first.
func (m *Manager) Trash(ctx context.Context, org, prefix string) (deleted []Deleted, more bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, recordLimit)
	defer cancel()
	if deleted, more, err = m.opts.Catalog.Trash(ctx, org, prefix); err == nil {
		deleted, err = m.deletedWithin(ctx, deleted)
	}
	if err != nil {
		return nil, false, errorf(ErrUnavailable, "%v", err)
	}
	return deleted, more, nil
}

// deletedAs returns the deleted sprites that had a name, the latest first, or only the one with that id.
func (m *Manager) deletedAs(ctx context.Context, ref Ref, id string) ([]Deleted, error) {
	all, err := m.opts.Catalog.TrashNamed(ctx, ref.Org, ref.Name)
	if err == nil {
		all, err = m.deletedWithin(ctx, all)
	}
	if all = slices.DeleteFunc(all, func(d Deleted) bool { return id != "" && d.ID != id }); err == nil && len(all) == 0 {
		return nil, errorf(ErrNotFound, "no deleted sprite named %q is kept; see `hob list --deleted`", ref.Name)
	}
	return all, fromCatalog(ref.Name, err)
}

// Undelete brings back the sprite that last had a name, or the one with that id, with its checkpoints. It is cold, and
// has a new id. With as, it gets that name.
func (m *Manager) Undelete(ctx context.Context, ref Ref, id, as string) (Info, error) {
	ctx, cancel := context.WithTimeout(ctx, recordLimit)
	defer cancel()
	name := cmp.Or(as, ref.Name)
	if err := CheckName(name); err != nil {
		return Info{}, err
	}
	deleted, err := m.deletedAs(ctx, ref, id)
	if err != nil {
		return Info{}, err
	}
	if err := m.checkFree(ctx, Ref{ref.Org, name}); errors.Is(err, ErrNameTaken) {
		return Info{}, errorf(ErrNameTaken, "another sprite is named %q now; give this one a new name with --as", name)
	} else if err != nil {
		return Info{}, err
	}
	settings, err := m.opts.Catalog.SettingsOf(ctx, deleted[0])
	if err != nil {
		return Info{}, fromCatalog(ref.Name, err)
	}
	ctx, done, err := m.admitBirths(ctx, ref.Org, name)
	if err != nil {
		return Info{}, err
	}
	defer done()
	birth := Event{Kind: Created, Cause: FromTrash, From: ref.Name, FromID: deleted[0].ID}
	info, err := m.succeed(ownedBy(ctx, settings.Owner), deleted[0].ID, settings, name, birth)
	if err != nil {
		return info, err
	}
	m.purgeLater(ctx, deleted[0].ID)
	if had := deleted[0].Mounts; len(had) > 0 {
		m.notices.addEvent(info.ID, "its volumes were detached when it was destroyed, and are not attached again: "+volumeNames(had))
		info.addProblem(m.notices.about(info.ID)[0])
	}
	return info, nil
}

// succeed makes a sprite with the disk and the whole history of a head that is no live sprite's.
func (m *Manager) succeed(ctx context.Context, from string, settings Settings, name string, birth Event) (Info, error) {
	id := catalog.NewID()
	seed, err := m.opts.Catalog.Borrow(ctx, from, []string{id}, loanLimit, wholeSprite)
	if isLostHistory(err) {
		return Info{}, errLostHistory(settings.Name, err)
	} else if err != nil {
		return Info{}, fromCatalog(name, err)
	}
	if err := m.opts.Catalog.InheritTimetable(ctx, from, Settings{ID: id, Org: settings.Org, Name: name}); err != nil {
		return Info{}, fromCatalog(name, err)
	}
	return m.derive(ctx, settings, id, name, nil, seed, birth)
}

func wholeSprite(head catalog.Head, history History) (catalog.Seed, error) {
	return catalog.Seed{Disk: head.Disk, UsedBytes: head.UsedBytes, Memory: head.Sleeping(), History: history}, nil
}

// Purge gives up the deleted sprites that had a name, or only the one with that id.
func (m *Manager) Purge(ctx context.Context, ref Ref, id string) error {
	ctx, cancel := context.WithTimeout(ctx, recordLimit)
	defer cancel()
	deleted, err := m.deletedAs(ctx, ref, id)
	for i := 0; i < len(deleted) && err == nil; i++ {
		err = fromCatalog(ref.Name, m.opts.Catalog.Purge(ctx, deleted[i].ID))
	}
	return err
}
