//go:build linux

package image

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	baseName    = "base"
	baseRelease = "trixie"
	baseSize    = 100 << 30
	baseFile    = "disk.ext4"
	// baseRecipe changes whenever this file would give another image. The recipe's
	// files and the environment count by themselves.
	baseRecipe = "r1"
)

// Built is a finished image. Its file never changes, and stays in place for as long as the process
// that asked for it lives.
type Built struct {
	Name      string    `json:"name"`
	Build     string    `json:"build"`          // unique to one build: lower-case letters, digits and hyphens
	Path      string    `json:"path,omitempty"` // a sparse raw ext4
	SizeBytes int64     `json:"size_bytes"`
	User      string    `json:"user"`
	Workdir   string    `json:"workdir"`
	Env       []string  `json:"env"`
	CreatedAt time.Time `json:"created_at"`
	LeftOut   []string  `json:"left_out,omitempty"` // a sentence for each optional program that it lacks
}

// FindBase is Find for base.
func FindBase(s Settings) (Built, bool, error) { return Find(s, baseName) }

// EnsureBase is Ensure for base.
func EnsureBase(ctx context.Context, s Settings, progress Progress) (Built, error) {
	return Ensure(ctx, s, baseName, progress)
}

// Find returns the cached build of a recipe for this hob, mirror and certificates, if there is one.
func Find(s Settings, name string) (Built, bool, error) {
	b, err := s.plan(name)
	if err != nil {
		return Built{}, false, err
	}
	var built Built
	entry, err := b.shelf.find(b.key, &built)
	if entry == "" {
		return Built{}, false, err
	}
	built.Path = filepath.Join(entry, baseFile)
	return built, true, nil
}

// Ensure returns the cached build of a recipe, making it first if there is none.
func Ensure(ctx context.Context, s Settings, name string, progress Progress) (Built, error) {
	return obtain(ctx, s, name, progress, shelf.ensure)
}

// Build builds a recipe anew from today's packages. If it fails, the earlier build stays.
func Build(ctx context.Context, s Settings, name string, progress Progress) (Built, error) {
	return obtain(ctx, s, name, progress, shelf.rebuild)
}

func obtain(ctx context.Context, s Settings, name string, progress Progress,
	from func(shelf, context.Context, string, any, *reporter, builder) (string, error),
) (Built, error) {
	report := &reporter{progress: progress}
	defer report.close()
	b, err := s.plan(name)
	if err != nil {
		return Built{}, err
	}
	var built Built
	entry, err := from(b.shelf, ctx, b.key, &built, report, func(out, work string) (any, error) {
		return b.build(ctx, out, work, report)
	})
	if err != nil {
		return Built{}, fmt.Errorf("build the image %s: %w", name, err)
	}
	built.Path = filepath.Join(entry, baseFile)
	return built, nil
}

// A plan is the image that a recipe and one Settings describe, built or not.
type plan struct {
	recipe  recipe
	origins Origins
	shelf   shelf
	key     string
	mirror  mirror
	inputs  map[string][]byte // what recipe/build.sh reads, but for what depends on the host
}

func (s Settings) plan(name string) (plan, error) {
	r, err := findRecipe(name)
	if err != nil {
		return plan{}, err
	}
	cache, err := s.cacheDir()
	if err != nil {
		return plan{}, err
	}
	m, err := s.mirror()
	if err != nil {
		return plan{}, err
	}
	b := plan{
		recipe: r, origins: s.Origins, mirror: m,
		shelf: shelf{dir: filepath.Join(cache, name), what: "image " + name, keep: keepUnused},
	}
	if b.inputs, err = r.inputs(); err != nil {
		return plan{}, err
	}
	identity := [][]byte{[]byte(baseRecipe), []byte(m.url), bytes.Join(m.certs, nil), []byte(strings.Join(b.env(), "\n"))}
	for _, path := range slices.Sorted(maps.Keys(b.inputs)) {
		identity = append(identity, []byte(path), b.inputs[path])
	}
	b.key = digest(identity...)
	return b, nil
}

func (b plan) env() []string {
	env := []string{
		"PATH=/home/sprite/.local/bin:/.sprite/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:/usr/games",
		"LANG=en_US.UTF-8",
	}
	if len(b.mirror.certs) == 0 {
		return env
	}
	// Debian's programs use the system's certificates. These are for programs installed later that
	// carry their own: requests, httpx, uv, other builds of Node.
	const bundle = "/etc/ssl/certs/ca-certificates.crt"
	return append(env, "SSL_CERT_FILE="+bundle, "REQUESTS_CA_BUNDLE="+bundle, "NODE_USE_SYSTEM_CA=1")
}

func (b plan) build(ctx context.Context, out, work string, report *reporter) (Built, error) {
	if err := firstProblem(baseFindings(ctx, b.mirror.keyring)); err != nil {
		return Built{}, err
	}
	report.step("Building the image %s from Debian 13 at %s; this takes %s", b.recipe.name, b.mirror.url, b.recipe.takes)
	extras, err := b.hostInputs(ctx, report)
	if err != nil {
		return Built{}, err
	}
	sources, err := b.mirror.sources(ctx, baseRelease, report)
	if err != nil {
		return Built{}, err
	}
	keys, err := baseKeys(ctx, b.mirror, work, report)
	if err != nil {
		return Built{}, err
	}
	dir := filepath.Join(work, "inputs")
	if err := errors.Join(b.writeInputs(dir, sources, keys), writeFiles(dir, extras)); err != nil {
		return Built{}, unusableCache(err)
	}
	output, err := filepath.Rel(dir, filepath.Join(out, baseFile))
	if err != nil {
		return Built{}, err
	}
	var leftOut []string
	script := tool{
		args: contained("sh", "build.sh", baseRelease, strconv.Itoa(baseSize), output, b.recipe.treeLimit),
		dir:  dir,
		onLine: func(line string) {
			if sentence, ok := strings.CutPrefix(line, "hob-left-out: "); ok {
				leftOut = append(leftOut, sentence)
			} else if step := describeStep(line); step != "" {
				report.step("%s", step)
			}
		},
	}
	if err := script.run(ctx); err != nil {
		if ctx.Err() != nil {
			return Built{}, err
		}
		remedy := aptRemedy
		if len(b.recipe.layers) > 0 {
			remedy += "\nFor the packages that are not Debian's, check --conda-channel, --npm-registry and --pypi-index"
		}
		return Built{}, fmt.Errorf("%w\nThis build needs %s. %s", err, b.recipe.needs, remedy)
	}
	now := time.Now().UTC().Truncate(time.Second)
	return Built{
		Name:      b.recipe.name,
		Build:     now.Format("20060102-150405-") + strings.ToLower(rand.Text()[:12]),
		SizeBytes: baseSize,
		User:      "sprite",
		Workdir:   "/home/sprite",
		Env:       b.env(),
		CreatedAt: now,
		LeftOut:   leftOut,
	}, nil
}

// writeInputs lays out what recipe/build.sh reads. Only guest/ is ever visible inside the image.
func (b plan) writeInputs(dir string, sources []source, keys []byte) error {
	files := map[string][]byte{
		"auth.conf":            b.mirror.aptAuth(),
		"ca.pem":               b.mirror.caBundle(),
		"keys/debian.gpg":      keys,
		"build.sources":        deb822(sources, ""),
		"guest/debian.sources": deb822(sources, debianKeyring),
		"guest/environment":    []byte(strings.Join(b.env(), "\n") + "\n"),
		"guest/certs/":         nil,
	}
	for i, cert := range b.mirror.certs {
		files[fmt.Sprintf("guest/certs/hob-extra-%d.crt", i+1)] = cert
	}
	if err := writeFiles(dir, b.inputs); err != nil {
		return err
	}
	return writeFiles(dir, files)
}

// baseKeys returns a keyring that can verify Debian 13. Ubuntu 24.04's predates that release, but
// it can verify Debian 12, whose own keyring package has the newer keys.
func baseKeys(ctx context.Context, m mirror, work string, report *reporter) ([]byte, error) {
	if hasKeysOf(m.keyring, baseRelease) {
		return os.ReadFile(m.keyring)
	}
	report.step("Fetching Debian 13's signing keys by way of Debian 12")
	apt, err := openApt(ctx, filepath.Join(work, "apt"), m, []source{{m.url, kernelRelease}})
	if err != nil {
		return nil, err
	}
	root := filepath.Join(work, "keyring")
	if err := apt.unpack(ctx, "debian-archive-keyring", root); err != nil {
		return nil, err
	}
	return os.ReadFile(filepath.Join(root, debianKeyring))
}

// describeStep puts a line of the build's output in a user's words, or returns "".
func describeStep(line string) string {
	if step, ok := strings.CutPrefix(line, "hob-step: "); ok {
		return step
	}
	for prefix, step := range map[string]string{
		"I: running apt-get update":  "Reading the package lists",
		"I: downloading packages":    "Downloading the essential packages",
		"I: installing essential":    "Installing the essential packages",
		"I: installing remaining":    "Downloading and installing the other packages",
		"I: setting up the system":   "Setting up the user, the locale and the package managers",
		"I: writing the file system": "Writing the file system",
	} {
		if strings.HasPrefix(line, prefix) {
			return step
		}
	}
	return ""
}
