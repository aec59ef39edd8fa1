package agent

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"os/user"
	"path/filepath"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/hob/hob/internal/guest"
)

func (f files) delete(r *guest.Delete) (guest.Changes, error) {
	path := f.path(r.At)
	if path == "/" {
		return guest.Changes{}, invalidPath(path, "refusing to delete /; destroy the sprite instead")
	}
	err := os.Remove(path)
	if r.Recursive && errors.Is(err, unix.ENOTEMPTY) {
		err = os.RemoveAll(path)
	}
	return guest.Changes{Files: []guest.Change{{Path: path}}, Count: 1}, err
}

func (f files) rename(r *guest.Rename) (guest.Change, error) {
	source, dest := f.path(r.At), f.path(guest.Location{Dir: r.At.Dir, Path: r.Dest})
	info, err := os.Lstat(source)
	if err != nil {
		return guest.Change{}, pathError("rename", source, err)
	}
	if err := refuseFolderName(r.Dest, dest); err != nil && !info.IsDir() {
		return guest.Change{}, err
	}
	if r.Parents {
		if err := makeDirs(filepath.Dir(dest), f.owner(false)); err != nil {
			return guest.Change{}, err
		}
	}
	err = unix.Rename(source, dest)
	if errors.Is(err, unix.EXDEV) {
		return guest.Change{}, invalidPath(dest, "%s and %s are on different file systems; copy, then delete", source, dest)
	}
	return guest.Change{Path: source, Dest: dest}, pathError("rename to", dest, err)
}

func (f files) chmod(ctx context.Context, r *guest.Chmod) (guest.Changes, error) {
	var done tally
	err := walk(ctx, f.path(r.At), r.Recursive, func(path string, info fs.FileInfo) error {
		if info.Mode().Type() == fs.ModeSymlink {
			return nil // it would change the target, which may lie outside the tree
		}
		done.add(guest.Change{Path: path})
		return pathError("chmod", path, unix.Chmod(path, r.Mode))
	})
	return done.Changes, err
}

func (f files) chown(ctx context.Context, r *guest.Chown) (guest.Changes, error) {
	uid, err := resolveID("user", r.User, func(name string) (string, error) {
		found, err := user.Lookup(name)
		if err != nil {
			return "", err
		}
		return found.Uid, nil
	})
	if err != nil {
		return guest.Changes{}, err
	}
	gid, err := resolveID("group", r.Group, func(name string) (string, error) {
		found, err := user.LookupGroup(name)
		if err != nil {
			return "", err
		}
		return found.Gid, nil
	})
	if err != nil {
		return guest.Changes{}, err
	}

	var done tally
	err = walk(ctx, f.path(r.At), r.Recursive, func(path string, info fs.FileInfo) error {
		now := ownerOf(info)
		if uid >= 0 {
			now.uid = uid
		}
		if gid >= 0 {
			now.gid = gid
		}
		done.add(guest.Change{Path: path, UID: now.uid, GID: now.gid})
		if info.Mode().Type() == fs.ModeSymlink {
			return os.Lchown(path, uid, gid)
		}
		return os.Chown(path, uid, gid)
	})
	return done.Changes, err
}

// resolveID returns -1, which changes nothing, for an empty name.
func resolveID(what, name string, lookup func(string) (string, error)) (int, error) {
	if name == "" {
		return -1, nil
	}
	if id, err := strconv.ParseUint(name, 10, 32); err == nil {
		return int(id), nil
	}
	id, err := lookup(name)
	if err != nil {
		return 0, guest.Errorf(guest.CodeInvalid, "the sprite has no %s named %q", what, name)
	}
	return strconv.Atoi(id)
}
