package certs

import (
	"bytes"
	"crypto/sha256"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"sync"
	"time"

	"github.com/hob/hob/internal/typed"
)

// rereadAfter is how long a changed file can go unnoticed.
const rereadAfter = time.Second

// Files is the operator's certificate, which follows its files as they change.
type Files struct {
	certPath, keyPath string
	log               *slog.Logger

	mu      sync.Mutex
	current *tls.Certificate
	seen    [sha256.Size]byte // the files as they were last read, good or bad
	readAt  time.Time
}

// OpenFiles reads a certificate chain and its key.
func OpenFiles(certPath, keyPath string, log *slog.Logger) (*Files, error) {
	f := &Files{certPath: certPath, keyPath: keyPath, log: log}
	return f, f.read()
}

// read reports each state of the files once.
func (f *Files) read() error {
	chain, chainErr := os.ReadFile(f.certPath)
	key, keyErr := os.ReadFile(f.keyPath)
	sum := sha256.Sum256(bytes.Join([][]byte{chain, key}, []byte{0}))
	if f.readAt = time.Now(); sum == f.seen {
		return nil
	}
	f.seen = sum
	if err := errors.Join(chainErr, keyErr); err != nil {
		return err
	}
	pair, err := tls.X509KeyPair(typed.PEM(chain), typed.PEM(key))
	if err != nil {
		return fmt.Errorf("use the certificate in %s with the key in %s: %w; give a PEM chain with the server's certificate first, and its key without a passphrase",
			f.certPath, f.keyPath, err)
	}
	f.current = &pair
	return nil
}

// Certificate is a tls.Config's GetCertificate. While the files are no pair, as halfway through a renewal, the last good one stays.
func (f *Files) Certificate(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if time.Since(f.readAt) >= rereadAfter {
		if err := f.read(); err != nil {
			f.log.Warn("keeping the certificate that was loaded before", "error", err)
		}
	}
	return f.current, nil
}

// Doubt says why browsers will refuse the certificate for a name.
func (f *Files) Doubt(name string) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if leaf := f.current.Leaf; time.Now().After(leaf.NotAfter) {
		return fmt.Errorf("the certificate in %s expired on %s; replace it", f.certPath, leaf.NotAfter.Format(time.DateOnly))
	} else if leaf.VerifyHostname(name) != nil {
		return fmt.Errorf("the certificate in %s is for %q, which does not cover %s; get one with a wildcard, or change --domain", f.certPath, leaf.DNSNames, name)
	}
	return nil
}
