package transfer

import (
	"context"
	"fmt"
	"io"
	"mime"
	"net/http"
	"path"
	"strconv"
	"strings"

	"github.com/klauspost/compress/gzip"

	"github.com/hob/hob/internal/guest"
)

// minCompressed is the size below which gzip saves nothing.
const minCompressed = 1 << 10

// inertTypes are those that a page can show, and that can hold no script.
var inertTypes = map[string]string{
	".png": "image/png", ".jpg": "image/jpeg", ".jpeg": "image/jpeg", ".gif": "image/gif", ".webp": "image/webp",
	".mp3": "audio/mpeg", ".wav": "audio/wav", ".mp4": "video/mp4", ".webm": "video/webm",
}

// RangeOf reads a Range header that asks for one span. Any other is ignored, as HTTP allows.
func RangeOf(header string) *guest.Range {
	span, isBytes := strings.CutPrefix(header, "bytes=")
	from, to, isSpan := strings.Cut(span, "-")
	first, firstErr := strconv.ParseUint(from, 10, 62)
	last, lastErr := strconv.ParseUint(to, 10, 62)
	switch {
	case !isBytes || !isSpan:
	case from == "" && lastErr == nil && last > 0:
		return &guest.Range{Offset: -int64(last), Length: -1}
	case firstErr == nil && to == "":
		return &guest.Range{Offset: int64(first), Length: -1}
	case firstErr == nil && lastErr == nil && first <= last:
		return &guest.Range{Offset: int64(first), Length: int64(last-first) + 1}
	}
	return nil
}

// Send answers with a file, or the range of it that was asked for. If it returns an error, it has sent nothing.
func Send(ctx context.Context, w http.ResponseWriter, r *http.Request, files guest.Files, at guest.Location) error {
	read, header := guest.Read{At: at}, w.Header()
	if r.Header.Get("If-Range") == "" { // files have no validator, so none can match
		read.Range = RangeOf(r.Header.Get("Range"))
	}
	file, err := files.Read(ctx, read)
	if guest.HasCode(err, guest.CodeRange) {
		if entry, err := files.Stat(ctx, guest.Stat{At: at, Follow: true}); err == nil {
			header.Set("Content-Range", fmt.Sprintf("bytes */%d", entry.Size))
		}
	}
	if err != nil {
		return err
	}
	defer file.Close()
	markAsDownload(header, path.Base(at.Path))
	// Most clients offer gzip among others whether or not it is worth its time. One that wants it offers nothing else.
	extent := file.Extent
	compress := r.Header.Get("Accept-Encoding") == "gzip" && !extent.Partial && extent.Length >= minCompressed
	if compress {
		header.Set("Content-Encoding", "gzip")
	} else if extent.Length >= 0 {
		header.Set("Accept-Ranges", "bytes")
		header.Set("Content-Length", strconv.FormatInt(extent.Length, 10))
	}
	if extent.Partial {
		header.Set("Content-Range", fmt.Sprintf("bytes %d-%d/%d", extent.Offset, extent.Offset+extent.Length-1, extent.Size))
		w.WriteHeader(http.StatusPartialContent)
	}
	if r.Method != http.MethodHead && copyOut(answer{ctx, w}, file, compress) != nil {
		panic(http.ErrAbortHandler) // so that no client takes part of the file for all of it
	}
	return nil
}

// markAsDownload keeps a guest's bytes from ever being a page or a script of the server's origin.
func markAsDownload(header http.Header, name string) {
	header.Set("Content-Type", "application/octet-stream")
	if inert, is := inertTypes[strings.ToLower(path.Ext(name))]; is {
		header.Set("Content-Type", inert)
	}
	header.Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": name}))
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Content-Security-Policy", "sandbox; default-src 'none'")
	header.Set("Cache-Control", "private, no-store")
}

func copyOut(to io.Writer, file io.Reader, compress bool) error {
	if !compress {
		_, err := io.Copy(to, file)
		return err
	}
	packer, _ := gzip.NewWriterLevel(to, gzip.BestSpeed) // fails only for an unknown level
	if _, err := io.Copy(packer, file); err != nil {
		return err
	}
	return packer.Close()
}

type answer struct {
	ctx context.Context
	w   http.ResponseWriter
}

func (a answer) Write(p []byte) (int, error) {
	return impatient(a.ctx, http.NewResponseController(a.w).SetWriteDeadline, func() (int, error) { return a.w.Write(p) })
}
