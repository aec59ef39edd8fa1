package server

import (
	"os"
	"path/filepath"
	"reflect"
	"testing"

	"github.com/hob/hob/internal/auth"
	"github.com/hob/hob/internal/catalog"
	"github.com/hob/hob/internal/certs"
	"github.com/hob/hob/internal/certs/certstest"
	"github.com/hob/hob/internal/cluster"
	"github.com/hob/hob/internal/seal"
	"github.com/hob/hob/internal/store/storetest"
	"github.com/hob/hob/internal/typed/typedtest"
)

func saveTyped(t *testing.T, path, text string) string {
	t.Helper()
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestTheConfigFileMeansTheSameHoweverItWasSaved(t *testing.T) {
	const text = "pool = 7 # ready\ncache-size = \" 50 GiB \"\nroute = [\n\"model.internal:80=127.0.0.1:11434\",\n]"
	path := filepath.Join(configHome(t, ""), "server.toml")
	want, err := loadConfigArgs("--pool", "7", "--cache-size", "50G", "--route", "model.internal:80=127.0.0.1:11434")
	if err != nil {
		t.Fatal(err)
	}
	for name, variant := range typedtest.Variants(text, "#") {
		if got, err := loadConfigArgs("--config", saveTyped(t, path, variant)); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: %+v, %v", name, got, err)
		}
	}
}

func TestTheKeyAndTokenFilesMeanTheSameHoweverTheyWereSaved(t *testing.T) {
	ctx, key, config := t.Context(), seal.GenerateMasterKey(), Config{Data: t.TempDir()}
	for name, variant := range typedtest.Variants(key.Hex(), "#") {
		config.MasterKeyFile = saveTyped(t, filepath.Join(config.Data, "key"), variant)
		if got, err := givenMasterKey(ctx, config, storetest.NewMemory()); err != nil || got.Hex() != key.Hex() {
			t.Errorf("the key, %s: %v", name, err)
		}
	}
	records, err := catalog.Open(ctx, catalog.Options{Store: storetest.NewMemory(), Master: key, HostID: "host"})
	if err != nil {
		t.Fatal(err)
	}
	defer records.Close()
	token := auth.NewAdminToken()
	for name, variant := range typedtest.Variants(token, "#") {
		saveTyped(t, AdminTokenPath(config.Data), variant)
		tokens, err := auth.Open(ctx, records)
		if err == nil {
			err = setAdminToken(config, tokens)
		}
		if err == nil {
			_, err = tokens.Authenticate(ctx, token)
		}
		if err != nil {
			t.Errorf("the token, %s: %v", name, err)
		}
	}
}

func TestPEMFilesMeanTheSameHoweverTheyWereSaved(t *testing.T) {
	dir := t.TempDir()
	cert, key := certstest.SelfSigned(t, "hob.test")
	keys := typedtest.Variants(string(key), "#")
	for name, variant := range typedtest.Variants(string(cert), "#") {
		certPath, keyPath := saveTyped(t, filepath.Join(dir, "cert"), variant), saveTyped(t, filepath.Join(dir, "key"), keys[name])
		_, ownErr := certs.OpenFiles(certPath, keyPath, nil)
		_, rootsErr := certs.LoadRoots(certPath)
		_, etcdErr := cluster.Etcd{URLs: []string{"https://etcd.test"}, CACert: certPath, Cert: certPath, Key: keyPath}.TLS()
		if ownErr != nil || rootsErr != nil || etcdErr != nil {
			t.Errorf("%s: %v; %v; %v", name, ownErr, rootsErr, etcdErr)
		}
	}
}
