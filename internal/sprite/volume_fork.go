package sprite

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/hob/hob/internal/catalog"
)

// whyNotShared says why a fork cannot have a volume of its parent's, if it cannot.
func whyNotShared(ctx context.Context, v Mount) string {
	switch {
	case !v.ReadOnly:
		return fmt.Sprintf("volume %s is writable, and can have only one writer", v.Name)
	case !strings.HasPrefix(v.Name, prefixOf(ctx)):
		return fmt.Sprintf("volume %s is beyond this token's prefix, or other limits", v.Name)
	}
	return ""
}

// checkLiveFork refuses to copy processes that have a volume which their copies could not have.
func checkLiveFork(ctx context.Context, name string, mounts []Mount) error {
	for _, v := range mounts {
		if why := whyNotShared(ctx, v); why != "" {
			return errorf(ErrConflict, "sprite %s cannot be forked live: %s; detach it, or fork without it and the processes by --disk-only", name, why)
		}
	}
	return nil
}

func (m *Manager) mountsOf(ctx context.Context, settings Settings) ([]Mount, error) {
	ctx, cancel := context.WithTimeout(ctx, recordLimit)
	defer cancel()
	head, err := m.opts.Catalog.Head(ctx, settings.ID)
	return head.Mounts, fromCatalog(settings.Name, err)
}

// shareVolumes makes the forks readers of what their parent reads, before they exist, and warns of all else.
func (m *Manager) shareVolumes(ctx context.Context, parent Settings, seed *catalog.Seed, ids, names []string) error {
	mounts, err := m.mountsOf(ctx, parent)
	if err != nil {
		return err
	}
	forks, warn := make([]Settings, len(ids)), m.warnForks(ids)
	for i := range forks {
		forks[i] = Settings{ID: ids[i], Name: names[i]}
	}
	for _, v := range mounts {
		if why := whyNotShared(ctx, v); why != "" {
			warn("it was not given " + v.Path + ", because " + why)
			continue
		}
		seed.Mounts = append(seed.Mounts, v)
		limited, cancel := context.WithTimeout(ctx, recordLimit)
		err := m.grant(limited, v, forks...)
		if cancel(); err != nil {
			m.unshareVolumes(ctx, seed.Mounts, ids)
			return fromVolume(v.Name, err)
		}
	}
	if seed.Memory == nil {
		return nil
	}
	for _, saved := range seed.Memory.Volumes {
		if !slices.Contains(seed.Mounts, saved.Mount) {
			warn("it was given the files but not the processes, which had volume " + saved.Name + " mounted")
			seed.Memory = nil
			break
		}
	}
	return nil
}

// unshareVolumes is for forks that may not have been made. What it misses is found an hour later.
func (m *Manager) unshareVolumes(ctx context.Context, mounts []Mount, ids []string) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), recordLimit)
	defer cancel()
	for i := 0; i < len(ids) && len(mounts) > 0; i++ {
		_ = m.opts.Catalog.Forgo(ctx, ids[i])
	}
	for _, v := range mounts {
		_, _ = m.volumeHead(ctx, v.ID)
	}
}

func volumeNames(mounts []Mount) string {
	var names []string
	for _, v := range mounts {
		names = append(names, v.Name+" at "+v.Path)
	}
	return strings.Join(names, ", ")
}
