package cluster

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/hob/hob/internal/typed"
)

// etcdLimit is how long one request to etcd may take.
const etcdLimit = 3 * time.Second

// Etcd says how to reach etcd. The files are read at each connection, so they can be replaced under a running node.
type Etcd struct {
	URLs           []string
	CACert         string // a PEM file; empty for the host's authorities
	Cert, Key      string // PEM files
	User, Password string
}

// TLS returns nil for an etcd that is reached without it.
func (e Etcd) TLS() (*tls.Config, error) {
	if !strings.HasPrefix(e.URLs[0], "https:") {
		return nil, nil
	}
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if e.CACert != "" {
		text, err := os.ReadFile(e.CACert)
		if err != nil {
			return nil, err
		}
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(typed.PEM(text)) {
			return nil, fmt.Errorf("%s holds no PEM certificate", e.CACert)
		}
	}
	if e.Cert != "" {
		chain, chainErr := os.ReadFile(e.Cert)
		key, keyErr := os.ReadFile(e.Key)
		pair, err := tls.X509KeyPair(typed.PEM(chain), typed.PEM(key))
		if err = cmp.Or(chainErr, keyErr, err); err != nil {
			return nil, fmt.Errorf("load the client certificate for etcd from %s and %s: %w", e.Cert, e.Key, err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}

// connect returns a client of the first member that shows that it has a quorum. A client of them all would take each in turn,
// even one that is cut off from the rest. It lasts until it is closed; ctx only bounds the wait. The proof is a read of
// prefix, outside which etcd's user may have no rights.
func (e Etcd) connect(ctx context.Context, prefix string) (*clientv3.Client, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	working, failures := make(chan *clientv3.Client), make(chan error, len(e.URLs))
	for _, url := range e.URLs {
		go func() {
			client, err := e.connectTo(ctx, url, prefix)
			if err != nil {
				failures <- err
				return
			}
			select {
			case working <- client:
			case <-ctx.Done():
				failures <- ctx.Err()
				_ = client.Close()
			}
		}()
	}
	var failure error
	for range e.URLs {
		select {
		case client := <-working:
			return client, nil
		case err := <-failures:
			if !isRefusal(failure) {
				failure = err
			}
		}
	}
	return nil, failure
}

func (e Etcd) connectTo(ctx context.Context, url, prefix string) (*clientv3.Client, error) {
	secure, err := e.TLS()
	if err != nil {
		return nil, err
	}
	life, abandon := context.WithCancel(context.Background())
	defer context.AfterFunc(ctx, abandon)()
	client, err := clientv3.New(clientv3.Config{
		Endpoints: []string{url}, TLS: secure, Username: e.User, Password: e.Password, DialTimeout: etcdLimit,
		Context: life, Logger: zap.NewNop(), DialOptions: []grpc.DialOption{grpc.WithNoProxy()},
	})
	if err != nil {
		return nil, err
	}
	limited, cancel := context.WithTimeout(ctx, etcdLimit)
	defer cancel()
	if _, err := client.Get(limited, prefix, clientv3.WithPrefix(), clientv3.WithCountOnly()); err != nil {
		_ = client.Close()
		return nil, err
	}
	return client, nil
}

// isRefusal tells a mistake in the settings, which no wait will mend, from an etcd that is away.
func isRefusal(err error) bool {
	return errors.Is(err, rpctypes.ErrAuthFailed) || errors.Is(err, rpctypes.ErrPermissionDenied) || errors.Is(err, rpctypes.ErrUserEmpty)
}

// explain adds the remedy to an error of etcd's client, which reports any failure to connect as a timeout.
func (e Etcd) explain(ctx context.Context, err error) error {
	where := strings.Join(e.URLs, ", ")
	if isRefusal(err) {
		return fmt.Errorf("etcd at %s refuses this node: %w; set --etcd-user and HOB_ETCD_PASSWORD to a user that may read and write under /hob/", where, err)
	}
	if cause := e.probe(ctx); cause != nil {
		err = cause
	}
	return fmt.Errorf("etcd at %s does not answer: %w; check that it runs, and --etcd, --etcd-ca-cert and --etcd-cert", where, err)
}

// probe returns why no connection can be made, if that is quickly known.
func (e Etcd) probe(ctx context.Context) error {
	secure, err := e.TLS()
	if err != nil {
		return err
	}
	client, err := clientv3.New(clientv3.Config{Endpoints: e.URLs, TLS: secure, Logger: zap.NewNop(), DialOptions: []grpc.DialOption{grpc.WithNoProxy()}})
	if err != nil {
		return err
	}
	defer client.Close()
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	_, err = etcdserverpb.NewMaintenanceClient(client.ActiveConnection()).Status(ctx, &etcdserverpb.StatusRequest{})
	if status.Code(err) == codes.Unavailable {
		return errors.New(status.Convert(err).Message())
	}
	return nil
}

// Check finds what would keep a node from using etcd, as far as that can be done without writing.
func (e Etcd) Check(ctx context.Context) error {
	client, err := e.connect(ctx, "/hob/")
	if err != nil {
		return e.explain(ctx, err)
	}
	_ = client.Close()
	return nil
}
