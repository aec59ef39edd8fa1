package server

import (
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/docker/go-units"

	"github.com/hob/hob/internal/image"
	"github.com/hob/hob/internal/policy"
	"github.com/hob/hob/internal/store/s3"
)

// setting is one flag, with its variable and its key in the configuration file.
type setting struct {
	name     string
	usage    string
	fallback string // if empty, so may a given value be, and apply is not called
	repeats  bool
	isPath   bool // apply gets it made absolute
	apply    func(c *Config, value string) error
}

func (s setting) key() string      { return strings.ReplaceAll(s.name, "-", "_") }
func (s setting) variable() string { return "HOB_" + strings.ToUpper(s.key()) }

func (s setting) among(names []string) bool { return len(names) == 0 || slices.Contains(names, s.name) }

func settingNamed(name string) setting {
	return settings[slices.IndexFunc(settings, func(s setting) bool { return s.name == name })]
}

var settings = slices.Concat([]setting{{
	name: "listen", usage: "`HOST:PORT` to serve on; port 0 picks a free one", fallback: "127.0.0.1:7788",
	apply: func(c *Config, v string) error { c.Listen = v; return checkListen(v) },
}, {
	name: "data", usage: "`folder` for this host's write logs, cache and keys (default: hob in the XDG data folder)", isPath: true,
	apply: func(c *Config, v string) error { c.Data = v; return nil },
}, {
	name: "store", usage: "where sprites are stored, as a `URL` like file:///srv/hob or s3://bucket/prefix?endpoint=URL&region=R (default: a folder under --data)",
	apply: func(c *Config, v string) error { c.Store = v; _, err := parseStoreURL(v); return err },
}, {
	name: "domain", usage: "DNS `name` that sprite URLs end in", fallback: "localhost",
	apply: func(c *Config, v string) (err error) { c.Domain, err = parseDomain(v); return err },
}, {
	name: "cache-size", usage: "`size` that the read cache may reach", fallback: "20GiB",
	apply: func(c *Config, v string) (err error) { c.CacheSize, err = parseCacheSize(v); return err },
}, {
	name: "max-lag", usage: "`duration` that the store may be behind a sprite's disk", fallback: "5s",
	apply: func(c *Config, v string) (err error) { c.MaxLag, err = parseMaxLag(v); return err },
}, {
	name: "idle", usage: "`duration` that a sprite is quiet before it goes warm", fallback: "30s",
	apply: func(c *Config, v string) (err error) { c.Idle, err = parseIdle(v); return err },
}, {
	name: "cold-after", usage: "`duration` that a sprite is warm before it goes cold", fallback: "10m",
	apply: func(c *Config, v string) (err error) { c.ColdAfter, err = parseColdAfter(v); return err },
}, {
	name: "auto-checkpoints", usage: "`true` or false: checkpoint a changed disk hourly, on idle and at shutdown", fallback: "true",
	apply: func(c *Config, v string) (err error) { c.AutoCheckpoints, err = parseSwitch(v); return err },
}, {
	name: "keep-deleted", usage: "`duration` for which a deleted sprite or checkpoint can be brought back; 0 keeps none", fallback: "7d",
	apply: func(c *Config, v string) (err error) { c.KeepDeleted, err = parseKeepDeleted(v); return err },
}, {
	name: "gc-interval", usage: "`duration` between collections of the store; 0 turns them off", fallback: "6h",
	apply: func(c *Config, v string) (err error) { c.GCInterval, err = parseGCInterval(v); return err },
}, {
	name: "accel", usage: "`accelerator`: auto, kvm, or tcg for software emulation", fallback: "auto",
	apply: func(c *Config, v string) (err error) { c.Accel, err = oneOf(v, "auto", "kvm", "tcg"); return err },
}, {
	name: "vmm", usage: "virtual machine `monitor`: auto, qemu or firecracker", fallback: "auto",
	apply: func(c *Config, v string) (err error) {
		c.VMM, err = oneOf(v, "auto", "qemu", "firecracker")
		return err
	},
}, {
	name: "route", usage: "let sprites reach one private address under a name, as `NAME:PORT=HOST:PORT` (repeatable)", repeats: true,
	apply: (*Config).addRoute,
}, {
	name: "resolver", usage: "upstream DNS server, as `HOST:PORT` (default: the host's)",
	apply: func(c *Config, v string) (err error) { c.Resolver, err = policy.ParseResolver(v); return err },
}, {
	name: "outbound", usage: "`what` sprites may reach: open for the internet and routes, or routes for those alone", fallback: "open",
	apply: func(c *Config, v string) (err error) { c.Outbound, err = oneOf(v, "open", "routes"); return err },
}, {
	name: "pool", usage: "`number` of VMs kept ready for new sprites", fallback: "2",
	apply: func(c *Config, v string) (err error) { c.Pool, err = parseCount(v, 0, 256); return err },
}, {
	name: "max-running", usage: "`number` of sprites that may run at once", fallback: "64",
	apply: func(c *Config, v string) (err error) { c.MaxRunning, err = parseCount(v, 1, 100_000); return err },
}, {
	name: "max-warm", usage: "`number` of sprites that may be warm at once; the oldest beyond it go cold", fallback: "256",
	apply: func(c *Config, v string) (err error) { c.MaxWarm, err = parseCount(v, 1, 100_000); return err },
}, {
	name: "max-memory", usage: "`size` of the memory that all VMs together may take (default: all but the reserve)",
	apply: func(c *Config, v string) (err error) { c.MaxMemory, err = parseMaxMemory(v); return err },
}, {
	name: "memory-reserve", usage: "`size` of the host's memory that VMs leave available (default: a twentieth, from 256 MiB to 4 GiB)",
	apply: func(c *Config, v string) (err error) { c.MemoryReserve, err = parseCacheSize(v); return err },
}, {
	name: "image-cache", usage: "`folder` for built images (default: hob/images in the XDG cache folder)", isPath: true,
	apply: func(c *Config, v string) error { c.Image.CacheDir = v; return nil },
}, {
	name: "mirror", usage: "`URL` of the Debian archive that images are built from", fallback: image.DefaultMirror,
	apply: func(c *Config, v string) error { c.Image.Mirror = v; return checkMirror(v) },
}, {
	name: "ca-cert", usage: "PEM `file` of certificates for images to trust, or none (repeatable; default: those added to this host)",
	repeats: true, isPath: true,
	apply: (*Config).addCACert,
}, {
	name: "agent", usage: "`path` of the guest agent (default: hob-agent beside this program)", isPath: true,
	apply: func(c *Config, v string) error { c.Agent = v; return checkFile(v) },
}, {
	name: "master-key-file", usage: "`file` with the store's key, as 64 hex digits (default, for a folder store: generated in --data)", isPath: true,
	apply: func(c *Config, v string) error { c.MasterKeyFile = v; return checkFile(v) },
}, {
	name: "log-level", usage: "least `level` to log: debug, info, warn or error", fallback: "info",
	apply: (*Config).setLogLevel,
}, {
	name: "log-format", usage: "`format` of the log: text or json", fallback: "text",
	apply: func(c *Config, v string) (err error) { c.LogFormat, err = oneOf(v, "text", "json"); return err },
}}, urlSettings, recipeSettings, sshSettings, auditSettings, fleetSettings)

var (
	masterKeyPattern = regexp.MustCompile(`^[0-9a-fA-F]{64}$`)
	domainPattern    = regexp.MustCompile(`^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?(\.[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?)*$`)
	sizePattern      = regexp.MustCompile(`^(?i)\d{1,15}(\.\d+)?([kmgt](i?b)?|b)?$`)
	userInfoPattern  = regexp.MustCompile(`//.*@`)
	secretPattern    = regexp.MustCompile(`(?i)([?&;][\w-]*(?:key|secret|token|pass)[\w-]*=)[^&]*`)
)

func withoutSecrets(value string) string {
	return secretPattern.ReplaceAllString(userInfoPattern.ReplaceAllString(value, "//xxxxx@"), "${1}xxxxx")
}

func (c *Config) addRoute(value string) error {
	route, err := policy.ParseRoute(value)
	c.Routes = append(c.Routes, route)
	return err
}

func (c *Config) addCACert(path string) error {
	c.Image.CACerts = append(c.Image.CACerts, path)
	if slices.Contains(c.Image.CACerts, image.NoCACerts) {
		if len(c.Image.CACerts) > 1 {
			return fmt.Errorf("give either %q or files, not both", image.NoCACerts)
		}
		return nil
	}
	return checkFile(path)
}

func (c *Config) setLogLevel(value string) error {
	level, err := oneOf(value, "debug", "info", "warn", "error")
	if err != nil {
		return err
	}
	return c.LogLevel.UnmarshalText([]byte(level))
}

func oneOf(value string, allowed ...string) (string, error) {
	value = strings.ToLower(value)
	if !slices.Contains(allowed, value) {
		return "", fmt.Errorf("choose one of %s", strings.Join(allowed, ", "))
	}
	return value, nil
}

func parseCount(value string, least, most int) (int, error) {
	n, err := strconv.Atoi(value)
	if err != nil || n < least || n > most {
		return 0, fmt.Errorf("give a whole number from %d to %d", least, most)
	}
	return n, nil
}

func parseCacheSize(value string) (int64, error) {
	const least, most = 16 * units.MiB, 1024 * units.TiB
	value = strings.Join(strings.Fields(value), "")
	if lower := strings.ToLower(value); strings.HasSuffix(lower, "i") {
		value += "B" // Kubernetes writes 4Gi
	}
	size, err := units.RAMInBytes(value)
	if err != nil || !sizePattern.MatchString(value) || size < least || size > most {
		return 0, errors.New("give a size from 16 MiB to 1024 TiB with its unit, such as 20GiB or 512M")
	}
	return size, nil
}

func parseSwitch(value string) (bool, error) {
	word, err := oneOf(value, "true", "false", "on", "off", "1", "0")
	return word == "true" || word == "on" || word == "1", err
}

func parseDomain(value string) (string, error) {
	domain := strings.TrimSuffix(strings.ToLower(value), ".")
	if !domainPattern.MatchString(domain) || len(domain) > 189 {
		return "", errors.New("give a DNS name of at most 189 characters with no scheme, port or wildcard, such as sprites.example.com")
	}
	return domain, nil
}

func checkListen(value string) error {
	host, port, err := net.SplitHostPort(value)
	if err == nil {
		_, err = strconv.ParseUint(port, 10, 16)
	}
	if err != nil || strings.ContainsAny(host, "/ ") {
		return errors.New("give HOST:PORT, such as 127.0.0.1:7788, or :7788 for every address")
	}
	return nil
}

func checkMirror(value string) error {
	if u, err := url.Parse(value); err != nil || (u.Scheme != "http" && u.Scheme != "https") || u.Host == "" {
		return fmt.Errorf("give an http or https URL, such as %s", image.DefaultMirror)
	}
	return nil
}

func checkFile(path string) error {
	if info, err := os.Stat(path); err != nil {
		return fmt.Errorf("name a file that exists: %w", err)
	} else if info.IsDir() {
		return errors.New("name a file, not a folder")
	}
	return nil
}

// storePlace is a folder, or else a bucket.
type storePlace struct {
	folder string
	bucket s3.Location
}

func parseStoreURL(value string) (storePlace, error) {
	if strings.HasPrefix(strings.ToLower(value), "s3:") {
		bucket, err := s3.ParseURL(value)
		return storePlace{bucket: bucket}, err
	}
	u, err := url.Parse(value)
	if err != nil || u.Scheme != "file" || u.Host != "" && u.Host != "localhost" || !filepath.IsAbs(u.Path) || u.RawQuery != "" || u.Fragment != "" {
		return storePlace{}, errors.New("give a folder's URL with three slashes and the whole path, such as file:///srv/hob, " +
			"or a bucket's, such as s3://BUCKET/PREFIX?endpoint=URL&region=REGION")
	}
	return storePlace{folder: filepath.Clean(u.Path)}, nil
}
