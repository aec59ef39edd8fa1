package image

import (
	"cmp"
	"errors"
	"net/url"
	"os"
	"strings"
)

const (
	// DefaultCondaChannel is conda-forge.
	DefaultCondaChannel = "https://conda.anaconda.org/conda-forge"
	// DefaultCursorInstaller is the script that Cursor's maker publishes.
	DefaultCursorInstaller = "https://cursor.com/install"
	// NoInstaller stands in place of an installer's URL to leave its program out.
	NoInstaller = "none"

	defaultNPMRegistry = "https://registry.npmjs.org"
	defaultPyPIIndex   = "https://pypi.org/simple"
	micromambaRelease  = "https://github.com/mamba-org/micromamba-releases/releases/latest/download/micromamba-linux-64"
)

// Origins are where a build gets the programs that Debian lacks. They leave no setting in the image, and a server
// finds a build whatever its origins were. The zero value works.
type Origins struct {
	// CondaChannel is conda-forge or a mirror of it. Default: DefaultCondaChannel.
	CondaChannel string
	// NPMRegistry defaults to $npm_config_registry, and then to npm's own.
	NPMRegistry string
	// PyPIIndex defaults to $PIP_INDEX_URL, and then to PyPI's own.
	PyPIIndex string
	// Micromamba is the URL of that program. Default: the one on $PATH, or else its maker's newest release.
	Micromamba string
	// CursorInstaller is the URL of a bash script, or NoInstaller. Default: DefaultCursorInstaller.
	CursorInstaller string
}

func (o Origins) npmRegistry() string {
	return cmp.Or(o.NPMRegistry, os.Getenv("npm_config_registry"), os.Getenv("NPM_CONFIG_REGISTRY"), defaultNPMRegistry)
}

// CheckOrigin refuses a login, which package managers would write into the image. It never quotes the value.
func CheckOrigin(value string) error {
	u, err := url.Parse(value)
	switch {
	case err != nil, u.Scheme != "http" && u.Scheme != "https", u.Host == "", strings.ContainsAny(value, " \t"):
		return errors.New("use an http or https URL")
	case u.User != nil:
		return errors.New("use a URL without a login, which would end up in the image")
	}
	return nil
}
