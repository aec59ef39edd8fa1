package sprite

import (
	"cmp"
	"context"
	"errors"
	"path"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/hob/hob/internal/catalog"
	"github.com/hob/hob/internal/guest"
)

const (
	// MaxMounts leaves two spare disks for reading checkpoints.
	MaxMounts = guest.SpareDisks - 2
	// MaxReaders is how many sprites can share one volume.
	MaxReaders = 1000
)

var (
	// A volume may not be at or below the first, nor at or above the second, or the sprite could not run.
	kernelPaths = []string{"/proc", "/sys", "/dev", "/.sprite", "/lib/modules", "/usr/lib/modules", "/var/lib/hob"}
	systemPaths = []string{"/etc", "/bin", "/sbin", "/usr/bin", "/usr/sbin", "/lib64", "/run", "/var/log/hob"}
)

func isWithin(path, dir string) bool { return strings.HasPrefix(path+"/", dir+"/") }

func cleanMountPath(given string) (string, error) {
	if !isLabel(given) || !utf8.ValidString(given) || !path.IsAbs(given) {
		return "", errorf(ErrInvalid, "the path %.80q is not valid: give an absolute one of at most %d bytes, such as /data", given, maxLabelLength)
	}
	clean := path.Clean(given)
	if clean == "/" || slices.ContainsFunc(kernelPaths, func(dir string) bool { return isWithin(clean, dir) }) ||
		slices.ContainsFunc(slices.Concat(kernelPaths, systemPaths), func(dir string) bool { return isWithin(dir, clean) }) {
		return "", errorf(ErrInvalid, "a volume at %s would hide what the sprite needs to run; choose another folder, such as /data", clean)
	}
	return clean, nil
}

// lockMounts lets one request at a time change what a sprite has attached, and returns its head.
func (m *Manager) lockMounts(ctx context.Context, ref Ref) (head catalog.Head, unlock func(), err error) {
	if unlock, err = m.names.lock(ctx, Ref{ref.Org, ref.Name + "/volumes"}); err != nil {
		return head, nil, err
	}
	settings, err := m.lookup(ctx, ref)
	if err == nil {
		head, err = m.opts.Catalog.Head(ctx, settings.ID)
	}
	if err = cmp.Or(err, m.checkNotElsewhere(head)); err != nil {
		unlock()
		return head, nil, fromCatalog(ref.Name, err)
	}
	return head, unlock, nil
}

// Attach mounts a volume in a sprite, now and at each start, at a path that is /mnt/NAME if empty. A cold sprite stays cold.
// The volume's head grants first and the sprite's then names it, so a crash in between only keeps others out until a repeat.
func (v *Volumes) Attach(ctx context.Context, ref Ref, name, at string, readOnly bool) (Mount, error) {
	m := v.manager
	ctx, cancel := m.whileStoreAnswers(ctx, uploadLimit)
	defer cancel()
	volume, err := v.findSound(ctx, Ref{ref.Org, name})
	if err != nil {
		return Mount{}, err
	}
	want := Mount{ID: volume.ID, Name: name, Alias: volume.Volume.Alias, ReadOnly: readOnly}
	if want.Path, err = cleanMountPath(cmp.Or(at, "/mnt/"+name)); err != nil {
		return Mount{}, err
	}
	head, unlock, err := m.lockMounts(ctx, ref)
	if err != nil {
		return Mount{}, err
	}
	defer unlock()
	isNew := !slices.Contains(head.Mounts, want)
	if _, err := withMount(head, want); err != nil {
		return Mount{}, err
	}
	if s := m.find(ref); s != nil { // a warm one that has no place to run must fail now, with nothing changed
		defer s.beginUse("volume")()
		if _, _, _, err := s.awaitMachine(ctx); err != nil && !errors.Is(err, errForgotten) {
			return Mount{}, fromVolume(name, err)
		}
	}
	if err := m.grant(ctx, want, Settings{ID: head.ID, Name: head.Name}); err != nil {
		return Mount{}, fromVolume(name, err)
	}
	ctx, cancel = m.whileStoreAnswers(context.WithoutCancel(ctx), uploadLimit) // a client that leaves must not leave it half done
	defer cancel()
	if err := m.nameMount(ctx, head, want); errors.Is(err, ErrConflict) || errors.Is(err, ErrNotFound) {
		_, _ = m.opts.Catalog.DropUsers(ctx, want.ID, head.ID)
		return Mount{}, err
	} else if err != nil {
		return Mount{}, errorf(ErrUnavailable, "volume %s is kept for sprite %s, but may not be attached; repeat this, or detach it: %v", name, ref.Name, err)
	}
	if s := m.find(ref); s != nil && s.currentSettings().ID == head.ID {
		err = s.onMachine(ctx, func(ctx context.Context) error { return s.mountLive(ctx, want, isNew) })
	}
	if err != nil && !errors.Is(err, errForgotten) {
		return Mount{}, fromVolume(name, err)
	}
	return want, nil
}

// withMount returns the mounts that a sprite would have.
func withMount(head catalog.Head, want Mount) ([]Mount, error) {
	for _, other := range head.Mounts {
		switch {
		case other == want:
			return head.Mounts, nil
		case other.ID == want.ID:
			return nil, errorf(ErrConflict, "sprite %s has volume %s at %s (%s) already; detach it first", head.Name, want.Name, other.Path, accessOf(other.ReadOnly))
		case isWithin(other.Path, want.Path) || isWithin(want.Path, other.Path):
			return nil, errorf(ErrConflict, "sprite %s has volume %s at %s; choose a folder apart from that", head.Name, other.Name, other.Path)
		}
	}
	if len(head.Mounts) >= MaxMounts {
		return nil, errorf(ErrConflict, "sprite %s has %d volumes, which is the limit; detach one first", head.Name, MaxMounts)
	}
	return append(slices.Clone(head.Mounts), want), nil
}

func accessOf(readOnly bool) string {
	if readOnly {
		return "read-only"
	}
	return "writable"
}

func (m *Manager) changeMounts(ctx context.Context, head catalog.Head, change func(catalog.Head) ([]Mount, error)) error {
	return m.amend(ctx, Settings{ID: head.ID, Org: head.Org, Name: head.Name}, func(head *catalog.Head, _ *History) (err error) {
		if err = m.checkNotElsewhere(*head); err == nil {
			head.Mounts, err = change(*head)
		}
		return err
	})
}

func (m *Manager) nameMount(ctx context.Context, head catalog.Head, want Mount) error {
	return m.changeMounts(ctx, head, func(head catalog.Head) ([]Mount, error) { return withMount(head, want) })
}

var errUntidy = errors.New("its last writer has not finished with it; try again")

// grant makes sprites users of a volume, if it has no writer and, for a writer, no reader.
func (m *Manager) grant(ctx context.Context, want Mount, sprites ...Settings) error {
	admit := func(head *catalog.Head, v *catalog.Volume) error {
		for _, s := range sprites {
			if head.Grants(s.ID, want) {
				continue
			}
			v.Users = slices.DeleteFunc(v.Users, func(u catalog.VolumeUser) bool { return u.ID == s.ID }) // of an attach that was cut short
			switch {
			case len(v.Users) > 0 && (!want.ReadOnly || !v.Users[0].ReadOnly):
				return errAttached(ctx, *v, "a volume has one writer or many readers, so detach it there first, or attach a copy (`hob volume create NEW --from "+v.Name+"`)")
			case len(v.Users) >= MaxReaders:
				return errorf(ErrConflict, "volume %s has %d readers, which is the limit; attach a copy (`hob volume create NEW --from %[1]s`)", v.Name, MaxReaders)
			case want.ReadOnly && len(v.Users) == 0 && (head.Owner != "" || head.Disk != v.CleanRoot):
				return errUntidy
			}
			v.Users = append(v.Users, catalog.VolumeUser{ID: s.ID, Name: s.Name, Path: want.Path, ReadOnly: want.ReadOnly, Since: time.Now().UTC().Truncate(time.Second)})
		}
		return nil
	}
	write := func() error {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		// A client that left now would not know whether the volume is kept for the sprite.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), recordLimit)
		defer cancel()
		_, err := m.opts.Catalog.ChangeVolume(ctx, want.ID, admit)
		return err
	}
	err := write()
	if errors.Is(err, ErrConflict) {
		if _, err = m.volumeHead(ctx, want.ID); err == nil {
			err = write()
		}
	}
	if errors.Is(err, errUntidy) {
		if _, err = m.opts.Catalog.DropUsers(ctx, want.ID, sprites[0].ID); err == nil {
			err = m.tidyVolume(ctx, want.ID, 0)
		}
		if err == nil || errors.Is(err, ErrConflict) { // another reader may have come first
			err = write()
		}
	}
	return err
}

// mountLive is an errand. If a new attachment cannot be mounted, it is undone.
func (s *sprite) mountLive(ctx context.Context, want Mount, isNew bool) error {
	if !slices.Contains(s.lease.Head().Mounts, want) { // the lease was being taken as that was written
		if err := s.manager.nameMount(ctx, s.lease.Head(), want); err != nil {
			return err
		}
	}
	v, err := s.openMount(ctx, want)
	if err == nil && v.spare != unplugged && v.problem != "" {
		err = s.unplug(ctx, v)
	}
	if err == nil && v.spare == unplugged {
		err = s.plug(ctx, s.guest, v)
	}
	if err == nil || ctx.Err() != nil || isStopping(err) || s.hasEnded() {
		return err
	}
	if isNew {
		if _, undoErr := s.detachLive(ctx, want, false); undoErr != nil {
			return errorf(ErrUnavailable, "volume %s is attached, but not mounted; repeat this, or detach it: %v", want.Name, err)
		}
	}
	if _, said := errors.AsType[*guest.Error](err); said && !guest.HasCode(err, guest.CodeUnsupported) {
		return errorf(ErrConflict, "volume %s cannot be mounted at %s: %v", want.Name, want.Path, err)
	}
	return err
}
