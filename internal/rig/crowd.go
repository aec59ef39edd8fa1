package rig

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/hob/hob/internal/catalog"
	"github.com/hob/hob/internal/seal"
	"github.com/hob/hob/internal/server"
	"github.com/hob/hob/internal/store"
)

// hastyStore writes new objects straight to a folder store, with no sync.
type hastyStore struct {
	store.Store
	root string
}

func (s hastyStore) Put(ctx context.Context, key string, data []byte, cond store.Condition) (store.Version, error) {
	if cond.Absent && !strings.HasPrefix(key, "probes/") && os.WriteFile(filepath.Join(s.root, key), data, 0o600) == nil {
		return "unread", nil
	}
	return s.Store.Put(ctx, key, data, cond)
}

// AddColdSprites gives a stopped server's folder store sprites named from cold-0 up. It makes them as a fork does, from the image's disk.
func (s *Server) AddColdSprites(ctx context.Context, count int) error {
	root := filepath.Join(s.Data, "store")
	objects, openErr := server.OpenStore(ctx, "file://"+root)
	text, readErr := os.ReadFile(server.MasterKeyPath(s.Data))
	master, err := seal.ParseMasterKey(string(text))
	if err := errors.Join(openErr, readErr, err); err != nil {
		return err
	}
	records, err := catalog.Open(ctx, catalog.Options{Store: hastyStore{objects, root}, Master: master, HostID: "rig"})
	if err != nil {
		return err
	}
	defer records.Close()
	image, err := records.Image(ctx, "base")
	if err != nil {
		return err
	}
	seed := catalog.Seed{Disk: image.Root, History: catalog.NewHistory(image.Root, 0, "as created")}
	group, limited := errgroup.WithContext(ctx)
	group.SetLimit(4)
	for i := 0; i < count && limited.Err() == nil; i++ {
		settings := catalog.Settings{Name: fmt.Sprintf("cold-%d", i), Image: image.ImageRef, URLAuth: "sprite", PrivateAccess: "admins"}
		group.Go(func() error { return records.Derive(limited, settings, seed) })
	}
	if err := group.Wait(); err != nil {
		return err
	}
	// A count that ran beside the creates may be a few out.
	return errors.Join(records.SettleTallies(ctx), records.Recount(ctx, catalog.DefaultOrg), os.RemoveAll(filepath.Join(root, ".index")))
}
