package image

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"github.com/hob/hob/internal/certs/certstest"
	"github.com/hob/hob/internal/typed/typedtest"
)

func TestACACertIsTheSameHoweverItWasSaved(t *testing.T) {
	cert, _ := certstest.SelfSigned(t, "ca.test")
	path := filepath.Join(t.TempDir(), "ca.pem")
	for name, variant := range typedtest.Variants(string(cert), "#") {
		if err := os.WriteFile(path, []byte(variant), 0o600); err != nil {
			t.Fatal(err)
		}
		if got, err := readCerts(path); err != nil || len(got) != 1 || !bytes.Equal(got[0], cert) {
			t.Errorf("%s: %q, %v", name, got, err)
		}
	}
}
