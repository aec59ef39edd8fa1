package agent

import (
	"context"
	"errors"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/hob/hob/internal/guest"
)

// files serves the filesystem calls. They act as root, and give what they create to the sprite's user.
type files struct {
	user  account
	scope *guest.Scope // nil for a call that came without
}

type replyFunc func(message any, err error) error

func (f files) handle(ctx context.Context, r *guest.Request, s *guest.Stream, reply replyFunc) error {
	switch {
	case r.Read != nil:
		return f.read(ctx, r.Read, s)
	case r.Write != nil:
		return reply(f.write(r.Write, s))
	case r.List != nil:
		return f.list(ctx, r.List, s)
	case r.Stat != nil:
		return reply(f.describe(f.path(r.Stat.At), r.Stat.Follow))
	case r.Mkdir != nil:
		return reply(f.mkdir(r.Mkdir))
	case r.Symlink != nil:
		return reply(f.symlink(r.Symlink))
	case r.Delete != nil:
		return reply(f.delete(r.Delete))
	case r.Rename != nil:
		return reply(f.rename(r.Rename))
	case r.Copy != nil:
		return reply(f.copy(ctx, r.Copy))
	case r.Chmod != nil:
		return reply(f.chmod(ctx, r.Chmod))
	case r.Chown != nil:
		return reply(f.chown(ctx, r.Chown))
	case r.Watch != nil:
		return f.watch(untilHostLeaves(ctx, s), r.Watch, sendingTo(s))
	}
	return guest.Errorf(guest.CodeUnsupported, "the sprite's agent is older than this call; restart the sprite to upgrade it")
}

// touched returns the paths that a request reads, and those that it changes.
func (f files) touched(r *guest.Request) (read, changed []string) {
	in := func(dir string, paths ...string) (absolute []string) {
		for _, path := range paths {
			absolute = append(absolute, f.path(guest.Location{Dir: dir, Path: path}))
		}
		return absolute
	}
	at := func(at guest.Location) []string { return in(at.Dir, at.Path) }
	switch {
	case r.Read != nil:
		read = at(r.Read.At)
	case r.List != nil:
		read = at(r.List.At)
	case r.Stat != nil:
		read = at(r.Stat.At)
	case r.Watch != nil:
		read = in(r.Watch.Dir, r.Watch.Paths...)
	case r.Copy != nil:
		read, changed = at(r.Copy.At), in(r.Copy.At.Dir, r.Copy.Dest)
	case r.Rename != nil:
		changed = in(r.Rename.At.Dir, r.Rename.At.Path, r.Rename.Dest)
	case r.Write != nil:
		changed = at(r.Write.At)
	case r.Mkdir != nil:
		changed = at(r.Mkdir.At)
	case r.Symlink != nil:
		changed = at(r.Symlink.At)
	case r.Delete != nil:
		changed = at(r.Delete.At)
	case r.Chmod != nil:
		changed = at(r.Chmod.At)
	case r.Chown != nil:
		changed = at(r.Chown.At)
	}
	return read, changed
}

func (f files) path(at guest.Location) string {
	return resolve(resolve(resolve("/", f.user.home), at.Dir), at.Path)
}

// refuseFolderName keeps a file meant to go into "backup/" from becoming a file named backup.
func refuseFolderName(asked, path string) error {
	if strings.HasSuffix(asked, "/") {
		return &guest.Error{Code: "EISDIR", Path: path, Message: asked + " names a folder; add the file's own name"}
	}
	return nil
}

type owner struct{ uid, gid int }

func (f files) owner(asRoot bool) owner {
	if asRoot {
		return owner{}
	}
	return owner{f.user.uid, f.user.gid}
}

func ownerOf(info fs.FileInfo) owner {
	stat := info.Sys().(*syscall.Stat_t)
	return owner{int(stat.Uid), int(stat.Gid)}
}

func modeOf(info fs.FileInfo) uint32 { return info.Sys().(*syscall.Stat_t).Mode & 0o7777 }

// pathError is nil if err is.
func pathError(op, path string, err error) error {
	if err == nil {
		return nil
	}
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		err = errno
	}
	return &fs.PathError{Op: op, Path: path, Err: err}
}

// fileError gives an error from the file system its errno name and its path.
func fileError(err error) error {
	errno, ok := errors.AsType[syscall.Errno](err)
	if !ok {
		return err
	}
	reported := &guest.Error{Code: unix.ErrnoName(errno), Message: err.Error()}
	if cause, ok := errors.AsType[*fs.PathError](err); ok {
		reported.Path = cause.Path
	} else if cause, ok := errors.AsType[*os.LinkError](err); ok {
		reported.Path = cause.Old
	}
	if errno == unix.ENOSPC {
		reported.Message += "; delete some files"
	}
	return reported
}

func invalidPath(path, format string, args ...any) error {
	err := guest.Errorf(guest.CodeInvalid, format, args...)
	err.Path = path
	return err
}

func entryOf(path string, info fs.FileInfo) guest.Entry {
	entry := guest.Entry{
		Name: filepath.Base(path), Path: path, Type: guest.TypeOther,
		Size: info.Size(), Mode: modeOf(info), Modified: guest.At(info.ModTime()),
	}
	switch info.Mode().Type() {
	case 0:
		entry.Type = guest.TypeFile
	case fs.ModeDir:
		entry.Type = guest.TypeDirectory
	case fs.ModeSymlink:
		entry.Type = guest.TypeSymlink
		entry.Target, _ = os.Readlink(path)
	}
	return entry
}

// makeDirs is mkdir -p, with an owner for the folders that it makes.
func makeDirs(path string, o owner) error {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return nil
	} else if err == nil {
		return pathError("mkdir", path, unix.ENOTDIR)
	}
	if err := makeDirs(filepath.Dir(path), o); err != nil {
		return err
	}
	return makeDir(path, o)
}

// makeDir makes one folder, unless it is there.
func makeDir(path string, o owner) error {
	err := makeNewDir(path, o)
	if errors.Is(err, fs.ErrExist) && isDir(path) {
		return nil
	}
	return err
}

func makeNewDir(path string, o owner) error {
	err := os.Mkdir(path, 0o777)   // less the umask
	if err != nil && isDir(path) { // a read-only file system has another error for that
		return pathError("mkdir", path, unix.EEXIST)
	} else if err != nil {
		return err
	}
	return os.Lchown(path, o.uid, o.gid)
}

func isDir(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

// walk visits root and, if recursive, everything below it, parents first. It follows a link only at root, and passes
// over files that vanish meanwhile.
func walk(ctx context.Context, root string, recursive bool, visit func(path string, info fs.FileInfo) error) error {
	info, err := os.Stat(root)
	if err != nil {
		return err
	}
	if err := visit(root, info); err != nil || !recursive || !info.IsDir() {
		return err
	}
	return walkBelow(ctx, root, math.MaxInt, visit)
}

func walkBelow(ctx context.Context, dir string, levels int, visit func(path string, info fs.FileInfo) error) error {
	children, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	for _, child := range children {
		path := filepath.Join(dir, child.Name())
		info, err := child.Info()
		if err == nil {
			err = errors.Join(ctx.Err(), visit(path, info))
		}
		if err == nil && levels > 1 && info.IsDir() {
			err = walkBelow(ctx, path, levels-1, visit)
		}
		if err != nil && !vanished(path, err) {
			return err
		}
	}
	return nil
}

func vanished(path string, err error) bool {
	if !errors.Is(err, fs.ErrNotExist) {
		return false
	}
	_, err = os.Lstat(path)
	return errors.Is(err, fs.ErrNotExist)
}

// tally counts what an operation touched, and lists as much of it as fits in a reply.
type tally struct {
	guest.Changes
	listed int // bytes
}

func (t *tally) add(change guest.Change) {
	const maxFiles, maxBytes = 1000, 256 << 10
	t.Count++
	if len(t.Files) < maxFiles && t.listed < maxBytes {
		t.Files = append(t.Files, change)
		t.listed += len(change.Path) + len(change.Dest)
	}
}
