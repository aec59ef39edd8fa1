package server

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/hob/hob/client"
	"github.com/hob/hob/internal/door/sprites"
	"github.com/hob/hob/internal/gc"
	"github.com/hob/hob/internal/seal"
	"github.com/hob/hob/internal/sprite"
	"github.com/hob/hob/internal/store"
	"github.com/hob/hob/internal/store/s3"
)

// care is what the keeper needs from the opening of the store.
type care struct {
	master  seal.MasterKey
	uploads *gc.Meter
}

// storeForDisks counts uploads, since many of them bring a collection forward.
func (s *server) storeForDisks(master seal.MasterKey) store.Store {
	s.care = care{master, gc.NewMeter(s.objects)}
	return s.care.uploads
}

func (s *server) startCare(manager *sprite.Manager) sprites.Care {
	keeper := gc.NewKeeper(gc.KeeperOptions{
		Options: gc.Options{Store: s.objects, Catalog: s.catalog, Disks: s.disks, KeepDeleted: s.config.KeepDeleted, Retention: s.retention(), Log: s.log},
		Master:  s.care.master, Uploads: s.care.uploads, Interval: s.config.GCInterval, Fleet: s.collectionFleet(), After: s.meterAfterCollection,
		Ended: s.metrics.Collected,
	})
	s.onClose(keeper.Close)
	s.acceptBursts(keeper)
	return sprites.Care{
		Keeper: keeper, Flush: manager.FlushAll, Nodes: func() client.NodeList { return s.listNodes(manager) },
		OpenBackup: func(ctx context.Context, req client.BackupRequest) (store.Store, error) {
			return openBackup(ctx, s.config.StoreURL(), req)
		},
		RotateKey: func(ctx context.Context, given seal.MasterKey) (done client.KeyRotation, err error) {
			err = keeper.ChangeMaster(func(current seal.MasterKey) (now seal.MasterKey, err error) {
				now, done, err = newKeyholder(s.config, s.objects, s.log).rotate(ctx, current, given)
				return now, err
			})
			return done, err
		},
	}
}

func openBackup(ctx context.Context, sourceURL string, req client.BackupRequest) (store.Store, error) {
	to, err := parseStoreURL(req.Store)
	if err != nil {
		return nil, fmt.Errorf("bad destination: %w", err) // not quoted, since a credential may have been put in it
	}
	if from, _ := parseStoreURL(sourceURL); to.isWithin(from) {
		return nil, errors.New("the destination is the store that this server runs on, or lies inside it; choose another")
	}
	given := req.Credentials
	switch {
	case given == nil:
		objects, err := OpenStore(ctx, req.Store)
		if err != nil && to.folder == "" {
			err = fmt.Errorf("%w (those are the server's credentials; HOB_BACKUP_ACCESS_KEY_ID and HOB_BACKUP_SECRET_ACCESS_KEY give others)", err)
		}
		return objects, err
	case to.folder != "":
		return nil, errors.New("a folder takes no credentials")
	case given.AccessKeyID == "" || given.SecretAccessKey == "":
		return nil, errors.New("give both HOB_BACKUP_ACCESS_KEY_ID and HOB_BACKUP_SECRET_ACCESS_KEY, or neither")
	}
	credentials := aws.Credentials{AccessKeyID: given.AccessKeyID, SecretAccessKey: given.SecretAccessKey, SessionToken: given.SessionToken}
	objects, err := s3.OpenWith(ctx, to.bucket, aws.Config{
		Credentials: aws.CredentialsProviderFunc(func(context.Context) (aws.Credentials, error) { return credentials, nil }),
	})
	bucket := discreetStore{objects, discreet(*given)}
	if err != nil {
		return nil, bucket.scrub(err)
	}
	return bucket, nil
}

func (p storePlace) isWithin(outer storePlace) bool {
	if p.folder != "" || outer.folder != "" {
		return p.folder != "" && outer.folder != "" && strings.HasPrefix(resolved(p.folder)+"/", resolved(outer.folder)+"/")
	}
	return p.bucket.Endpoint == outer.bucket.Endpoint && p.bucket.Bucket == outer.bucket.Bucket && strings.HasPrefix(p.bucket.Prefix, outer.bucket.Prefix)
}

// resolved follows the links in as much of a path as exists.
func resolved(path string) string {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		return target
	} else if parent := filepath.Dir(path); parent != path {
		return filepath.Join(resolved(parent), filepath.Base(path))
	}
	return path
}
