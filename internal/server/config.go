package server

import (
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/hob/hob/internal/image"
	"github.com/hob/hob/internal/policy"
)

// Config is everything an operator chooses about a server. LoadConfig returns it checked, with absolute paths.
type Config struct {
	Listen string // HOST:PORT; port 0 picks a free one
	Data   string
	Store  string // a file:// or s3:// URL, or empty for a folder under Data
	Domain string
	URLs   URLConfig
	TLS    TLSConfig

	CacheSize int64
	MaxLag    time.Duration

	Idle            time.Duration
	ColdAfter       time.Duration
	AutoCheckpoints bool
	KeepDeleted     time.Duration // 0 keeps nothing
	KeepAudit       time.Duration // 0 is for ever
	GCInterval      time.Duration // 0 turns background collection off

	Accel string // "auto", "kvm" or "tcg"
	VMM   string // "auto", "qemu" or "firecracker"

	Routes   []policy.Route
	Resolver string // HOST:PORT, or empty for the host's
	Outbound string // "open" or "routes"

	Pool          int
	MaxRunning    int
	MaxWarm       int
	MaxMemory     int64 // 0 is all that the host has
	MemoryReserve int64 // 0 depends on the host

	Image image.Settings
	Agent string

	SSH   SSHConfig
	Fleet FleetConfig

	// At most one of MasterKeyFile and MasterKey (64 hex digits) is set.
	MasterKeyFile string
	MasterKey     string
	AdminToken    string

	LogLevel  slog.Level
	LogFormat string // "text" or "json"
}

// StoreURL is where the store is, for OpenStore and for messages. It holds no secret.
func (c Config) StoreURL() string {
	if c.Store == "" {
		return (&url.URL{Scheme: "file", Path: filepath.Join(c.Data, "store")}).String()
	}
	return c.Store
}

// AddConfigFlags defines the flags that LoadConfig reads: --config and the named settings, or all if none is named.
func AddConfigFlags(flags *pflag.FlagSet, names ...string) {
	flags.String("config", "", "TOML `file` of settings (default: hob/server.toml in the XDG config folder, if present)")
	for _, s := range settings {
		switch {
		case !s.among(names):
		case s.repeats:
			flags.StringArray(s.name, nil, s.usage)
		default:
			flags.String(s.name, s.fallback, s.usage)
		}
	}
}

// LoadConfig takes each setting from its flag, else its HOB_ variable, else the configuration file, else its default.
// flags may be nil. The error reports every bad setting, not only the first.
func LoadConfig(flags *pflag.FlagSet) (Config, error) {
	file, err := findConfigFile(flags)
	if err != nil {
		return Config{}, err
	}
	var c Config
	problems := []error{file.unknownKeys()}
	for _, s := range settings {
		problems = append(problems, s.load(&c, flags, file))
	}
	problems = append(problems, c.loadSecrets(), c.checkTLS(), c.checkFleet())
	if err := errors.Join(problems...); err != nil {
		return Config{}, err
	}
	return c, c.fillDefaultPaths()
}

// DataDir is the data folder that LoadConfig would give. No mistake in another setting keeps a client from finding it.
func DataDir() (string, error) {
	var file configFile
	var err error
	data := settingNamed("data")
	if os.Getenv(data.variable()) == "" {
		if file, err = findConfigFile(nil); err != nil {
			return "", err
		}
	}
	var c Config
	if err := data.load(&c, nil, file); err != nil || c.Data != "" {
		return c.Data, err
	}
	return defaultDataDir()
}

// choice is a setting's value as it was given.
type choice struct {
	values []string
	origin string // completes "bad value from …"
	folder string // what relative paths start from; empty for the working directory
}

func (s setting) choose(flags *pflag.FlagSet, file configFile) (choice, error) {
	if flags != nil && flags.Changed(s.name) {
		value := flags.Lookup(s.name).Value
		values := []string{value.String()}
		if list, ok := value.(pflag.SliceValue); ok {
			values = list.GetSlice()
		}
		return choice{values: values, origin: "the flag --" + s.name}, nil
	}
	if value := os.Getenv(s.variable()); value != "" {
		values := []string{value}
		if s.repeats {
			values = strings.Split(value, ",")
		}
		return choice{values: values, origin: "the variable " + s.variable()}, nil
	}
	if chosen, ok, err := file.lookup(s); ok || err != nil {
		return chosen, err
	}
	return choice{values: []string{s.fallback}, origin: "the default for " + s.name}, nil
}

func (s setting) load(c *Config, flags *pflag.FlagSet, file configFile) error {
	chosen, err := s.choose(flags, file)
	if err != nil {
		return err
	}
	for _, given := range chosen.values {
		value := strings.TrimSpace(given)
		if value == "" && s.fallback == "" {
			continue
		}
		if s.isPath && (s.name != "ca-cert" || value != image.NoCACerts) {
			value, err = absolutePath(value, chosen.folder)
		}
		if err == nil {
			err = s.apply(c, value)
		}
		if err != nil {
			return fmt.Errorf("bad value %q from %s: %w", withoutSecrets(given), chosen.origin, err)
		}
	}
	return nil
}

func (c *Config) loadSecrets() error {
	c.MasterKey = strings.TrimSpace(os.Getenv("HOB_MASTER_KEY"))
	c.AdminToken = strings.TrimSpace(os.Getenv("HOB_ADMIN_TOKEN"))
	switch {
	case c.MasterKey != "" && c.MasterKeyFile != "":
		return errors.New("both HOB_MASTER_KEY and master-key-file are set: unset one of them")
	case c.MasterKey != "" && !masterKeyPattern.MatchString(c.MasterKey):
		return errors.New("the variable HOB_MASTER_KEY must be 64 hex digits: for a new store, make a key with `openssl rand -hex 32`")
	case strings.ContainsFunc(c.AdminToken, func(r rune) bool { return r <= ' ' || r > '~' }):
		return errors.New("the variable HOB_ADMIN_TOKEN must be printable ASCII with no spaces: make a token with `openssl rand -hex 32`")
	}
	return nil
}

func (c *Config) fillDefaultPaths() error {
	if c.Image.CacheDir == "" {
		c.Image.CacheDir = image.DefaultCacheDir()
	}
	if c.Agent == "" {
		self, err := os.Executable()
		if err != nil {
			return fmt.Errorf("find hob-agent beside this program (name it with --agent): %w", err)
		}
		c.Agent = filepath.Join(filepath.Dir(self), "hob-agent")
	}
	var err error
	if c.Data == "" {
		c.Data, err = defaultDataDir()
	}
	return err
}

func defaultDataDir() (string, error) {
	// The XDG specification says to ignore a relative path.
	if base := os.Getenv("XDG_DATA_HOME"); filepath.IsAbs(base) {
		return filepath.Join(base, "hob"), nil
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return "", fmt.Errorf("there is no default data folder, so set HOB_DATA: %w", err)
	}
	return filepath.Join(home, ".local", "share", "hob"), nil
}

// absolutePath also expands a leading ~, which no shell has done for a file's value or for --flag=~/path.
func absolutePath(path, folder string) (string, error) {
	notAPath := notAPathPattern.MatchString(path)
	if rest, ok := strings.CutPrefix(path+"/", "~/"); ok {
		home, err := os.UserHomeDir()
		if err != nil {
			return "", err
		}
		path = filepath.Join(home, rest)
	} else if !filepath.IsAbs(path) {
		path = filepath.Join(folder, path)
	}
	if _, err := os.Lstat(path); err != nil && notAPath {
		return "", errors.New("give a plain path, which may start with ~/: variables, ~user and URLs are not expanded")
	}
	return filepath.Abs(path)
}

// notAPathPattern matches what would otherwise become a folder called $HOME, ~bob or file:.
var notAPathPattern = regexp.MustCompile(`\$[{A-Za-z_]|^~[^/]|^[A-Za-z0-9]+://`)
