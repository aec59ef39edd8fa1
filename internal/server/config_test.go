package server

import (
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/spf13/pflag"
	"golang.org/x/text/encoding/unicode"

	"github.com/hob/hob/internal/image"
	"github.com/hob/hob/internal/policy"
)

// configHome gives the test an empty home and no HOB_ variables. toml, unless empty, becomes the default file.
func configHome(t *testing.T, toml string) string {
	t.Helper()
	for _, entry := range os.Environ() {
		if name, _, _ := strings.Cut(entry, "="); strings.HasPrefix(name, "HOB_") || strings.HasPrefix(name, "XDG_") {
			t.Setenv(name, "")
		}
	}
	home := t.TempDir()
	t.Setenv("HOME", home)
	if toml != "" {
		dir := filepath.Join(home, ".config", "hob")
		if err := os.MkdirAll(dir, 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(filepath.Join(dir, "server.toml"), []byte(toml), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return home
}

func loadConfigArgs(args ...string) (Config, error) {
	flags := pflag.NewFlagSet("serve", pflag.ContinueOnError)
	AddConfigFlags(flags)
	if err := flags.Parse(args); err != nil {
		return Config{}, err
	}
	return LoadConfig(flags)
}

func TestConfigDefaults(t *testing.T) {
	home := configHome(t, "")
	got, err := LoadConfig(nil)
	if err != nil {
		t.Fatal(err)
	}
	self, _ := os.Executable()
	want := Config{
		Listen: "127.0.0.1:7788", Data: home + "/.local/share/hob", Domain: "localhost", CacheSize: 20 << 30, MaxLag: 5 * time.Second,
		Idle: 30 * time.Second, ColdAfter: 10 * time.Minute, AutoCheckpoints: true, KeepDeleted: 7 * day, KeepAudit: 90 * day, GCInterval: 6 * time.Hour,
		Accel: "auto", VMM: "auto", LogFormat: "text", Outbound: "open", Pool: 2, MaxRunning: 64, MaxWarm: 256, Agent: filepath.Dir(self) + "/hob-agent",
		TLS:   TLSConfig{Mode: "off", ACMEURL: "https://acme-v02.api.letsencrypt.org/directory", DNSKeyAlgorithm: "hmac-sha256", DNSWait: 30 * time.Second},
		Image: image.Settings{CacheDir: home + "/.cache/hob/images", Mirror: image.DefaultMirror},
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
	if got.StoreURL() != "file://"+want.Data+"/store" {
		t.Errorf("StoreURL = %s", got.StoreURL())
	}
}

func TestConfigPrecedence(t *testing.T) {
	home := configHome(t, `
pool = 1
max-running = 1
log_level = "DEBUG"
data = "../state"
image_cache = "~/images"
store = "file:///srv/my%20store/"
ca_cert = "none"
route = ["file.test:1=127.0.0.1:1"]`)
	t.Setenv("HOB_POOL", "3")
	t.Setenv("HOB_MAX_RUNNING", "3")
	t.Setenv("HOB_ROUTE", "a.test:80=127.0.0.1:81, b.test:90=127.0.0.1:91")
	c, err := loadConfigArgs("--pool=0")
	if err != nil {
		t.Fatal(err)
	}
	routes := []policy.Route{{Name: "a.test", Port: 80, Host: "127.0.0.1", HostPort: 81}, {Name: "b.test", Port: 90, Host: "127.0.0.1", HostPort: 91}}
	want := []any{0, 3, slog.LevelDebug, home + "/.config/state", home + "/images", "file:///srv/my%20store/", []string{"none"}, routes}
	got := []any{c.Pool, c.MaxRunning, c.LogLevel, c.Data, c.Image.CacheDir, c.StoreURL(), c.Image.CACerts, c.Routes}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestConfigErrorsNameSettingOriginAndRemedy(t *testing.T) {
	for _, tc := range []struct {
		toml, env, flag string
		want            []string
	}{
		{flag: "--listen=7788", want: []string{"--listen", "HOST:PORT"}},
		{flag: "--listen=", want: []string{"--listen", "HOST:PORT"}},
		{flag: "--store=s3://me:hunter2@bucket/p", want: []string{"--store", "AWS_ACCESS_KEY_ID"}},
		{flag: "--store=s3://bucket?secret_key=hunter2", want: []string{"secret_key", "AWS_ variables"}},
		{flag: "--store=https://s3.test/bucket", want: []string{"s3://BUCKET"}},
		{flag: "--store=file://srv/hob", want: []string{"three slashes"}},
		{flag: "--vmm=xen", want: []string{"auto, qemu, firecracker"}},
		{flag: "--domain=https://x.test", want: []string{"no scheme"}},
		{flag: "--route=nonsense", want: []string{"--route", "nonsense"}},
		{flag: "--mirror=ftp://me:hunter2@x.test", want: []string{"xxxxx@x.test"}},
		{flag: "--agent=/no/such/agent", want: []string{"--agent", "exists"}},
		{flag: "--config=/no/such.toml", want: []string{"--config", "/no/such.toml"}},
		{env: "HOB_MAX_LAG=5", want: []string{"HOB_MAX_LAG", "unit"}},
		{env: "HOB_KEEP_DELETED=7", want: []string{"HOB_KEEP_DELETED", "7d"}},
		{flag: "--keep-deleted=-1h", want: []string{"--keep-deleted", "0 to keep nothing"}},
		{flag: "--gc-interval=1ms", want: []string{"--gc-interval", "from 1s"}},
		{flag: "--idle=0", want: []string{"--idle", "from 100ms"}},
		{flag: "--auto-checkpoints=hourly", want: []string{"--auto-checkpoints", "true, false"}},
		{env: "HOB_MASTER_KEY=hunter2", want: []string{"HOB_MASTER_KEY", "64 hex"}},
		{toml: "cache_size = 20\npool = -1", want: []string{"cache_size in /", "unit", "pool in /", "0 to 256"}},
		{toml: "data = '$HOME/hob'", want: []string{"data in /", "not expanded"}},
		{toml: "image_cache = '/home/${USER}/images'", want: []string{"image_cache in /", "not expanded"}},
		{flag: "--data=~bob/hob", want: []string{"--data", "plain path"}},
		{env: "HOB_DATA=file:///srv/hob", want: []string{"HOB_DATA", "plain path"}},
		{env: "HOB_CONFIG=$HOME/hob.toml", want: []string{"HOB_CONFIG", "plain path"}},
		{toml: "pool = [1]", want: []string{"pool", "one string"}},
		{toml: "pol = 1\nroutes = []\ncolour = 1", want: []string{`"pol"`, "did you mean pool?", `"routes"`, "did you mean route?", `"colour"`, "max_running"}},
		{toml: "[server]\npool = 1", want: []string{`"server"`, "top level"}},
		{toml: `master_key = "hunter2"`, want: []string{"HOB_MASTER_KEY"}},
		{toml: "pool = 1\ncache_size = 4G", want: []string{"server.toml, line 2", "quotes"}},
		{toml: "pool =\u00a01", want: []string{"line 1", "no-break space"}},
		{toml: "max_lag = '1s'\nmax-lag = '2s'", want: []string{"max_lag twice"}},
	} {
		t.Run(tc.want[0], func(t *testing.T) {
			configHome(t, tc.toml)
			if name, value, ok := strings.Cut(tc.env, "="); ok {
				t.Setenv(name, value)
			}
			_, err := loadConfigArgs(strings.Fields(tc.flag)...)
			for _, want := range tc.want {
				if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
					t.Errorf("error %v; want one with %q and no secret", err, want)
				}
			}
		})
	}
}

func TestConfigCacheSizes(t *testing.T) {
	for text, want := range map[string]int64{
		"4G": 4 << 30, "4GiB": 4 << 30, "4Gi": 4 << 30, "512m": 512 << 20, "20 GB": 20 << 30, "1.5g": 3 << 29, "1073741824": 1 << 30,
		"20": 0, "1,5G": 0, "-4G": 0, "1e30": 0, "NaN": 0, "4 gigs": 0, "999999999999999T": 0,
	} {
		if got, err := parseCacheSize(text); got != want || (err == nil) != (want != 0) {
			t.Errorf("parseCacheSize(%q) = %d, %v; want %d", text, got, err, want)
		}
	}
}

func TestConfigDurationsAndSwitches(t *testing.T) {
	configHome(t, "auto_checkpoints = false\ngc_interval = 0\nidle = '2 m'")
	for text, want := range map[string]time.Duration{"0": 0, "0d": 0, "7d": 7 * day, "1.5d": 36 * time.Hour, "1d 12h": 36 * time.Hour, "90m": 90 * time.Minute} {
		c, err := loadConfigArgs("--keep-deleted", text)
		if err != nil || c.KeepDeleted != want || c.AutoCheckpoints || c.GCInterval != 0 || c.Idle != 2*time.Minute {
			t.Errorf("%q gave %+v, %v", text, c, err)
		}
	}
}

func TestConfigFileFromWindows(t *testing.T) {
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String("pool = 7\r\n")
	if err != nil {
		t.Fatal(err)
	}
	for _, toml := range []string{"\ufeffpool = 7\r\n", utf16} {
		configHome(t, toml)
		if c, err := LoadConfig(nil); err != nil || c.Pool != 7 {
			t.Errorf("%q: pool %d, %v", toml, c.Pool, err)
		}
	}
}

func TestDataDirIgnoresOtherMistakes(t *testing.T) {
	configHome(t, "data = '/srv/hob'\npool = 'many'\nunknown = 1")
	if dir, err := DataDir(); dir != "/srv/hob" || err != nil {
		t.Errorf("DataDir = %q, %v", dir, err)
	}
}

func FuzzConfigFile(f *testing.F) {
	f.Add("cache_size = '4G'\nroute = ['a:1=b:2']\nstore = 'file:///x'\nmax_lag = 1.5")
	f.Fuzz(func(t *testing.T, toml string) {
		file, err := parseConfigFile("/fuzz/server.toml", strings.NewReader(toml))
		if err != nil {
			return
		}
		var c Config
		for _, s := range settings {
			if s.load(&c, nil, file) != nil {
				return
			}
		}
		if c.CacheSize <= 0 || c.MaxLag <= 0 || c.MaxRunning < 1 || c.Idle <= 0 || c.KeepDeleted < 0 || c.GCInterval < 0 {
			t.Fatalf("accepted %+v", c)
		}
	})
}
