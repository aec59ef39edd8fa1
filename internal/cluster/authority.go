package cluster

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"fmt"
	"math/big"
	"time"

	"github.com/hob/hob/internal/seal"
)

// tlsName is the name in a node's certificate.
func tlsName(id string) string {
	hash := sha256.Sum256([]byte(id))
	return fmt.Sprintf("%x.node.invalid", hash[:16])
}

// linkTLS gives a node a new key, and a certificate from the authority that every holder of the store's keys derives.
// Neither is stored, and neither depends on a clock.
func linkTLS(keys *seal.Keyring, id string) (*tls.Config, error) {
	from, until := time.Unix(0, 0), time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC)
	signer := ed25519.NewKeyFromSeed(keys.Derive("link authority"))
	authority, err := certify(&x509.Certificate{
		SerialNumber: big.NewInt(1), Subject: pkix.Name{CommonName: "hob fleet"}, NotBefore: from, NotAfter: until,
		IsCA: true, BasicConstraintsValid: true, MaxPathLenZero: true, KeyUsage: x509.KeyUsageCertSign,
	}, nil, signer, signer)
	if err != nil {
		return nil, err
	}
	_, key, err := ed25519.GenerateKey(rand.Reader)
	if err != nil {
		return nil, err
	}
	own, err := certify(&x509.Certificate{
		DNSNames: []string{tlsName(id)}, NotBefore: from, NotAfter: until,
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}, authority, key, signer)
	if err != nil {
		return nil, err
	}
	trusted := x509.NewCertPool()
	trusted.AddCert(authority)
	return &tls.Config{
		MinVersion: tls.VersionTLS13, Certificates: []tls.Certificate{{Certificate: [][]byte{own.Raw}, PrivateKey: key}},
		RootCAs: trusted, ClientCAs: trusted, ClientAuth: tls.RequireAndVerifyClientCert, SessionTicketsDisabled: true,
	}, nil
}

// certify signs a certificate for key. With no parent it is its own.
func certify(template, parent *x509.Certificate, key, signer ed25519.PrivateKey) (*x509.Certificate, error) {
	if parent == nil {
		parent = template
	}
	der, err := x509.CreateCertificate(rand.Reader, template, parent, key.Public(), signer)
	if err != nil {
		return nil, fmt.Errorf("make the link's certificate: %w", err)
	}
	return x509.ParseCertificate(der)
}
