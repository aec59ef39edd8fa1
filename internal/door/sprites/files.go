package sprites

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/hob/hob/client"
	"github.com/hob/hob/internal/door/transfer"
	"github.com/hob/hob/internal/guest"
	"github.com/hob/hob/internal/sprite"
)

const (
	purposeFiles = "files"
	maxPath      = 4096
)

// checkPath refuses what no file system would take. field is the parameter's name.
func checkPath(field, path string) error {
	switch {
	case path == "":
		return badRequest("%s is missing", field)
	case len(path) > maxPath:
		return badRequest("%s is longer than %d bytes", field, maxPath)
	case strings.Contains(path, "\x00"):
		return badRequest("%s holds a NUL, which no file name can", field)
	}
	return nil
}

func locate(field, path, workingDir string) (guest.Location, error) {
	return guest.Location{Dir: workingDir, Path: path}, cmp.Or(checkPath(field, path), checkPath("workingDir", cmp.Or(workingDir, ".")))
}

func (q *query) location() guest.Location {
	at, err := locate("path", q.Get("path"), q.Get("workingDir"))
	q.fail(err)
	return at
}

// fileCall makes one call unless its parameters were invalid, and answers with the body that it returns.
func fileCall(r *request, invalid error, call func(*guest.Client) (any, error)) error {
	if invalid != nil {
		return invalid
	}
	return r.use(purposeFiles, func(c sprite.Computer) error {
		body, err := call(c.Agent)
		if err != nil {
			return err
		}
		return r.reply(http.StatusOK, body)
	})
}

func formatMode(mode uint32) string { return fmt.Sprintf("%04o", mode&0o7777) }

func entryBody(e guest.Entry) client.FileEntry {
	return client.FileEntry{
		Name: e.Name, Path: e.Path, Type: e.Type, Size: e.Size, Mode: formatMode(e.Mode),
		ModTime: wireTime(e.Modified.Time()), IsDir: e.Type == guest.TypeDirectory, Target: e.Target,
	}
}

func (d *door) readFile(r *request) error {
	read := guest.Read{At: r.query.location()}
	if r.Header.Get("If-Range") == "" { // files have no validator, so none can match
		read.Range = transfer.RangeOf(r.Header.Get("Range"))
	}
	if r.query.err != nil {
		return r.query.err
	}
	return r.use(purposeFiles, func(c sprite.Computer) error {
		file, err := c.Agent.Read(r.Context(), read)
		if guest.HasCode(err, guest.CodeRange) {
			// The size tells a client that resumes a download that it already has the whole file.
			if entry, err := c.Agent.Stat(r.Context(), guest.Stat{At: read.At, Follow: true}); err == nil {
				r.w.Header().Set("Content-Range", fmt.Sprintf("bytes */%d", entry.Size))
			}
		}
		if err != nil {
			return err
		}
		defer file.Close()
		header, extent := r.w.Header(), file.Extent
		header.Set("Content-Type", "application/octet-stream")
		if extent.Length >= 0 {
			header.Set("Accept-Ranges", "bytes")
			header.Set("Content-Length", strconv.FormatInt(extent.Length, 10))
		}
		if extent.Partial {
			header.Set("Content-Range", fmt.Sprintf("bytes %d-%d/%d", extent.Offset, extent.Offset+extent.Length-1, extent.Size))
			r.w.WriteHeader(http.StatusPartialContent)
		}
		if r.Method == http.MethodHead {
			return nil
		}
		if _, err := io.Copy(r.w, file); err != nil {
			panic(http.ErrAbortHandler) // so that no client takes part of the file for all of it
		}
		return nil
	})
}

func (d *door) writeFile(r *request) error {
	q := r.query
	write := guest.Write{At: q.location(), Parents: q.flag("mkdirParents", q.flag("mkdir", true)), AsRoot: q.flag("asRoot", false)}
	var err error
	write.Mode, err = parseMode(q.Get("mode"))
	return fileCall(r, cmp.Or(q.err, err), func(agent *guest.Client) (any, error) {
		entry, err := agent.Write(r.Context(), write, patientBody{r})
		return client.WriteResult{Path: entry.Path, Size: entry.Size, Mode: formatMode(entry.Mode)}, err
	})
}

func (d *door) listFiles(r *request) error {
	q := r.query
	q.Set("path", cmp.Or(q.Get("path"), "."))
	list := guest.List{At: q.location(), Recursive: q.flag("recursive", false), Pattern: q.Get("pattern")}
	return fileCall(r, q.err, func(agent *guest.Client) (any, error) {
		path, entries, err := agent.List(r.Context(), list)
		body := client.FileList{Path: path, Count: len(entries), Entries: mapList(entries, entryBody)}
		if isFile := len(entries) == 1 && entries[0].Path == path; err != nil || isFile || !skipsNamelessEntries(r.UserAgent()) {
			return body, err
		}
		folder, err := agent.Stat(r.Context(), guest.Stat{At: list.At, Follow: true})
		folder.Name = ""
		body.Entries = slices.Insert(body.Entries, 0, entryBody(folder))
		return body, err
	})
}

// skipsNamelessEntries knows the one SDK whose stat of a folder can be put right. SDKs take the first entry of a
// listing for the path itself; this one also leaves an entry with no name out of the folder's children.
func skipsNamelessEntries(userAgent string) bool {
	return strings.HasPrefix(userAgent, "sprites-py/0.7.")
}

func (d *door) statFile(r *request) error {
	stat := guest.Stat{At: r.query.location(), Follow: r.query.flag("follow", false)}
	return fileCall(r, r.query.err, func(agent *guest.Client) (any, error) {
		entry, err := agent.Stat(r.Context(), stat)
		return entryBody(entry), err
	})
}

// mapList never returns nil, which JSON would show as null.
func mapList[From, To any](list []From, convert func(From) To) []To {
	converted := make([]To, len(list))
	for i, item := range list {
		converted[i] = convert(item)
	}
	return converted
}
