package web

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"crypto/sha256"
	"embed"
	"fmt"
	"net/http"
	"path"
	"strings"
	"sync"
	"time"
)

// built has what `make build` made of /web.
//
//go:embed all:assets
var built embed.FS

var contentTypes = map[string]string{
	".html": "text/html; charset=utf-8", ".js": "text/javascript; charset=utf-8", ".css": "text/css; charset=utf-8",
	".txt": "text/plain; charset=utf-8", ".svg": "image/svg+xml",
}

type asset struct {
	plain, zipped []byte
	digest        string
}

var assets = sync.OnceValue(func() map[string]asset {
	all := map[string]asset{}
	files, _ := built.ReadDir("assets") // reading what is embedded cannot fail, nor writing to memory
	for _, file := range files {
		if contentTypes[path.Ext(file.Name())] == "" {
			continue
		}
		plain, _ := built.ReadFile("assets/" + file.Name())
		var zipped bytes.Buffer
		zipper := gzip.NewWriter(&zipped)
		_, _ = zipper.Write(plain)
		_ = zipper.Close()
		all[file.Name()] = asset{plain, zipped.Bytes(), fmt.Sprintf("%.12x", sha256.Sum256(plain))}
	}
	return all
})

func serveAsset(w http.ResponseWriter, r *http.Request) {
	name := cmp.Or(r.PathValue("file"), "index.html")
	found, ok := assets()[name]
	if len(assets()) == 0 {
		http.Error(w, "This hob was built without its dashboard. Build it with `make build`.", http.StatusNotImplemented)
		return
	} else if !ok {
		http.Error(w, "There is no such page. The dashboard is at "+home, http.StatusNotFound)
		return
	}
	body, tag, h := found.plain, found.digest, w.Header()
	if strings.Contains(r.Header.Get("Accept-Encoding"), "gzip") {
		body, tag = found.zipped, tag+"-gzip"
		h.Set("Content-Encoding", "gzip")
	}
	h.Set("Content-Type", contentTypes[path.Ext(name)])
	h.Set("Cache-Control", "no-cache")
	h.Set("Vary", "Accept-Encoding")
	h.Set("ETag", `"`+tag+`"`)
	http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(body))
}
