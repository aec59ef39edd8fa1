package server

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/hob/hob/internal/disk"
	"github.com/hob/hob/internal/metrics"
	"github.com/hob/hob/internal/seal"
)

// withStore does the part of a start that needs no VM.
func withStore(t *testing.T, config Config, use func(*server) error) error {
	s := &server{config: config, log: slog.New(slog.DiscardHandler), metrics: metrics.New()}
	err := s.openStore(t.Context())
	if err == nil && use != nil {
		err = use(s)
	}
	for _, closer := range slices.Backward(s.closers) {
		err = errors.Join(err, closer())
	}
	return err
}

func wantStart(t *testing.T, config Config, refusal string) {
	t.Helper()
	if err := withStore(t, config, nil); (err == nil) != (refusal == "") || (err != nil && !strings.Contains(err.Error(), refusal)) {
		t.Fatalf("got %v, want %q", err, refusal)
	}
}

func configFor(data, store string) Config {
	return Config{Data: data, Store: "file://" + store}
}

func TestAStoreOpensOnlyWithItsKey(t *testing.T) {
	config := configFor(t.TempDir(), t.TempDir())
	wantStart(t, config, "")
	for _, path := range []string{MasterKeyPath(config.Data), AdminTokenPath(config.Data)} {
		if info, err := os.Stat(path); err != nil || info.Mode() != 0o600 {
			t.Errorf("%s: %v, %v", path, info, err)
		}
	}

	elsewhere := config
	elsewhere.Data = t.TempDir()
	wantStart(t, elsewhere, "restore that file, or set HOB_MASTER_KEY")
	if _, err := os.Stat(MasterKeyPath(elsewhere.Data)); err == nil {
		t.Error("it made a key that cannot open the store")
	}
	elsewhere.MasterKey = seal.GenerateMasterKey().Hex()
	wantStart(t, elsewhere, "wrong master key")
	elsewhere.MasterKey, elsewhere.MasterKeyFile = "", filepath.Join(elsewhere.Data, "absent")
	wantStart(t, elsewhere, "read the master key from")
	elsewhere.MasterKeyFile = MasterKeyPath(config.Data)
	wantStart(t, elsewhere, "")
}

func TestCheckStoreFindsWhatAStartWouldAndMakesNothing(t *testing.T) {
	data := t.TempDir()
	config := Config{Data: data}
	wantCheck := func(config Config, want string, fails bool) {
		t.Helper()
		if detail, err := CheckStore(t.Context(), config); (err != nil) != fails || !strings.Contains(fmt.Sprint(detail, err), want) {
			t.Errorf("got %q, %v; want %q", detail, err, want)
		}
	}
	wantCheck(config, "the server will make", false)
	if made, _ := os.ReadDir(data); len(made) > 0 {
		t.Errorf("it made %v", made)
	}
	wantStart(t, config, "")
	wantCheck(config, "the master key opens", false)
	wantCheck(Config{Data: data, MasterKey: seal.GenerateMasterKey().Hex()}, "wrong master key", true)
	wantCheck(Config{Data: t.TempDir(), Store: config.StoreURL()}, "restore that file", true)
}

func TestWriteLogsKeepAHostToItsStore(t *testing.T) {
	data := t.TempDir()
	first, second := Config{Data: data}, configFor(data, t.TempDir())
	wantStart(t, second, "")
	err := withStore(t, first, func(s *server) error {
		image, err := os.Create(filepath.Join(t.TempDir(), "image"))
		if err != nil {
			return err
		}
		defer image.Close()
		sizeErr := image.Truncate(1 << 20)
		root, importErr := s.disks.Import(t.Context(), "test", image, nil)
		volume, openErr := s.disks.Open(t.Context(), disk.Lineage{ID: "sprite-1", Epoch: 1, Root: root.Root})
		if err := errors.Join(sizeErr, importErr, openErr); err != nil {
			return err
		}
		return volume.Write(t.Context(), []byte("only here"), 0)
	})
	if err != nil {
		t.Fatal(err)
	}
	wantStart(t, second, "holds writes that belong to another store")
	wantStart(t, first, "")
	wantStart(t, configFor(data, data+"/store/"), "")

	moved := Config{Data: filepath.Join(t.TempDir(), "moved")}
	backup := t.TempDir()
	if err := errors.Join(os.CopyFS(backup, os.DirFS(filepath.Join(data, "store"))), os.Rename(data, moved.Data)); err != nil {
		t.Fatal(err)
	}
	wantStart(t, moved, "")
	onBackup := configFor(moved.Data, backup)
	wantStart(t, onBackup, "may be an older copy")

	host, err := loadHost(moved.Data)
	host.Place = "" // as the refusal says to do for a store that has moved
	if err := errors.Join(err, host.save(moved.Data)); err != nil {
		t.Fatal(err)
	}
	wantStart(t, onBackup, "")
	wantStart(t, moved, "may be an older copy")
}

func TestABucketsPlaceIgnoresSpelling(t *testing.T) {
	for url, want := range map[string]string{
		"s3://bucket/hob?region=auto":                      "s3://bucket/hob/",
		"s3://bucket/hob/":                                 "s3://bucket/hob/",
		"s3://bucket?region=auto&endpoint=http://s3.test/": "s3://bucket/?endpoint=http://s3.test",
	} {
		if got := placeOfStore(Config{Store: url}); got != want {
			t.Errorf("%s is at %q, want %q", url, got, want)
		}
	}
}

func TestAHostRecordOfAnotherFormatIsRefused(t *testing.T) {
	for text, refusal := range map[string]string{
		`{"version":1,"id":"host-1"}`: "",
		`{"version":2,"id":"host-1"}`: "has format 2, and this hob reads 1; upgrade hob",
		`{"vers`:                      "restore it from a backup",
	} {
		config := configFor(t.TempDir(), t.TempDir())
		if err := os.WriteFile(filepath.Join(config.Data, hostFile), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		wantStart(t, config, refusal)
	}
}
