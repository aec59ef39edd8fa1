package agent

import (
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/hob/hob/internal/guest"
)

const (
	// stagingPrefix starts the name that a new file has for the instant before it replaces the old.
	stagingPrefix = ".hob-staging-"
	// keepName is the file that SDKs write to make a folder, for want of a route that does.
	keepName = ".keep"
	maxLinks = 40
)

func (f files) write(r *guest.Write, stream *guest.Stream) (guest.Entry, error) {
	path, o := f.path(r.At), f.owner(r.AsRoot)
	if err := refuseFolderName(r.At.Path, path); err != nil {
		return guest.Entry{}, err
	}
	attrs := attributes{owner: o, mode: r.Mode, newMode: 0o644, parents: r.Parents, exclusive: r.Exclusive, takesOver: f.scope != nil}
	if f.scope != nil && f.scope.Volume != "" {
		attrs.newMode = 0o666
	}
	if !r.Parents && f.scope == nil && filepath.Base(path) == keepName {
		if err := makeDir(filepath.Dir(path), o); err != nil {
			return guest.Entry{}, err
		}
	}
	err := replaceFile(path, attrs, func(file *os.File) error {
		if err := setAttributes(file, r.Attributes); err != nil {
			return err
		}
		if err := stream.Send(guest.KindReply, guest.Empty{}); err != nil {
			return err
		}
		return receiveAll(stream, file)
	})
	if err != nil {
		return guest.Entry{}, err
	}
	if r.Announce && !isKernelFile(path) {
		announce(path)
	}
	return f.describe(path, true)
}

// announce changes nothing but times. The kernel reports a new time of modification, alone, as a write.
func announce(path string) {
	_ = unix.UtimesNano(path, []unix.Timespec{{Nsec: unix.UTIME_NOW}, {Nsec: unix.UTIME_NOW}})
	_ = unix.UtimesNano(path, []unix.Timespec{{Nsec: unix.UTIME_OMIT}, {Nsec: unix.UTIME_NOW}})
}

func receiveAll(stream *guest.Stream, w io.Writer) error {
	for {
		f, err := stream.Receive()
		switch {
		case err != nil:
			return errors.New("the upload was cut off")
		case f.Kind == guest.KindEnd:
			return nil
		case f.Kind == guest.KindData:
			if _, err := w.Write(f.Payload); err != nil {
				return err
			}
		}
	}
}

func syncDir(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	defer dir.Close()
	if err := dir.Sync(); err != nil && !errors.Is(err, unix.EINVAL) {
		return err
	}
	return nil
}

// attributes are those of a file being written. One that exists keeps its owner, and its mode unless mode is set.
type attributes struct {
	owner   owner
	mode    *uint32
	newMode uint32
	// parents makes the missing folders, once the contents are complete.
	parents bool
	// unsynced leaves it to the caller to sync, once, after many files.
	unsynced bool
	// exclusive refuses a file that exists, and takesOver gives one the owner all the same.
	exclusive, takesOver bool
}

// replaceFile gives path, or the file it links to, the contents that fill writes: all of them, or none.
func replaceFile(path string, attrs attributes, fill func(*os.File) error) error {
	target, old, err := followLinks(path)
	if err != nil {
		return err
	}
	mode := attrs.newMode
	if old != nil {
		if attrs.exclusive {
			return pathError("write", path, unix.EEXIST)
		}
		if err := requireRegular(path, old); err != nil {
			return err
		}
		if isKernelFile(target) {
			if confined.Load().guardsKernel() {
				return pathError("write", path, unix.EROFS)
			}
			return overwrite(target, fill)
		}
		if mode = modeOf(old); attrs.takesOver {
			mode &^= unix.S_ISUID | unix.S_ISGID
		} else {
			attrs.owner = ownerOf(old)
		}
	}
	if attrs.mode != nil {
		mode = *attrs.mode
	}

	dir := filepath.Dir(target)
	if attrs.parents {
		dir = existingAncestor(dir)
	}
	// A file with no name leaves nothing behind, however the write ends.
	staging := stagingName(dir)
	file, err := os.OpenFile(dir, os.O_WRONLY|unix.O_TMPFILE, 0o600)
	nameless := err == nil
	if errors.Is(err, unix.EOPNOTSUPP) {
		file, err = os.OpenFile(staging, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	}
	if err != nil {
		return pathError("write", path, err)
	}
	defer file.Close()

	if err = fill(file); err == nil {
		// In this order, because a change of owner clears the setuid bit.
		err = errors.Join(file.Chown(attrs.owner.uid, attrs.owner.gid), unix.Fchmod(int(file.Fd()), mode))
	}
	if err == nil && !attrs.unsynced {
		err = file.Sync()
	}
	if err == nil && attrs.parents {
		err = makeDirs(filepath.Dir(target), attrs.owner)
	}
	if err == nil {
		err = putInPlace(file, nameless, attrs.exclusive, staging, target)
	}
	if err != nil {
		_ = os.Remove(staging)
	} else if !attrs.unsynced {
		err = syncDir(filepath.Dir(target))
	}
	return pathError("write", path, err)
}

func putInPlace(file *os.File, nameless, exclusive bool, staging, target string) error {
	if nameless {
		if err := link(file, target); exclusive || !errors.Is(err, unix.EEXIST) {
			return err
		}
		if err := link(file, staging); err != nil {
			return err
		}
	}
	if exclusive {
		return unix.Renameat2(unix.AT_FDCWD, staging, unix.AT_FDCWD, target, unix.RENAME_NOREPLACE)
	}
	return unix.Rename(staging, target)
}

// existingAncestor returns path, or else the nearest thing above it that exists.
func existingAncestor(path string) string {
	for ; path != "/"; path = filepath.Dir(path) {
		if _, err := os.Lstat(path); err == nil {
			break
		}
	}
	return path
}

func stagingName(dir string) string { return filepath.Join(dir, stagingPrefix+rand.Text()) }

// link goes through /proc, which a volume lacks, only for a caller that may not name a file by its descriptor.
func link(file *os.File, path string) error {
	if err := unix.Linkat(int(file.Fd()), "", unix.AT_FDCWD, path, unix.AT_EMPTY_PATH); !errors.Is(err, unix.ENOENT) {
		return err
	}
	return unix.Linkat(unix.AT_FDCWD, "/proc/self/fd/"+strconv.Itoa(int(file.Fd())), unix.AT_FDCWD, path, unix.AT_SYMLINK_FOLLOW)
}

func overwrite(path string, fill func(*os.File) error) error {
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	return errors.Join(fill(file), file.Close())
}

// followLinks returns where a write to path lands, and what is there now, if anything.
func followLinks(path string) (string, fs.FileInfo, error) {
	for range maxLinks {
		info, err := os.Lstat(path)
		if errors.Is(err, fs.ErrNotExist) {
			return path, nil, nil
		}
		if err != nil || info.Mode().Type() != fs.ModeSymlink {
			return path, info, err
		}
		target, err := os.Readlink(path)
		if err != nil {
			return "", nil, err
		}
		dir, err := filepath.EvalSymlinks(filepath.Dir(path))
		if err != nil {
			return "", nil, err
		}
		path = resolve(dir, target)
	}
	return "", nil, pathError("write", path, unix.ELOOP)
}

func (f files) mkdir(r *guest.Mkdir) (guest.Entry, error) {
	path, o := f.path(r.At), f.owner(r.AsRoot)
	var err error
	if !r.NoParents {
		err = makeDirs(filepath.Dir(path), o)
	}
	if err == nil && r.Exclusive {
		err = makeNewDir(path, o)
	} else if err == nil {
		err = makeDir(path, o)
	}
	if err == nil && r.Mode != nil {
		err = pathError("chmod", path, unix.Chmod(path, *r.Mode))
	}
	if err != nil {
		return guest.Entry{}, err
	}
	return f.describe(path, true)
}

func (f files) symlink(r *guest.Symlink) (guest.Entry, error) {
	path, o := f.path(r.At), f.owner(r.AsRoot)
	err := makeDirs(filepath.Dir(path), o)
	if err == nil {
		err = replaceLink(path, r.Target, o)
	}
	if err != nil {
		return guest.Entry{}, err
	}
	return f.describe(path, false)
}

func replaceLink(path, target string, o owner) error {
	err := os.Symlink(target, path)
	if err == nil {
		err = os.Lchown(path, o.uid, o.gid)
	}
	if !errors.Is(err, fs.ErrExist) {
		return pathError("symlink", path, err)
	}
	staging := stagingName(filepath.Dir(path))
	if err = os.Symlink(target, staging); err == nil {
		if err = errors.Join(os.Lchown(staging, o.uid, o.gid), unix.Rename(staging, path)); err != nil {
			_ = os.Remove(staging)
		}
	}
	return pathError("symlink", path, err)
}
