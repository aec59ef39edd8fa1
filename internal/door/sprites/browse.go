package sprites

import (
	"fmt"
	"net/http"
	"time"
	"unicode/utf8"

	"golang.org/x/sys/unix"

	"github.com/hob/hob/client"
	"github.com/hob/hob/internal/guest"
	"github.com/hob/hob/internal/policy"
	"github.com/hob/hob/internal/sprite"
)

// diffReaderLimit is how long a client that does not read may keep one of the host's few diff machines waiting.
const diffReaderLimit = 5 * time.Minute

func (d *door) browseRoutes() {
	d.route(policy.ToRead, "GET", oneSprite+"/checkpoints/{id}/diff", d.diff)
	d.route(policy.ToUse, "POST", oneSprite+"/checkpoints/{id}/restore-path", d.restorePath)
}

func (d *door) restorePath(r *request) error {
	var warnings []string
	warn := func(text string) { warnings = append(warnings, text) }
	restored, undo, err := d.Sprites.RestorePath(r.Context(), r.sprite, r.PathValue("id"), r.query.Get("path"), warn)
	if err != nil {
		return err
	}
	return r.reply(http.StatusOK, client.RestorePathResult{Path: restored.Path, Files: restored.Files, Bytes: restored.Bytes, Undo: undo.ID, Warnings: warnings})
}

func (d *door) diff(r *request) error {
	opts := sprite.DiffOptions{
		From: r.PathValue("id"), To: r.query.Get("to"), Path: r.query.Get("path"),
		Patch: r.query.flag("patch", false), Verify: r.query.flag("verify", false),
	}
	if r.query.err != nil {
		return r.query.err
	}
	var warning string
	opts.Warn = func(text string) { warning = text }
	control := http.NewResponseController(r.w)
	defer func() { _ = control.SetWriteDeadline(time.Time{}) }()
	var send func(line any) error
	stop := func() {}
	defer func() { stop() }()

	err := d.Sprites.Diff(r.Context(), r.sprite, opts, func(batch []guest.Difference) error {
		if send == nil {
			write := r.lines()
			send, stop = withHeartbeats(func(line any) error {
				_ = control.SetWriteDeadline(time.Now().Add(diffReaderLimit))
				return write(line)
			})
			if warning != "" {
				if err := send(client.DiffEvent{Type: "warning", Warning: warning}); err != nil {
					return err
				}
			}
		}
		for _, found := range batch {
			if err := send(client.DiffEvent{Type: "file", Difference: wireDifference(found)}); err != nil {
				return err
			}
		}
		return nil
	})
	if send == nil {
		return err
	}
	last := client.DiffEvent{Type: "complete"}
	if err != nil {
		last = client.DiffEvent{Type: "error", Error: translate(err).message}
	}
	_ = send(last)
	return nil
}

func wireDifference(from guest.Difference) *client.Difference {
	d := &client.Difference{Path: from.Path, Old: wireFileState(from.Old), New: wireFileState(from.New), Patch: from.Patch}
	if !utf8.ValidString(from.Path) {
		d.PathBytes = []byte(from.Path)
	}
	if from.Binary {
		d.NoPatch = "binary"
	} else if from.TooLarge {
		d.NoPatch = "too_large"
	}
	switch {
	case d.Old == nil:
		d.Change = client.Added
	case d.New == nil:
		d.Change = client.Removed
	default:
		d.Change, d.What = client.Changed, whatChanged(from)
	}
	return d
}

func whatChanged(d guest.Difference) (what []string) {
	if (d.Old.Mode^d.New.Mode)&unix.S_IFMT != 0 {
		return []string{"type"}
	}
	note := func(name string, differs bool) {
		if differs {
			what = append(what, name)
		}
	}
	note("content", d.Content)
	note("target", d.Old.Target != d.New.Target)
	note("mode", d.Old.Mode != d.New.Mode)
	note("owner", d.Old.UID != d.New.UID || d.Old.GID != d.New.GID)
	note("xattrs", d.Xattrs)
	return what
}

func wireFileState(from *guest.FileState) *client.FileState {
	if from == nil {
		return nil
	}
	state := &client.FileState{Type: guest.TypeOther, Mode: fmt.Sprintf("%04o", from.Mode&0o7777), UID: from.UID, GID: from.GID, Size: from.Size, Target: from.Target}
	switch from.Mode & unix.S_IFMT {
	case unix.S_IFREG:
		state.Type = guest.TypeFile
	case unix.S_IFDIR:
		state.Type = guest.TypeDirectory
	case unix.S_IFLNK:
		state.Type = guest.TypeSymlink
	}
	return state
}
