package server

import (
	"cmp"
	"net"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/pflag"
)

// Service is the server that systemd runs for the whole machine, as deploy/hob.service lays it out.
type Service struct {
	Data string
	URL  string // for clients on this machine
}

// FindService returns the service if it is this user's local server: systemd has it enabled or running, and the user
// has chosen no server of their own. A second server would only fight it for the port. flags may be nil.
func FindService(flags *pflag.FlagSet) (Service, bool) { return findService("/", flags) }

// MustAvoidService reports whether a user's own server would want the default port on a machine that has the service.
func MustAvoidService() bool { return mustAvoidService("/") }

func mustAvoidService(root string) bool {
	listen := settingNamed("listen")
	file, _ := findConfigFile(nil) // the server reports a bad one
	_, inFile, _ := file.lookup(listen)
	return hasService(root) && !inFile && os.Getenv(listen.variable()) == ""
}

func hasService(root string) bool {
	has := func(path string) bool {
		_, err := os.Stat(filepath.Join(root, path))
		return err == nil
	}
	return has("run/hob") || has("run/systemd/system") && has("etc/systemd/system/multi-user.target.wants/hob.service")
}

func findService(root string, flags *pflag.FlagSet) (Service, bool) {
	if !hasService(root) || hasOwnServer(flags) {
		return Service{}, false
	}
	// A file that is closed to this user, or wrong, leaves the defaults. The service itself reports the mistake.
	var c Config
	path := filepath.Join(root, "etc/hob/server.toml")
	if text, err := os.Open(path); err == nil {
		defer text.Close()
		file, _ := parseConfigFile(path, text)
		_, _ = settingNamed("data").load(&c, nil, file), settingNamed("listen").load(&c, nil, file)
	}
	if checkListen(c.Listen) != nil {
		c.Listen = settingNamed("listen").fallback
	}
	host, port, _ := net.SplitHostPort(c.Listen)
	if host == "" || net.ParseIP(host).IsUnspecified() {
		host = "127.0.0.1"
	}
	return Service{Data: cmp.Or(c.Data, "/var/lib/hob"), URL: "http://" + net.JoinHostPort(host, port)}, true
}

func hasOwnServer(flags *pflag.FlagSet) bool {
	isChosen := func(name string) bool {
		return flags != nil && flags.Changed(name) || os.Getenv(settingNamed(name).variable()) != ""
	}
	if file, err := findConfigFile(flags); err != nil || file.path != "" || slices.ContainsFunc([]string{"data", "listen", "store"}, isChosen) {
		return true
	}
	data, err := defaultDataDir()
	if err == nil {
		_, err = os.Stat(filepath.Join(data, hostFile))
	}
	return err == nil
}
