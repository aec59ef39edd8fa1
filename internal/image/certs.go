//go:build linux

package image

import (
	"bytes"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hob/hob/internal/typed"
)

const (
	hostCertDir    = "/usr/local/share/ca-certificates"
	hostCertBundle = "/etc/ssl/certs/ca-certificates.crt"
	maxCertFile    = 1 << 20
)

// extraCerts returns the certificates that Settings.CACerts asks for, one PEM block each, sorted
// and without repeats. Anything else in the files, such as a private key, is left behind.
func extraCerts(files []string, hostDir string) ([][]byte, error) {
	var certs [][]byte
	switch {
	case len(files) == 0:
		certs = hostCerts(hostDir)
	case slices.Contains(files, NoCACerts):
		if len(files) > 1 {
			return nil, fmt.Errorf("--ca-cert %s cannot be combined with files; give one or the other", NoCACerts)
		}
	default:
		for _, file := range files {
			found, err := readCerts(file)
			if err != nil {
				return nil, fmt.Errorf("CA certificate file %q: %w; give --ca-cert a PEM file of certificates, or %q", file, err, NoCACerts)
			}
			certs = append(certs, found...)
		}
	}
	slices.SortFunc(certs, bytes.Compare)
	return slices.CompactFunc(certs, bytes.Equal), nil
}

// hostCerts passes over unusable files, which the host does not trust either.
func hostCerts(dir string) (certs [][]byte) {
	_ = filepath.WalkDir(dir, func(path string, _ fs.DirEntry, _ error) error {
		if strings.HasSuffix(path, ".crt") {
			found, _ := readCerts(path)
			certs = append(certs, found...)
		}
		return nil
	})
	return certs
}

func readCerts(file string) ([][]byte, error) {
	data, err := readAtMost(file, maxCertFile)
	if err != nil {
		return nil, err
	}
	var certs [][]byte
	for block, rest := pem.Decode(typed.PEM(data)); block != nil; block, rest = pem.Decode(rest) {
		if block.Type != "CERTIFICATE" {
			continue
		}
		if _, err := x509.ParseCertificate(block.Bytes); err != nil {
			return nil, fmt.Errorf("certificate %d: %w", len(certs)+1, err)
		}
		certs = append(certs, pem.EncodeToMemory(&pem.Block{Type: block.Type, Bytes: block.Bytes}))
	}
	if len(certs) == 0 {
		return nil, errors.New("it has no BEGIN CERTIFICATE block (`openssl x509 -inform der` converts a binary one)")
	}
	return certs, nil
}

func readAtMost(file string, limit int64) ([]byte, error) {
	f, err := os.Open(file)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, limit+1))
	if err == nil && int64(len(data)) > limit {
		return nil, fmt.Errorf("it is larger than %d MiB", limit>>20)
	}
	return data, err
}
