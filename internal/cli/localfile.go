package cli

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/hob/hob/internal/typed"
)

// readInput reads a file that a person may have typed, or for - standard input. It also returns what to call that.
func (a *app) readInput(path string) (text, name string, err error) {
	if path == "-" {
		name = "standard input"
		text, err = typed.Read(name, a.stdin)
		return text, name, err
	}
	text, err = typed.ReadFile(path)
	return text, path, err
}

// withUnknownKeys adds the likely cause of a missing key to err.
func withUnknownKeys(err error, sentences []string) error {
	for _, sentence := range sentences {
		err = fmt.Errorf("%w\nIt has the %s", err, sentence)
	}
	return err
}

// withGuess adds to err what was probably meant, if there is a guess.
func withGuess(err error, guess string) error {
	if guess == "" {
		return err
	}
	return fmt.Errorf("%w\nDid you mean %s?", err, guess)
}

func temporaryBeside(name string) string {
	return filepath.Join(filepath.Dir(name), ".hob-"+rand.Text()[:12])
}

// replaceIn writes a file whole or not at all. It replaces a symlink of that name, and does not follow it.
func replaceIn(root *os.Root, name string, mode fs.FileMode, content io.Reader) error {
	temporary := temporaryBeside(name)
	file, err := root.OpenFile(temporary, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	if _, err = io.Copy(file, content); err == nil {
		err = errors.Join(file.Chmod(mode), file.Sync())
	}
	if err = errors.Join(err, file.Close()); err == nil {
		err = root.Rename(temporary, name)
	}
	if err != nil {
		return errors.Join(err, root.Remove(temporary))
	}
	return nil
}

// replaceFile is replaceIn for a path that the person chose. It makes the parent folders, with mode folderMode.
func replaceFile(path string, mode, folderMode fs.FileMode, content io.Reader) error {
	if err := os.MkdirAll(filepath.Dir(path), folderMode); err != nil {
		return err
	}
	root, err := os.OpenRoot(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer root.Close()
	return replaceIn(root, filepath.Base(path), mode, content)
}
