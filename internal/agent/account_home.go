package agent

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// makeHome keeps whatever is there already.
func makeHome(home, skeleton string, user owner) error {
	// Login scripts put ~/.local/bin on PATH only if it exists.
	if err := os.MkdirAll(home+"/.local/bin", 0o755); err != nil {
		return err
	}
	for _, dir := range []string{home, home + "/.local", home + "/.local/bin"} {
		if err := os.Chown(dir, user.uid, user.gid); err != nil {
			return err
		}
	}
	skeleton += "/" // which may be a link
	return filepath.WalkDir(skeleton, func(path string, entry fs.DirEntry, err error) error {
		if errors.Is(err, fs.ErrNotExist) || path == skeleton {
			return nil
		} else if err != nil {
			return err
		}
		target := filepath.Join(home, strings.TrimPrefix(path, skeleton))
		if err := copyAsNew(path, target, entry); errors.Is(err, fs.ErrExist) || errors.Is(err, errors.ErrUnsupported) {
			return nil
		} else if err != nil {
			return err
		}
		return os.Lchown(target, user.uid, user.gid)
	})
}

func copyAsNew(path, target string, entry fs.DirEntry) error {
	info, err := entry.Info()
	switch {
	case err != nil:
		return err
	case info.IsDir():
		return os.Mkdir(target, info.Mode().Perm())
	case info.Mode().Type() == fs.ModeSymlink:
		link, err := os.Readlink(path)
		if err != nil {
			return err
		}
		return os.Symlink(link, target)
	case !info.Mode().IsRegular():
		return errors.ErrUnsupported
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	file, err := os.OpenFile(target, os.O_WRONLY|os.O_CREATE|os.O_EXCL, info.Mode().Perm())
	if err != nil {
		return err
	}
	_, err = file.Write(text)
	return errors.Join(err, file.Close())
}
