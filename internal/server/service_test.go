package server

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/spf13/pflag"
)

func TestTheServiceIsLocalUnlessTheUserHasAServer(t *testing.T) {
	const booted, enabled, running = "run/systemd/system", "etc/systemd/system/multi-user.target.wants/hob.service", "run/hob"
	usual := Service{Data: "/var/lib/hob", URL: "http://127.0.0.1:7788"}
	for name, c := range map[string]struct {
		files                   []string
		toml, variable, setting string
		want                    Service
	}{
		"not installed":            {files: []string{booted}},
		"enabled and stopped":      {files: []string{booted, enabled}, want: usual},
		"enabled without systemd":  {files: []string{enabled}},
		"started by hand":          {files: []string{booted, running}, want: usual},
		"moved":                    {files: []string{running}, toml: "data = '/srv/hob'\nlisten = ':443'", want: Service{"/srv/hob", "http://127.0.0.1:443"}},
		"on one address":           {files: []string{running}, toml: "listen = '[::1]:80'", want: Service{usual.Data, "http://[::1]:80"}},
		"with a bad file":          {files: []string{running}, toml: "data = ", want: usual},
		"with a bad address":       {files: []string{running}, toml: "listen = 'x'", want: usual},
		"the user has sprites":     {files: []string{running, "home/.local/share/hob/host.json"}},
		"the user's server failed": {files: []string{running, "home/.local/share/hob/server.lock"}, want: usual},
		"the user has settings":    {files: []string{running, "home/.config/hob/server.toml"}},
		"the user names a folder":  {files: []string{running}, variable: "HOB_DATA"},
		"the user names a port":    {files: []string{running}, variable: "HOB_LISTEN"},
		"the user names a store":   {files: []string{running}, setting: "store"},
		"the user names a mirror":  {files: []string{running}, setting: "mirror", want: usual},
	} {
		t.Run(name, func(t *testing.T) {
			root := configHome(t, "")
			t.Setenv("HOME", filepath.Join(root, "home"))
			t.Setenv(cmp.Or(c.variable, "HOB_POOL"), "1")
			files := map[string]string{"etc/hob/server.toml": c.toml}
			for _, path := range c.files {
				files[path] = ""
			}
			flags := pflag.NewFlagSet("doctor", pflag.ContinueOnError)
			AddConfigFlags(flags)
			err := flags.Set(cmp.Or(c.setting, "pool"), "1")
			for path, text := range files {
				path = filepath.Join(root, path)
				err = errors.Join(err, os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(text), 0o644))
			}
			if err != nil {
				t.Fatal(err)
			}
			if got, found := findService(root, flags); got != c.want || found != (c.want != Service{}) {
				t.Errorf("got %+v, %t; want %+v", got, found, c.want)
			}
			if want := !slices.Contains([]string{"not installed", "enabled without systemd", "the user names a port"}, name); mustAvoidService(root) != want {
				t.Errorf("mustAvoidService is not %t", want)
			}
		})
	}
}
