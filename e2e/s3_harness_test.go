package e2e

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"testing"

	awss3 "github.com/aws/aws-sdk-go-v2/service/s3"
	"golang.org/x/sync/errgroup"

	"github.com/hob/hob/client"
	"github.com/hob/hob/internal/rig"
	"github.com/hob/hob/internal/server"
	"github.com/hob/hob/internal/store/s3/s3test"
)

// minio lasts for the whole run.
var minio = sync.OnceValues(func() (*s3test.Server, error) { return s3test.Start(context.Background(), s3test.MinIO, scratch) })

// seededBucket starts as a copy of the seed's store, so it has the image. Tests share it, each with its own sprites.
var seededBucket = sync.OnceValues(func() (string, error) {
	data, err := seed()
	if err != nil {
		return "", err
	}
	return copyToBucket(filepath.Join(data, "store"))
})

// copyToBucket does what `aws s3 sync` would, into a new bucket's folder "hob".
func copyToBucket(folder string) (string, error) {
	s3, err := minio()
	if err != nil {
		return "", err
	}
	return copyToBucketOf(s3, folder)
}

func copyToBucketOf(s3 *s3test.Server, folder string) (string, error) {
	ctx := context.Background()
	bucket, err := s3.NewBucket(ctx)
	if err != nil {
		return "", err
	}
	plain := s3.Client()
	var puts errgroup.Group
	puts.SetLimit(4)
	err = fs.WalkDir(os.DirFS(folder), ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			puts.Go(func() error {
				data, err := os.ReadFile(filepath.Join(folder, path))
				if err == nil {
					_, err = plain.PutObject(ctx, &awss3.PutObjectInput{Bucket: &bucket, Key: new("hob/" + path), Body: bytes.NewReader(data)})
				}
				return err
			})
		}
		return err
	})
	return bucket + "/hob", errors.Join(err, puts.Wait())
}

// bucketHost is a server that reaches its bucket through a link of its own.
type bucketHost struct {
	*host
	link *s3test.Proxy
}

// newBucketHost starts a server on the seeded bucket. Its data folder has a template, and no store, key, log or cache.
func newBucketHost(t *testing.T, args ...string) bucketHost {
	t.Helper()
	return newHostOn(t, must(seededBucket())(t), args...)
}

func newHostOn(t *testing.T, bucket string, args ...string) bucketHost {
	t.Helper()
	data, link := newData(t), must(minio())(t).NewProxy()
	t.Cleanup(link.Close)
	key := must(os.ReadFile(server.MasterKeyPath(data)))(t)
	check(t, errors.Join(os.RemoveAll(filepath.Join(data, "store")), os.Remove(server.MasterKeyPath(data))))
	h := bucketHost{&host{&rig.Server{
		Data: data,
		Args: append([]string{"--pool", "0", "--gc-interval", "0", "--store", link.URL(bucket)}, args...),
		Env:  append(s3test.Env(), "HOB_MASTER_KEY="+string(key)),
	}}, link}
	h.startForTest(t)
	return h
}

func (h *host) startForTest(t *testing.T) {
	t.Helper()
	check(t, h.Start(t.Context()))
	t.Cleanup(func() {
		if err := h.Stop(); err != nil {
			t.Errorf("stop the server: %v", err)
		}
		if t.Failed() {
			t.Logf("the log of the server in %s:\n%s", h.Data, h.Log())
		}
	})
}

// lose is the end of a host: its process and its data folder.
func (h *host) lose(t *testing.T) {
	t.Helper()
	h.Kill()
	check(t, os.RemoveAll(h.Data))
}

func (h *host) statusOf(t *testing.T, sprite string) client.Sprite {
	t.Helper()
	return must(h.Client.Get(within(t), sprite))(t)
}
