package build

import (
	"archive/tar"
	"bufio"
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/hob/hob/internal/build/plan"
	"github.com/hob/hob/internal/copyset"
)

const (
	maxPath      = 4095
	maxNameBytes = 32 << 20 // of all paths and links' targets
)

// Context is the files that a build may copy. Their contents lie end to end in one file that has no name, so the
// host never makes a path of what a client sent.
type Context struct {
	spool     *os.File
	size      int64
	nameBytes int
	entries   map[string]*entry
	// stopped ends a search through the files, which can be long and waits for nothing.
	stopped func() error
}

type entry struct {
	copyset.File
	offset   int64
	digest   [sha256.Size]byte
	children []string
}

// Part is a further tar, whose files a context has under one folder.
type Part struct {
	Folder string
	Tar    io.Reader
}

// ReadContext takes in tars, which may be compressed. An empty one has no files.
func ReadContext(dir string, upload io.Reader, parts ...Part) (_ *Context, err error) {
	c := &Context{entries: map[string]*entry{"/": newFolder()}, stopped: func() error { return nil }}
	if c.spool, err = os.CreateTemp(dir, "context"); err != nil {
		return nil, err
	}
	err = os.Remove(c.spool.Name())
	for _, part := range append([]Part{{"/", upload}}, parts...) {
		if err == nil && part.Tar != nil {
			err = c.read(path.Join("/", part.Folder), part.Tar)
		}
	}
	if err != nil {
		return nil, errors.Join(err, c.Close())
	}
	for _, e := range c.entries {
		slices.Sort(e.children)
	}
	return c, nil
}

func newFolder() *entry {
	return &entry{File: copyset.File{Header: tar.Header{Typeflag: tar.TypeDir, Mode: 0o755, ModTime: time.Now()}}}
}

func (c *Context) read(folder string, upload io.Reader) error {
	plain, err := decompress(upload)
	if err != nil {
		return badContext(err)
	}
	defer plain.Close()
	const headerRoom = 4 * 512 * plan.MaxContextFiles
	limited := &bounded{plain, plan.MaxContextBytes + headerRoom, plan.ErrContextTooLarge}
	archive, out := tar.NewReader(limited), bufio.NewWriterSize(c.spool, 256<<10)
	for buf := make([]byte, 64<<10); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			// A checksum comes last, and a server notices that its client has left only once it has read all.
			if _, err := io.Copy(io.Discard, limited); err != nil {
				return badContext(err)
			}
			return out.Flush()
		} else if err != nil {
			return badContext(err)
		}
		e, err := c.entryFor(folder, header)
		if err != nil {
			return err
		} else if e == nil {
			continue
		}
		if header.Typeflag != tar.TypeLink && e.Typeflag == tar.TypeReg {
			if header.Size > plan.MaxContextBytes-c.size {
				return plan.ErrContextTooLarge
			}
			if err := c.checkRoom(header.Size); err != nil {
				return err
			}
			sum := sha256.New()
			if _, err := io.CopyBuffer(io.MultiWriter(out, sum), archive, buf); err != nil {
				return cmp.Or(out.Flush(), badContext(err)) // it remembers a failed write, which is the host's fault
			}
			e.offset, e.Size, e.digest = c.size, header.Size, [sha256.Size]byte(sum.Sum(nil))
			c.size += header.Size
		}
		if err := c.add(path.Join(folder, header.Name), e); err != nil {
			return err
		}
	}
}

func (c *Context) checkRoom(bytes int64) error {
	if c.size>>20 == (c.size+bytes)>>20 { // once a MiB is enough
		return nil
	}
	return checkFree(c.spool, bytes)
}

func badContext(err error) error {
	if errors.Is(err, plan.ErrContextTooLarge) {
		return err
	}
	return plan.Errorf(0, "cannot read the context as a tar: %w", err)
}

// entryFor keeps no owner and no attribute, as Docker does not. It returns nil for what is no file, folder or link.
func (c *Context) entryFor(folder string, header *tar.Header) (*entry, error) {
	if len(header.Name) > maxPath || len(header.Linkname) > maxPath || slices.Contains(strings.Split(header.Name, "/"), "..") {
		return nil, plan.Errorf(0, "the context has the path %.200q; a path has at most %d bytes, and no \"..\"", header.Name, maxPath)
	}
	e := &entry{File: copyset.File{Header: tar.Header{Typeflag: header.Typeflag, Mode: header.Mode & 0o7777, ModTime: header.ModTime}}}
	switch header.Typeflag {
	case tar.TypeDir:
	case tar.TypeReg, tar.TypeGNUSparse:
		e.Typeflag = tar.TypeReg
	case tar.TypeSymlink:
		e.Linkname = strings.Clone(header.Linkname) // which may be part of a long record
	case tar.TypeLink:
		first := c.entries[path.Join(folder, path.Join("/", header.Linkname))]
		if first == nil || first.IsDir() {
			return nil, plan.Errorf(0, "in the context, %.200q is a hard link to no earlier file", header.Name)
		}
		*e = *first
	default:
		return nil, nil
	}
	return e, nil
}

// add makes the folders that lead to an entry. A later entry replaces an earlier one of its kind.
func (c *Context) add(name string, e *entry) error {
	if c.nameBytes += len(name) + len(e.Linkname); c.nameBytes > maxNameBytes || len(c.entries) > plan.MaxContextFiles {
		return plan.ErrContextTooLarge
	}
	old, parent := c.entries[name], path.Dir(name)
	switch {
	case old != nil && old.IsDir() != e.IsDir():
		return errTwoKinds(name)
	case name == "/": // whose mode says nothing of where it is copied to
		return nil
	case old != nil:
		e.children, c.entries[name] = old.children, e
		return nil
	case c.entries[parent] == nil:
		if err := c.add(parent, newFolder()); err != nil {
			return err
		}
	case !c.entries[parent].IsDir():
		return errTwoKinds(parent)
	}
	c.entries[name], c.entries[parent].children = e, append(c.entries[parent].children, path.Base(name))
	return nil
}

func errTwoKinds(name string) error {
	return plan.Errorf(0, "in the context, %.200q is both a folder and a file or link", name)
}

// Stat implements copyset.Tree.
func (c *Context) Stat(name string) (copyset.File, error) {
	if err := c.stopped(); err != nil {
		return copyset.File{}, err
	} else if e := c.entries[name]; e != nil {
		return e.File, nil
	}
	return copyset.File{}, fs.ErrNotExist
}

// List implements copyset.Tree.
func (c *Context) List(folder string) ([]string, error) { return c.entries[folder].children, nil }

// Open implements copyset.Tree.
func (c *Context) Open(name string) (io.ReadCloser, error) {
	e := c.entries[name]
	return io.NopCloser(io.NewSectionReader(c.spool, e.offset, e.Size)), nil
}

// Close frees the space that the files take.
func (c *Context) Close() error { return c.spool.Close() }

// fingerprint writes all about the files of a copy that is to invalidate its step, which their times are not.
func (c *Context) fingerprint(w io.Writer, request plan.Copy) error {
	sources, err := c.sourcesOf(request)
	if missing, ok := errors.AsType[*copyset.MissingError](err); ok {
		return fmt.Errorf("%w in the context; check its path, and that .dockerignore does not list it", missing)
	} else if err != nil {
		return err
	}
	for _, source := range sources { // its name counts if the destination turns out to be a folder
		_, _ = fmt.Fprintf(w, "source %q\n", source.Base)
	}
	return request.Walk(c, sources, func(from string, f copyset.File) error {
		_, err := fmt.Fprintf(w, "%q %c %o %q %x\n", f.Name, f.Typeflag, f.Mode, f.Linkname, c.entries[from].digest)
		return err
	})
}
