package server

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/hob/hob/internal/auth"
	"github.com/hob/hob/internal/catalog"
	"github.com/hob/hob/internal/disk"
	"github.com/hob/hob/internal/store"
	"github.com/hob/hob/internal/store/dir"
	"github.com/hob/hob/internal/store/s3"
)

// OpenStore opens the store at a file:// or s3:// URL. A missing folder is made; a missing bucket is an error.
func OpenStore(ctx context.Context, url string) (objects store.Store, err error) {
	place, err := parseStoreURL(url)
	if err != nil {
		return nil, fmt.Errorf("bad store %q: %w", withoutSecrets(url), err)
	}
	if place.folder != "" {
		var folder *dir.Store
		if folder, err = dir.Open(place.folder); err == nil {
			folder.IndexFolders(catalog.IsPaged)
		}
		objects = folder
	} else {
		objects, err = s3.Open(ctx, place.bucket)
	}
	if err != nil {
		return nil, fmt.Errorf("open the store: %w", err)
	}
	return objects, nil
}

// CheckStore finds what would keep a server from opening its store, as far as that can be done without writing.
func CheckStore(ctx context.Context, config Config) (detail string, err error) {
	url := config.StoreURL()
	if place, err := parseStoreURL(url); err == nil && place.folder != "" {
		if _, err := os.Stat(place.folder); errors.Is(err, os.ErrNotExist) {
			return url + ", which the server will make", nil
		}
	}
	objects, err := OpenStore(ctx, url)
	if err != nil {
		return "", err
	}
	key, err := givenMasterKey(ctx, config, objects)
	if err != nil {
		return "", err
	}
	if used, err := catalog.Initialized(ctx, objects); err != nil || !used {
		return url + ", which is empty", err
	}
	// With the right key, the first thing that opening does is to write.
	_, err = catalog.Open(ctx, catalog.Options{Store: readOnly{objects}, Master: key, HostID: "doctor"})
	if errors.Is(err, errReadOnly) {
		err = nil
	}
	return url + ", which the master key opens", err
}

var errReadOnly = errors.New("this check writes nothing")

type readOnly struct{ store.Store }

func (readOnly) Put(context.Context, string, []byte, store.Condition) (store.Version, error) {
	return "", errReadOnly
}

func (readOnly) Delete(context.Context, string) error { return errReadOnly }

func (s *server) openStore(ctx context.Context) (err error) {
	if s.host, err = loadHost(s.config.Data); err != nil {
		return err
	}
	objects, err := OpenStore(ctx, s.config.StoreURL())
	if err != nil {
		return err
	}
	objects = s.metrics.Store(objects)
	s.objects = objects
	master, err := masterKey(ctx, s.config, objects, s.log)
	if err != nil {
		return err
	}
	s.hostName = nodeName(s.config.Fleet, s.host.ID)
	if s.catalog, err = catalog.Open(ctx, catalog.Options{Store: objects, Master: master, HostID: s.host.ID, HostName: s.hostName, Log: s.log}); err != nil {
		return fmt.Errorf("open the store in %s: %w", s.config.StoreURL(), err)
	}
	s.onClose(s.catalog.Close)
	s.onClose(s.settleTallies)

	s.disks, err = disk.NewEngine(disk.Options{
		Store: s.storeForDisks(master), Keys: s.catalog.Keys(), Dir: filepath.Join(s.config.Data, "disks"),
		CacheBytes: s.config.CacheSize, MaxLag: s.config.MaxLag, Log: s.log,
	})
	if err != nil {
		return err
	}
	s.onClose(s.disks.Close)
	if err := s.host.bindStore(s.config, s.catalog.Keys().ID(), s.disks); err != nil {
		return err
	}

	if s.tokens, err = auth.Open(ctx, s.catalog); err != nil {
		return err
	}
	return setAdminToken(s.config, s.tokens)
}
