package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/hob/hob/internal/guest"
)

const leftoverLimit = 30 * time.Second

// lentFiles are the machine's, and cover the image's own while a command runs.
var lentFiles = []string{"/etc/hosts", "/etc/hostname", "/etc/resolv.conf"}

// runInImage takes over its thread, which it gives a mount namespace and a root of its own.
func (a *agent) runInImage(ctx context.Context, r *guest.BuildRun, s *guest.Stream) error {
	var set stageSet
	defer func() {
		// The machine has no processes but the step's.
		gone := awaitCondition(leftoverLimit, func() bool {
			_ = unix.Kill(-1, unix.SIGKILL)
			return !a.reaper.reap()
		})
		if building.untidy = set.strike(); !gone {
			building.untidy = errors.New("a process that the command left cannot be killed")
		}
	}()
	if err := set.enter(r); err != nil {
		return fileError(err)
	}
	user := cmp.Or(r.User, "0")
	if _, err := findAccount(user); err != nil {
		return guest.Errorf(guest.CodeNoUser, "%v", err)
	}
	return a.exec(ctx, &guest.Boot{User: user}, &guest.Exec{Argv: r.Argv, Env: r.Env, Dir: r.Dir}, s)
}

// stageSet is what surrounds one command, and how to take it down.
type stageSet struct{ undo []func() error }

func (s *stageSet) strike() (err error) {
	for _, undo := range slices.Backward(s.undo) {
		err = errors.Join(err, undo())
	}
	return err
}

func (s *stageSet) enter(r *guest.BuildRun) error {
	namespaces := unix.CLONE_NEWNS | unix.CLONE_NEWIPC | unix.CLONE_NEWUTS
	if r.Offline {
		namespaces |= unix.CLONE_NEWNET
	}
	if err := cmp.Or(unix.Unshare(namespaces), unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, "")); err != nil {
		return fmt.Errorf("make the command's namespaces: %w", err)
	}
	if r.Offline {
		if err := netlink.LinkSetUp(&netlink.Device{LinkAttrs: netlink.LinkAttrs{Name: "lo"}}); err != nil {
			return err
		}
	}
	lent, err := s.borrowFromMachine()
	if err != nil {
		return err
	}
	// A mere chroot would forbid user namespaces, which sandboxes in compilers and browsers need.
	if err := cmp.Or(unix.Chdir(buildTarget), unix.Mount(".", "/", "", unix.MS_MOVE, ""), unix.Chroot("."), unix.Chdir("/")); err != nil {
		return fmt.Errorf("enter the image: %w", err)
	}
	for _, target := range slices.Sorted(maps.Keys(lent)) {
		if err := s.attach(lent[target], target); err != nil {
			return err
		}
	}
	for _, m := range r.Mounts {
		tree, err := s.clone(m.Source)
		if err == nil && m.ReadOnly {
			err = unix.MountSetattr(tree, "", unix.AT_EMPTY_PATH, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY})
		}
		target := m.Target
		if resolved, err := filepath.EvalSymlinks(target); err == nil {
			target = resolved
		}
		if err = cmp.Or(err, s.attach(tree, target)); err != nil {
			return err
		}
	}
	return os.MkdirAll(r.Dir, 0o755)
}

// borrowFromMachine returns detached mounts, by where they go.
func (s *stageSet) borrowFromMachine() (lent map[string]int, err error) {
	const copies = buildDir + "/etc"
	if err := cmp.Or(mount("tmpfs", "/dev/shm", "tmpfs", restricted, "mode=1777"), mount("tmpfs", copies, "tmpfs", restricted, "")); err != nil {
		return nil, err
	}
	sources := map[string]string{"/dev": "/dev", "/proc": "/proc", "/sys": "/sys"}
	for _, name := range lentFiles {
		sources[name] = filepath.Join(copies, filepath.Base(name))
		text, err := os.ReadFile(name)
		if err = cmp.Or(err, os.WriteFile(sources[name], text, 0o644)); err != nil {
			return nil, err
		}
	}
	lent = map[string]int{}
	for target, source := range sources {
		if lent[target], err = s.clone(source); err != nil {
			return nil, err
		}
	}
	return lent, nil
}

func (s *stageSet) clone(path string) (int, error) {
	tree, err := unix.OpenTree(unix.AT_FDCWD, path, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_RECURSIVE)
	if err == nil {
		s.undo = append(s.undo, func() error { return unix.Close(tree) })
	}
	return tree, pathError("mount", path, err)
}

// attach covers a link itself, and not what it points to.
func (s *stageSet) attach(tree int, target string) error {
	var stat unix.Stat_t
	err := cmp.Or(unix.Fstat(tree, &stat), s.makeMountPoint(target, kindOf(&stat) == unix.S_IFDIR))
	if err == nil {
		err = unix.MoveMount(tree, "", unix.AT_FDCWD, target, unix.MOVE_MOUNT_F_EMPTY_PATH)
	}
	if err == nil {
		s.undo = append(s.undo, func() error {
			for unix.Unmount(target, unix.MNT_DETACH|unix.UMOUNT_NOFOLLOW) == nil { //nolint:revive // the command may have added its own
			}
			return nil
		})
	}
	return pathError("mount on", target, err)
}

// makeMountPoint leaves no trace, except for a folder in which the command has put something.
func (s *stageSet) makeMountPoint(path string, isFolder bool) error {
	if _, err := os.Lstat(path); !errors.Is(err, os.ErrNotExist) {
		return err
	}
	err := s.makeMountPoint(filepath.Dir(path), true)
	if err == nil && isFolder {
		err = os.Mkdir(path, 0o755)
	} else if err == nil {
		err = os.WriteFile(path, nil, 0o644)
	}
	if err == nil {
		s.undo = append(s.undo, func() error {
			_ = os.Remove(path)
			return nil
		})
	}
	return err
}
