//go:build linux

package image

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"time"
)

const (
	maxMicromamba  = 128 << 20
	micromambaTime = 10 * time.Minute
)

// hostInputs returns what layers/extend.sh needs for its downloads. None of it stays in the image.
func (b plan) hostInputs(ctx context.Context, report *reporter) (map[string][]byte, error) {
	if len(b.recipe.layers) == 0 {
		return nil, nil
	}
	files := map[string][]byte{"guest/host/ca.pem": b.mirror.caBundle()}
	origins := map[string]string{
		"conda-channel":    cmp.Or(b.origins.CondaChannel, DefaultCondaChannel),
		"npm-registry":     b.origins.npmRegistry(),
		"cursor-installer": cmp.Or(b.origins.CursorInstaller, DefaultCursorInstaller),
	}
	if b.recipe.name == CodeInterpreter { // no other build is to fail for what $PIP_INDEX_URL holds
		origins["pypi-index"] = cmp.Or(b.origins.PyPIIndex, os.Getenv("PIP_INDEX_URL"), defaultPyPIIndex)
	}
	for name, origin := range origins {
		if err := CheckOrigin(origin); err != nil && origin != NoInstaller {
			return nil, fmt.Errorf("--%s: %w", name, err)
		}
		files["guest/host/"+name] = []byte(origin)
	}
	for _, name := range []string{"resolv.conf", "hosts"} {
		files["guest/host/"+name], _ = os.ReadFile("/etc/" + name) // a host may have neither
	}
	if !slices.ContainsFunc(b.recipe.layers, func(layer string) bool { return b.inputs["guest/layers/"+layer+"/conda"] != nil }) {
		return files, nil
	}
	var err error
	files["guest/host/micromamba"], err = b.micromamba(ctx, report)
	return files, err
}

// micromamba returns the program that installs from conda-forge. It is run only inside the build.
func (b plan) micromamba(ctx context.Context, report *reporter) ([]byte, error) {
	if path, err := exec.LookPath("micromamba"); err == nil && b.origins.Micromamba == "" {
		return readAtMost(path, maxMicromamba)
	}
	from := cmp.Or(b.origins.Micromamba, micromambaRelease)
	report.step("Downloading micromamba from %s", from)
	program, err := b.mirror.download(ctx, from)
	if err != nil {
		return nil, fmt.Errorf("download micromamba: %w; put it on PATH, or give its URL with --micromamba", err)
	}
	return program, nil
}

func (m mirror) download(ctx context.Context, from string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, micromambaTime)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, from, nil)
	if err != nil {
		return nil, err
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(m.caBundle())
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: &tls.Config{RootCAs: roots}, DisableKeepAlives: true}
	reply, err := (&http.Client{Transport: transport}).Do(request)
	if err != nil {
		return nil, err
	}
	defer reply.Body.Close()
	if reply.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s answered %d", from, reply.StatusCode)
	}
	program, err := io.ReadAll(io.LimitReader(reply.Body, maxMicromamba+1))
	switch {
	case err != nil:
		return nil, err
	case len(program) > maxMicromamba:
		return nil, fmt.Errorf("it is larger than %d MiB", maxMicromamba>>20)
	case len(program) < 4 || string(program[:4]) != "\x7fELF":
		return nil, errors.New(from + " is not a Linux program")
	}
	return program, nil
}
