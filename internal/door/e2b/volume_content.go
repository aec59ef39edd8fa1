package e2b

import (
	"cmp"
	"context"
	"math"
	"net/http"
	"path"
	"strconv"
	"time"

	"github.com/hob/hob/internal/door/transfer"
	"github.com/hob/hob/internal/guest"
	"github.com/hob/hob/internal/policy"
	"github.com/hob/hob/internal/sprite"
)

const (
	maxMode = 0o7777
	// maxOwner is below the number that, to the kernel, means "leave as it is".
	maxOwner = math.MaxUint32 - 1
)

func (d *Door) volumeContentRoutes() {
	d.contentRoute(policy.ToRead, "GET", "dir", (*contentRequest).list)
	d.contentRoute(policy.ToKeep, "POST", "dir", (*contentRequest).makeDir)
	d.contentRoute(policy.ToRead, "GET", "file", (*contentRequest).read)
	d.contentRoute(policy.ToKeep, "PUT", "file", (*contentRequest).write)
	d.contentRoute(policy.ToRead, "GET", "path", (*contentRequest).stat)
	d.contentRoute(policy.ToKeep, "PATCH", "path", (*contentRequest).change)
	d.contentRoute(policy.ToKeep, "DELETE", "path", (*contentRequest).remove)
}

// contentRequest is one about a path in a volume.
type contentRequest struct {
	*request
	door    *Door
	at      guest.Location
	invalid error // of the first parameter that was
}

func (r *contentRequest) readPath() error {
	given := r.URL.Query().Get("path")
	if given == "" {
		return refuse(http.StatusBadRequest, "the parameter path is missing; the volume's top folder is /")
	}
	r.at.Path = path.Clean("/" + given)
	return transfer.CheckPath(given)
}

func (r *contentRequest) number(name string, most uint32) *uint32 {
	text := r.URL.Query().Get(name)
	if text == "" {
		return nil
	}
	n, err := strconv.ParseUint(text, 10, 32)
	if err != nil || uint32(n) > most {
		r.invalid = cmp.Or(r.invalid, refuse(http.StatusBadRequest, "%s must be a decimal number from 0 to %d", name, most))
	}
	return new(uint32(n))
}

func (r *contentRequest) forced() bool {
	force, err := strconv.ParseBool(cmp.Or(r.URL.Query().Get("force"), "false"))
	if err != nil {
		r.invalid = cmp.Or(r.invalid, refuse(http.StatusBadRequest, "force must be true or false"))
	}
	return force
}

func (r *contentRequest) use(do func(context.Context, guest.Files) error) error {
	if r.invalid != nil {
		return r.invalid
	}
	changes := r.Method != http.MethodGet && r.Method != http.MethodHead
	return r.door.Volumes.UseFiles(r.Context(), r.caller.Org, r.PathValue("id"), sprite.FileUse{Changes: changes, Through: r.door.throughWriter, Do: do})
}

func (r *contentRequest) replyEntry(status int, do func(context.Context, guest.Files) (guest.Entry, error)) error {
	var entry guest.Entry
	if err := r.use(func(ctx context.Context, files guest.Files) (err error) {
		entry, err = do(ctx, files)
		return err
	}); err != nil {
		return err
	}
	return r.reply(status, volumeEntryOf(entry))
}

type volumeEntry struct {
	Name     string    `json:"name"`
	Type     string    `json:"type"`
	Path     string    `json:"path"`
	Size     int64     `json:"size"`
	Mode     uint32    `json:"mode"`
	UID      uint32    `json:"uid"`
	GID      uint32    `json:"gid"`
	Accessed time.Time `json:"atime"`
	Modified time.Time `json:"mtime"`
	Changed  time.Time `json:"ctime"`
	Target   string    `json:"target,omitempty"`
}

var volumeEntryTypes = map[string]string{guest.TypeFile: "file", guest.TypeDirectory: "directory", guest.TypeSymlink: "symlink"}

func volumeEntryOf(e guest.Entry) volumeEntry {
	detail := cmp.Or(e.Detail, &guest.Detail{})
	return volumeEntry{
		Name: path.Base(e.Path), Type: cmp.Or(volumeEntryTypes[e.Type], "unknown"), Path: e.Path, Size: e.Size, Mode: e.Mode & maxMode,
		UID: detail.UID, GID: detail.GID, Accessed: detail.Accessed.Time(), Modified: e.Modified.Time(), Changed: detail.Changed.Time(), Target: e.Target,
	}
}

func (r *contentRequest) list() error {
	var entries []guest.Entry
	depth := cmp.Or(r.number("depth", math.MaxUint32), new(uint32))
	if err := r.use(func(ctx context.Context, files guest.Files) (err error) {
		entries, err = transfer.ListFolder(ctx, files, r.at, *depth)
		return err
	}); err != nil {
		return err
	}
	listed := make([]volumeEntry, len(entries))
	for i, entry := range entries {
		listed[i] = volumeEntryOf(entry)
	}
	return r.reply(http.StatusOK, listed)
}

func (r *contentRequest) makeDir() error {
	uid, gid, mode, force := r.number("uid", maxOwner), r.number("gid", maxOwner), r.number("mode", maxMode), r.forced()
	return r.replyEntry(http.StatusCreated, func(ctx context.Context, files guest.Files) (guest.Entry, error) {
		return files.OwnedBy(uid, gid).Mkdir(ctx, guest.Mkdir{At: r.at, Mode: mode, Exclusive: !force, NoParents: !force})
	})
}

func (r *contentRequest) read() error {
	return r.use(func(ctx context.Context, files guest.Files) error {
		return transfer.Send(ctx, r.w, r.Request, files, r.at)
	})
}

func (r *contentRequest) write() error {
	uid, gid, mode, force := r.number("uid", maxOwner), r.number("gid", maxOwner), r.number("mode", maxMode), r.forced()
	if encoding := r.Header.Get("Content-Encoding"); encoding != "" && encoding != "identity" {
		return refuse(http.StatusBadRequest, "a volume takes no Content-Encoding; send the file's own bytes")
	}
	return r.replyEntry(http.StatusCreated, func(ctx context.Context, files guest.Files) (guest.Entry, error) {
		write := guest.Write{At: r.at, Mode: mode, Exclusive: !force, Parents: force, Announce: true}
		return files.OwnedBy(uid, gid).Write(ctx, write, transfer.Body(ctx, r.w, r.Request))
	})
}

func (r *contentRequest) stat() error {
	return r.replyEntry(http.StatusOK, func(ctx context.Context, files guest.Files) (guest.Entry, error) {
		return files.Stat(ctx, guest.Stat{At: r.at})
	})
}

func (r *contentRequest) change() error {
	var body struct{ UID, GID, Mode *uint32 }
	if err := r.decode(&body); err != nil {
		return err
	}
	exceeds := func(n *uint32, most uint32) bool { return n != nil && *n > most }
	if exceeds(body.UID, maxOwner) || exceeds(body.GID, maxOwner) || exceeds(body.Mode, maxMode) {
		return refuse(http.StatusBadRequest, "uid and gid can be at most %d, and mode %d", uint32(maxOwner), maxMode)
	}
	return r.replyEntry(http.StatusOK, func(ctx context.Context, files guest.Files) (_ guest.Entry, err error) {
		if body.UID != nil || body.GID != nil { // first, because it clears the setuid bit
			err = files.Chown(ctx, guest.Chown{At: r.at, User: decimalOrEmpty(body.UID), Group: decimalOrEmpty(body.GID)})
		}
		if err == nil && body.Mode != nil {
			err = files.Chmod(ctx, guest.Chmod{At: r.at, Mode: *body.Mode})
		}
		if err != nil {
			return guest.Entry{}, err
		}
		return files.Stat(ctx, guest.Stat{At: r.at})
	})
}

func decimalOrEmpty(n *uint32) string {
	if n == nil {
		return ""
	}
	return strconv.FormatUint(uint64(*n), 10)
}

func (r *contentRequest) remove() error {
	if r.at.Path == "/" {
		return refuse(http.StatusBadRequest, "a volume's top folder cannot be removed; destroy the volume instead")
	}
	err := r.use(func(ctx context.Context, files guest.Files) error {
		return files.Delete(ctx, guest.Delete{At: r.at, Recursive: true})
	})
	if err != nil {
		return err
	}
	return r.noContent()
}
