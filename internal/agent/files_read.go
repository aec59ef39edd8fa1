package agent

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"math"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/hob/hob/internal/guest"
)

// That many entries fit in a message, however long their paths.
const plainBatch, detailedBatch = 64, 16

func (f files) read(ctx context.Context, r *guest.Read, stream *guest.Stream) error {
	path := f.path(r.At)
	file, info, err := openRegular(path)
	if err != nil {
		return err
	}
	defer file.Close()
	defer context.AfterFunc(ctx, func() { _ = file.Close() })() // a file like /proc/kmsg waits for ever

	var content io.Reader = file
	extent := guest.Extent{Size: -1, Length: -1}
	if !isKernelFile(path) {
		if extent, err = extentOf(info.Size(), r.Range); err != nil {
			return err
		}
		content = &exactReader{io.NewSectionReader(file, extent.Offset, extent.Length), extent.Length, path}
	}
	if err := stream.Send(guest.KindReply, extent); err != nil {
		return err
	}
	return sendAll(content, stream)
}

func openRegular(path string) (*os.File, fs.FileInfo, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, nil, err
	}
	if err := requireRegular(path, info); err != nil {
		return nil, nil, err
	}
	file, err := os.OpenFile(path, os.O_RDONLY|unix.O_NONBLOCK|unix.O_NOCTTY, 0)
	if err != nil {
		return nil, nil, err
	}
	if info, err = file.Stat(); err != nil {
		_ = file.Close()
		return nil, nil, err
	}
	return file, info, nil
}

func requireRegular(path string, info fs.FileInfo) error {
	if info.IsDir() {
		return pathError("open", path, unix.EISDIR)
	}
	if !info.Mode().IsRegular() {
		return invalidPath(path, "%s is a device, pipe or socket; use a command to reach it", path)
	}
	return nil
}

// isKernelFile reports a file like those in /proc and /sys, which does not know its size and cannot be replaced.
func isKernelFile(path string) bool {
	var stat unix.Statfs_t
	if unix.Statfs(path, &stat) != nil {
		return false
	}
	switch uint32(stat.Type) {
	case unix.PROC_SUPER_MAGIC, unix.SYSFS_MAGIC, unix.CGROUP2_SUPER_MAGIC, unix.DEBUGFS_MAGIC, unix.TRACEFS_MAGIC, unix.BINFMTFS_MAGIC:
		return true
	}
	return false
}

func extentOf(size int64, r *guest.Range) (guest.Extent, error) {
	if r == nil {
		return guest.Extent{Size: size, Length: size}, nil
	}
	offset := r.Offset
	if offset < 0 {
		offset = max(0, size+offset)
	}
	if offset >= size {
		return guest.Extent{}, guest.Errorf(guest.CodeRange, "the range starts beyond the file's %d bytes", size)
	}
	length := size - offset
	if r.Length >= 0 {
		length = min(length, r.Length)
	}
	return guest.Extent{Size: size, Offset: offset, Length: length, Partial: true}, nil
}

// exactReader fails if a file turns out shorter than was promised.
type exactReader struct {
	io.Reader
	left int64
	path string
}

func (r *exactReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	if r.left -= int64(n); errors.Is(err, io.EOF) && r.left > 0 {
		err = guest.Errorf(guest.CodeIO, "%s shrank while it was being read", r.path)
	}
	return n, err
}

func (f files) list(ctx context.Context, r *guest.List, stream *guest.Stream) error {
	root := f.path(r.At)
	pattern, err := parseGlob(r.Pattern)
	if err != nil {
		return invalidPath(root, "the pattern %q is not a valid glob", r.Pattern)
	}
	self, err := f.describe(root, false)
	if err != nil {
		return err
	}
	if err := stream.Send(guest.KindReply, root); err != nil {
		return err
	}

	var batch []guest.Entry
	if info, statErr := os.Stat(root); statErr != nil || !info.IsDir() {
		batch = append(batch, self)
	} else {
		levels, size, describer := 1, plainBatch, f.describer()
		if r.Recursive {
			levels = cmp.Or(r.Depth, math.MaxInt)
		}
		if describer.detailed {
			size = detailedBatch
		}
		err = walkBelow(ctx, root, levels, func(path string, info fs.FileInfo) error {
			entry := describer.entryOf(path, info)
			entry.Name = strings.TrimPrefix(path[len(root):], "/")
			if pattern.matches(entry.Name) {
				batch = append(batch, entry)
			}
			if len(batch) < size {
				return nil
			}
			defer func() { batch = batch[:0] }()
			return stream.Send(guest.KindEvent, batch)
		})
	}
	if err == nil && len(batch) > 0 {
		err = stream.Send(guest.KindEvent, batch)
	}
	if err != nil {
		return err
	}
	return stream.Send(guest.KindEnd, nil)
}
