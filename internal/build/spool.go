package build

import (
	"errors"
	"io"
	"os"
	"syscall"

	"github.com/hob/hob/internal/images"
)

// spareBytes of the host's disk are left to the sprites that run.
const spareBytes = 512 << 20

// Spool keeps size bytes in a file that has no name, until a build reads them.
func Spool(dir string, size int64, content io.Reader) (*os.File, error) {
	file, err := os.CreateTemp(dir, "context")
	if err != nil {
		return nil, err
	}
	err = os.Remove(file.Name())
	for left := size; left > 0 && err == nil; left -= spareBytes / 8 { // others may be filling the disk too
		if err = checkFree(file, left); err == nil {
			_, err = io.CopyN(file, content, min(left, spareBytes/8))
		}
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

func checkFree(beside *os.File, bytes int64) error {
	var stat syscall.Statfs_t
	if err := syscall.Fstatfs(int(beside.Fd()), &stat); err != nil {
		return err
	} else if free := int64(stat.Bavail) * stat.Bsize; free < bytes+spareBytes {
		return images.Errorf(images.ErrUnavailable, "the server's data folder has %d MiB free, and the context needs at least %d; free some space there", free>>20, (bytes+spareBytes)>>20)
	}
	return nil
}
