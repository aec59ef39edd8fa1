// Package s3test runs real S3 servers on loopback, for tests and benchmarks. `scripts/setup-tools conda` installs them.
package s3test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	awss3 "github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/hob/hob/internal/checkout"
	"github.com/hob/hob/internal/store"
	"github.com/hob/hob/internal/store/s3"
	"github.com/hob/hob/internal/tether"
)

// Every test server takes these.
const (
	AccessKey = "hob-test"
	SecretKey = "hob-test-secret"
	Region    = "us-east-1"
)

const startLimit = 3 * time.Minute

// Kind is a make of server, by the name of its program.
type Kind string

// The servers that Start can run.
const (
	MinIO     Kind = "minio"
	SeaweedFS Kind = "weed"
)

// Env gives a process the test credentials, and keeps it from looking for any others.
func Env() []string {
	return []string{
		"AWS_ACCESS_KEY_ID=" + AccessKey, "AWS_SECRET_ACCESS_KEY=" + SecretKey, "AWS_REGION=" + Region,
		"AWS_EC2_METADATA_DISABLED=true", "AWS_CONFIG_FILE=" + os.DevNull, "AWS_SHARED_CREDENTIALS_FILE=" + os.DevNull,
	}
}

// Config holds the test credentials, for a client in this process.
func Config() aws.Config {
	return aws.Config{Region: Region, Credentials: credentials.NewStaticCredentialsProvider(AccessKey, SecretKey, "")}
}

// Endpoint is the http:// address of a server, or of a proxy in front of one.
type Endpoint string

// URL is the value of --store for a bucket, or for "bucket/prefix".
func (e Endpoint) URL(bucket string) string {
	return fmt.Sprintf("s3://%s?endpoint=%s&region=%s", bucket, string(e), Region)
}

// Open opens a bucket, or "bucket/prefix", as a store.
func (e Endpoint) Open(ctx context.Context, bucket string) (*s3.Store, error) {
	where, err := s3.ParseURL(e.URL(bucket))
	if err != nil {
		return nil, err
	}
	return s3.OpenWith(ctx, where, Config())
}

// Client is a plain client of the AWS SDK.
func (e Endpoint) Client() *awss3.Client {
	return awss3.NewFromConfig(Config(), func(o *awss3.Options) { o.BaseEndpoint, o.UsePathStyle = aws.String(string(e)), true })
}

// Server is one running S3 server. It dies with this process.
type Server struct {
	Endpoint

	place   Place
	dir     string
	process *os.Process
	exited  chan struct{}
	buckets atomic.Int64
}

// Start returns once the server takes writes. It keeps its files in a new folder under parent, or in the temporary folder.
func Start(ctx context.Context, kind Kind, parent string) (*Server, error) {
	return StartIn(ctx, kind, parent, Place{Host: "127.0.0.1"})
}

// Place is a network namespace for MinIO.
type Place struct {
	Host  string       // its address there
	Enter func() error // moves the calling thread there; nil stays in this one
	Env   []string     // more of its settings, which win over the usual ones
}

// StartIn is Start in a place of the caller's choosing.
func StartIn(ctx context.Context, kind Kind, parent string, place Place) (s *Server, err error) {
	ctx, cancel := context.WithTimeout(ctx, startLimit)
	defer cancel()
	// Another process can take a free port before the server does.
	for range 3 {
		s = &Server{place: place, exited: make(chan struct{})}
		if s.dir, err = os.MkdirTemp(parent, string(kind)+"-"); err != nil {
			return nil, err
		}
		if err = s.launch(kind); err == nil {
			err = s.awaitReady(ctx)
		}
		if err == nil {
			return s, nil
		}
		if err = errors.Join(err, s.Close()); ctx.Err() != nil {
			break
		}
	}
	return nil, fmt.Errorf("start %s: %w", kind, err)
}

func (s *Server) command(kind Kind) (*exec.Cmd, error) {
	ports, err := freePorts(8)
	if err != nil {
		return nil, err
	}
	s.Endpoint = Endpoint("http://" + s.place.Host + ":" + ports[0])
	data := filepath.Join(s.dir, "data")
	args := []string{"server", "--quiet", "--address", s.place.Host + ":" + ports[0], data}
	if kind == SeaweedFS {
		args = []string{
			"-logtostderr", "server", "-dir=" + data, "-ip=127.0.0.1", "-ip.bind=127.0.0.1",
			"-master.telemetry=false", "-master.peers=none", "-master.volumeSizeLimitMB=64", "-volume.max=1000", "-volume.preStopSeconds=0",
			"-s3", "-s3.port.iceberg=0", "-s3.localSocket=s3.sock", "-filer.localSocket=filer.sock",
		}
		for i, service := range []string{"s3", "master", "volume", "filer"} {
			args = append(args, "-"+service+".port="+ports[2*i], "-"+service+".port.grpc="+ports[2*i+1])
		}
	}
	cmd := exec.Command(checkout.Path(".tools/conda/bin/"+string(kind)), args...)
	cmd.Dir = s.dir
	cmd.Env = append(Env(), "HOME="+s.dir, "TMPDIR="+s.dir, "PATH="+os.Getenv("PATH"),
		"MINIO_ROOT_USER="+AccessKey, "MINIO_ROOT_PASSWORD="+SecretKey, "MINIO_SITE_REGION="+Region,
		"MINIO_UPDATE=off", "MINIO_BROWSER=off", "MINIO_CALLHOME_ENABLE=off", "MINIO_SCANNER_SPEED=slowest",
		"WEED_MASTER_VOLUME_GROWTH_COPY_1=1")
	cmd.Env = append(cmd.Env, s.place.Env...)
	return cmd, os.Mkdir(data, 0o700)
}

func (s *Server) launch(kind Kind) error {
	cmd, err := s.command(kind)
	if err != nil {
		return err
	}
	log, err := os.Create(filepath.Join(s.dir, "log"))
	if err != nil {
		return err
	}
	defer log.Close()
	cmd.Stdout, cmd.Stderr = log, log
	if err := tether.Start(cmd, s.place.Enter, func(error) { close(s.exited) }); err != nil {
		return fmt.Errorf("%w; run `scripts/setup-tools conda`", err)
	}
	s.process = cmd.Process
	return nil
}

func freePorts(count int) (ports []string, err error) {
	for range count {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return nil, err
		}
		defer listener.Close()
		ports = append(ports, strconv.Itoa(listener.Addr().(*net.TCPAddr).Port))
	}
	return ports, nil
}

func (s *Server) awaitReady(ctx context.Context) error {
	for {
		err := s.tryWrite(ctx)
		if err == nil {
			err = s.tryWrite(ctx) // SeaweedFS makes room for a second bucket only some seconds after its start
		}
		if err == nil {
			return nil
		}
		select {
		case <-time.After(50 * time.Millisecond):
			continue
		case <-s.exited:
		case <-ctx.Done():
		}
		log, _ := os.ReadFile(filepath.Join(s.dir, "log"))
		return fmt.Errorf("%w; its log:\n%s", err, log)
	}
}

func (s *Server) tryWrite(ctx context.Context) error {
	bucket, err := s.NewBucket(ctx)
	if err != nil {
		return err
	}
	objects, err := s.Open(ctx, bucket)
	if err != nil {
		return err
	}
	_, err = objects.Put(ctx, "ready", []byte("yes"), store.Condition{})
	return err
}

// NewBucket makes an empty bucket, and returns its name.
func (s *Server) NewBucket(ctx context.Context) (string, error) {
	name := fmt.Sprint("bucket-", s.buckets.Add(1))
	_, err := s.Client().CreateBucket(ctx, &awss3.CreateBucketInput{Bucket: &name}, func(o *awss3.Options) { o.Retryer = aws.NopRetryer{} })
	return name, err
}

// Close kills the server and removes its files.
func (s *Server) Close() error {
	if s.process != nil {
		_ = s.process.Kill()
		<-s.exited
	}
	return os.RemoveAll(s.dir)
}
