package agent

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/fsnotify/fsnotify"
	"golang.org/x/sys/unix"

	"github.com/hob/hob/internal/guest"
)

// maxWatched is how many folders one watch covers.
const maxWatched = 32768

var errEventsLost = guest.Errorf(guest.CodeLimit, "files changed faster than the events were read, and some are lost; list the files and watch again")

// watchSink takes what a watch finds. marked, if set, hears of each change to the file marker, in its turn.
type watchSink struct {
	armed  func(roots []string) error
	event  func(guest.FileEvent) error
	marker string
	marked chan<- struct{}
}

func sendingTo(s *guest.Stream) watchSink {
	return watchSink{
		armed: func(roots []string) error { return s.Send(guest.KindReply, roots) },
		event: func(event guest.FileEvent) error { return s.Send(guest.KindEvent, event) },
	}
}

type fileWatch struct {
	files     files
	entries   bool
	inotify   *fsnotify.Watcher
	sink      watchSink
	recursive bool
	roots     []string
	dirs      map[string]bool // being watched
	replacing bool            // the next create is a write's staging file taking its place
}

func (f files) watch(ctx context.Context, r *guest.Watch, sink watchSink) error {
	inotify, err := fsnotify.NewWatcher()
	if err != nil {
		return err
	}
	defer inotify.Close()
	w := &fileWatch{inotify: inotify, files: f, entries: r.Entries, sink: sink, recursive: r.Recursive, dirs: map[string]bool{}}
	if sink.marked != nil {
		if err := inotify.Add(sink.marker); err != nil {
			return err
		}
	}
	for _, path := range r.Paths {
		root := f.path(guest.Location{Dir: r.Dir, Path: path})
		if r.Local && isNetworkMount(root) {
			return invalidPath(root, "%s is on a network mount, whose remote changes make no events; allow network mounts to watch it all the same", root)
		}
		if info, err := os.Stat(root); err == nil && !info.IsDir() {
			if r.Folders {
				return invalidPath(root, "%s is not a folder", root)
			}
			// Changes to a linked file show in its own folder, not in the link's.
			if root, _, err = followLinks(root); err != nil {
				return err
			}
		}
		w.roots = append(w.roots, root)
		err := walk(ctx, root, r.Recursive, func(path string, info fs.FileInfo) error {
			if info.IsDir() {
				return w.add(path)
			} else if path == root {
				return w.add(filepath.Dir(path)) // a watch on the file itself would end when it is replaced
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	if err := sink.armed(w.roots); err != nil {
		return err
	}
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case event := <-inotify.Events:
			if event.Name == sink.marker {
				select {
				case sink.marked <- struct{}{}:
				default:
				}
			} else if err := w.handle(ctx, event); err != nil {
				return err
			}
		case err := <-inotify.Errors:
			if errors.Is(err, fsnotify.ErrEventOverflow) {
				return errEventsLost
			}
		}
	}
}

func isNetworkMount(path string) bool {
	var stat unix.Statfs_t
	remote := []uint32{unix.NFS_SUPER_MAGIC, unix.CIFS_SUPER_MAGIC, unix.SMB_SUPER_MAGIC, unix.SMB2_SUPER_MAGIC, unix.FUSE_SUPER_MAGIC}
	return unix.Statfs(path, &stat) == nil && slices.Contains(remote, uint32(stat.Type))
}

func (w *fileWatch) add(dir string) error {
	if len(w.dirs) >= maxWatched {
		return guest.Errorf(guest.CodeLimit, "a watch covers at most %d folders; watch a smaller tree", maxWatched)
	}
	w.dirs[dir] = true
	return pathError("watch", dir, w.inotify.Add(dir))
}

func (w *fileWatch) covers(path string) bool {
	for _, root := range w.roots {
		if path == root || filepath.Dir(path) == root || (w.recursive && strings.HasPrefix(path, strings.TrimSuffix(root, "/")+"/")) {
			return true
		}
	}
	return false
}

func (w *fileWatch) handle(ctx context.Context, event fsnotify.Event) error {
	path := filepath.Clean(event.Name)
	replacing := w.replacing
	w.replacing = false
	if strings.HasPrefix(filepath.Base(path), stagingPrefix) {
		w.replacing = event.Has(fsnotify.Rename)
		return nil
	}
	if !w.covers(path) {
		return nil
	}
	info, _ := os.Lstat(path)
	switch {
	case event.Has(fsnotify.Remove):
		return w.reportGone(path, "remove")
	case event.Has(fsnotify.Rename):
		return w.reportGone(path, "rename")
	case event.Has(fsnotify.Create) && !replacing:
		return w.reportNew(ctx, path, info)
	case info == nil && isNameless(path):
		return nil
	case event.Has(fsnotify.Chmod):
		return w.report(path, "chmod", info)
	}
	return w.report(path, "write", info)
}

// isNameless recognises what the kernel calls a file that has no name yet: # and its inode.
func isNameless(path string) bool {
	inode, ok := strings.CutPrefix(filepath.Base(path), "#")
	return ok && strings.Trim(inode, "0123456789") == ""
}

// reportNew also reports what a new folder came to hold before it could be watched.
func (w *fileWatch) reportNew(ctx context.Context, path string, info fs.FileInfo) error {
	if info == nil || !info.IsDir() || !w.recursive {
		return w.report(path, "create", info)
	}
	err := walk(ctx, path, true, func(path string, info fs.FileInfo) error {
		if info.IsDir() {
			if err := w.add(path); err != nil {
				return err
			}
		}
		err := w.report(path, "create", info)
		if err == nil && w.files.scope != nil && info.Mode().IsRegular() && info.Size() > 0 {
			err = w.report(path, "write", info)
		}
		return err
	})
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		return nil // it has changed again, and later events say how
	}
	return err
}

// reportGone drops the watches below a folder, which would go on reporting under its old name.
func (w *fileWatch) reportGone(path, how string) error {
	wasDir := w.dirs[path]
	if wasDir {
		for dir := range w.dirs {
			if dir == path || strings.HasPrefix(dir, path+"/") {
				delete(w.dirs, dir)
				_ = w.inotify.Remove(dir)
			}
		}
	}
	return w.send(guest.FileEvent{Path: path, Event: how, At: guest.At(time.Now()), IsDir: wasDir})
}

func (w *fileWatch) report(path, what string, info fs.FileInfo) error {
	event := guest.FileEvent{Path: path, Event: what, At: guest.At(time.Now())}
	if info != nil {
		event.Size, event.IsDir = info.Size(), info.IsDir()
	}
	if info != nil && w.entries {
		event.Entry = new(w.files.describer().entryOf(path, info))
	}
	return w.send(event)
}

func (w *fileWatch) send(event guest.FileEvent) error {
	if w.files.scope != nil {
		event.Name, _ = filepath.Rel(w.roots[0], event.Path)
	}
	return w.sink.event(event)
}
