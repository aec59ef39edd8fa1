package sprite

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/hob/hob/internal/catalog"
	"github.com/hob/hob/internal/disk"
	"github.com/hob/hob/internal/guest"
	"github.com/hob/hob/internal/policy"
)

// Volumes keeps named disks that outlive sprites. A Ref names one as it does a sprite, and LimitedTo applies to its name.
type Volumes struct {
	manager *Manager
	format  Formatter
	formats chan struct{} // one token for each new file system in memory
}

// Formatter returns a file that holds an empty file system.
type Formatter func(ctx context.Context, size int64) (*os.File, error)

// NewVolumes returns the volumes of a Manager's sprites.
func NewVolumes(m *Manager, format Formatter) *Volumes {
	return &Volumes{manager: m, format: format, formats: make(chan struct{}, 2)}
}

// VolumeInfo is a volume at one moment. Its users are those within the caller's prefix.
type VolumeInfo struct {
	Head       catalog.Head
	Volume     catalog.Volume
	Disk       disk.Status
	Recoveries []Checkpoint
	Problem    string
}

var volumeName = regexp.MustCompile(`^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$`)

func checkVolumeName(ctx context.Context, name string) error {
	if !volumeName.MatchString(name) {
		return errorf(ErrInvalid, "the volume name %.80q is not valid: use 1 to 63 lower-case letters, digits and hyphens, with no hyphen first or last", name)
	} else if verdict := callerOf(ctx).Permit(policy.ToKeep); callerOf(ctx).PicksSprites() {
		return errorf(ErrForbidden, "%s", verdict.Why)
	} else if prefix := prefixOf(ctx); !strings.HasPrefix(name, prefix) {
		return errorf(ErrForbidden, "this token is limited to volumes whose names start with %q", prefix)
	}
	return nil
}

// fromVolume translates a failure that concerns the volume with that name.
func fromVolume(name string, err error) error {
	_, translated := errors.AsType[*sentence](err)
	_, full := errors.AsType[*CapacityError](err)
	owned, elsewhere := errors.AsType[*catalog.OwnedError](err)
	switch {
	case err == nil || translated || full || guest.HasCode(err, guest.CodeUnsupported):
		return err
	case elsewhere:
		return errorf(ErrUnavailable, "volume %s is still being written on host %s; try again, or stop that host", name, owned.HostName)
	case errors.Is(err, catalog.ErrNotFound):
		return errorf(ErrNotFound, "there is no volume named %q; see `hob volume list`, or create it", name)
	case errors.Is(err, catalog.ErrNameTaken):
		return errorf(ErrNameTaken, "a volume named %q already exists; choose another name, or remove it first", name)
	case errors.Is(err, catalog.ErrAttached):
		return errorf(ErrConflict, "volume %s was attached meanwhile; detach it first", name)
	case errors.Is(err, catalog.ErrInvalid):
		return errorf(ErrInvalid, "%v", err)
	}
	return errorf(ErrUnavailable, "volume %s: %v", name, err)
}

// errAttached names no sprite beyond the caller's prefix.
func errAttached(ctx context.Context, v catalog.Volume, remedy string) error {
	first, who := v.Users[0], "another sprite"
	if strings.HasPrefix(first.Name, prefixOf(ctx)) {
		who = "sprite " + first.Name
	}
	if len(v.Users) > 1 {
		who += fmt.Sprintf(" and %d more", len(v.Users)-1)
	}
	return errorf(ErrConflict, "volume %s is attached to %s (%s); %s", v.Name, who, accessOf(first.ReadOnly), remedy)
}

func checkUnattached(ctx context.Context) func(catalog.Head) error {
	return func(head catalog.Head) error {
		if !head.IsLiveVolume() {
			return catalog.ErrNotFound
		} else if len(head.Volume.Users) > 0 {
			return errAttached(ctx, *head.Volume, "detach it first")
		}
		return nil
	}
}

// volumeHead reads a volume's head, and strikes out the users that no longer exist.
func (m *Manager) volumeHead(ctx context.Context, id string) (catalog.Head, error) {
	head, err := m.opts.Catalog.Head(ctx, id)
	if err != nil {
		return head, err
	}
	return m.opts.Catalog.DropDeadUsers(ctx, head)
}

// named returns the volumes that have or had a name, the latest first.
func (v *Volumes) named(ctx context.Context, ref Ref) ([]catalog.VolumeEntry, error) {
	if err := checkVolumeName(ctx, ref.Name); err != nil {
		return nil, err
	}
	found, err := v.manager.opts.Catalog.Volumes(ctx, ref.Org, func(name string) bool { return name == ref.Name })
	return found, fromVolume(ref.Name, err)
}

// find returns a live volume, whose head may be unreadable.
func (v *Volumes) find(ctx context.Context, ref Ref) (catalog.VolumeEntry, error) {
	found, err := v.named(ctx, ref)
	if err != nil {
		return catalog.VolumeEntry{}, err
	} else if len(found) == 0 || found[0].Head.Deleted {
		return catalog.VolumeEntry{}, fromVolume(ref.Name, catalog.ErrNotFound)
	}
	return found[0], nil
}

func (v *Volumes) findSound(ctx context.Context, ref Ref) (catalog.Head, error) {
	entry, err := v.find(ctx, ref)
	return entry.Head, cmp.Or(err, fromVolume(ref.Name, entry.Fault))
}

// Get describes one volume.
func (v *Volumes) Get(ctx context.Context, ref Ref) (VolumeInfo, error) {
	ctx, cancel := v.manager.whileStoreAnswers(ctx, recordLimit)
	defer cancel()
	entry, err := v.find(ctx, ref)
	if err != nil {
		return VolumeInfo{}, err
	}
	return v.describe(ctx, entry), nil
}

// List returns, by name, the live volumes whose names start with prefix, or the removed ones that are still kept.
func (v *Volumes) List(ctx context.Context, org, prefix string, deleted bool) ([]VolumeInfo, error) {
	ctx, cancel := v.manager.whileStoreAnswers(ctx, recordLimit)
	defer cancel()
	found, err := v.manager.opts.Catalog.Volumes(ctx, org, func(name string) bool {
		return strings.HasPrefix(name, prefix) && strings.HasPrefix(name, prefixOf(ctx))
	})
	if err != nil {
		return nil, errorf(ErrUnavailable, "list the volumes: %v", err)
	}
	found = slices.DeleteFunc(found, func(e catalog.VolumeEntry) bool { return e.Head.Deleted != deleted })
	infos := make([]VolumeInfo, len(found))
	var reading errgroup.Group
	reading.SetLimit(8)
	for i, entry := range found {
		reading.Go(func() error {
			infos[i] = v.describe(ctx, entry)
			return nil
		})
	}
	return infos, reading.Wait()
}

func (v *Volumes) describe(ctx context.Context, entry catalog.VolumeEntry) VolumeInfo {
	m := v.manager
	if entry.Fault != nil {
		return VolumeInfo{Head: catalog.Head{ID: entry.ID}, Volume: catalog.Volume{Name: entry.Name}, Problem: entry.Fault.Error()}
	}
	head := entry.Head
	if current, err := m.opts.Catalog.DropDeadUsers(ctx, head); err == nil {
		head = current
	}
	info := VolumeInfo{Head: head, Volume: *head.Volume, Disk: disk.Status{UsedBytes: head.UsedBytes}, Recoveries: head.Inline.Checkpoints}
	info.Volume.Users = slices.DeleteFunc(slices.Clone(head.Volume.Users), func(u catalog.VolumeUser) bool { return !strings.HasPrefix(u.Name, prefixOf(ctx)) })
	problems := m.notices.about(head.ID)
	if head.HistoryKey != "" {
		_, history, err := m.opts.Catalog.History(ctx, head.ID)
		if info.Recoveries = history.Checkpoints; err != nil {
			problems = append(problems, err.Error())
		}
	}
	if open := m.writtenHere(head); open != nil {
		info.Disk = open.Status()
	}
	info.Problem = strings.Join(slices.DeleteFunc(append(problems, info.Disk.Problem), func(p string) bool { return p == "" }), "; ")
	return info
}

func writerOf(head catalog.Head) (Ref, bool) {
	if users := head.Volume.Users; len(users) == 1 && !users[0].ReadOnly {
		return Ref{head.Org, users[0].Name}, true
	}
	return Ref{}, false
}

// writtenHere returns a volume's disk, if a sprite on this host has it open for writing.
func (m *Manager) writtenHere(head catalog.Head) (open *disk.Volume) {
	ref, has := writerOf(head)
	if s := m.find(ref); has && s != nil {
		s.update(func() {
			if v := s.findMount(head.ID); v != nil {
				open = v.disk
			}
		})
	}
	return open
}
