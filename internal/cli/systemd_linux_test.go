package cli

import (
	"errors"
	"os"
	"path/filepath"
	"syscall"
	"testing"
)

func TestTheServicesTokenMustBeAPlainFile(t *testing.T) {
	dir := t.TempDir()
	plain, link, pipe := filepath.Join(dir, "plain"), filepath.Join(dir, "link"), filepath.Join(dir, "pipe")
	if err := errors.Join(os.WriteFile(plain, []byte("secret\n"), 0o600), os.Symlink(plain, link), syscall.Mkfifo(pipe, 0o600)); err != nil {
		t.Fatal(err)
	}
	if token, err := readServiceToken(plain); token != "secret" || err != nil {
		t.Errorf("got %q, %v", token, err)
	}
	for _, path := range []string{link, pipe} {
		if token, err := readServiceToken(path); err == nil {
			t.Errorf("%s gave %q", path, token)
		}
	}
}
