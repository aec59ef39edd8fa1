package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/hob/hob/internal/server"
	"github.com/hob/hob/internal/typed"
)

var (
	errServiceStopped = errors.New("this machine's hob service is not running: start it with `sudo systemctl start hob`, or see why with `journalctl -eu hob`")
	errServiceDown    = errors.New("hob runs on this machine as a service: stop it with `sudo systemctl stop hob`")
)

// localData returns the local server's data folder, and whether systemd runs that server, which hob then never starts.
func localData() (dir string, isService bool, err error) {
	service, isService := server.FindService(nil)
	if !isService {
		dir, err = server.DataDir()
		return dir, false, err
	}
	if _, err := os.ReadDir(service.Data); errors.Is(err, os.ErrPermission) {
		return "", true, fmt.Errorf("hob runs on this machine as a service, and you are not logged in to it. Run:\n"+
			`sudo hob token create "$USER" | hob login %s`, service.URL)
	}
	return service.Data, true, nil
}

func usesService() bool {
	_, ok := server.FindService(nil)
	return ok
}

// readServiceToken takes only a file of the service's own. Root sends what it reads to that server, whose user could
// otherwise link the name to any of root's files.
func readServiceToken(path string) (string, error) {
	const maxToken = 4 << 10
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0)
	if err != nil {
		return "", err
	}
	defer file.Close()
	var own, folder syscall.Stat_t
	if err := errors.Join(syscall.Fstat(int(file.Fd()), &own), syscall.Stat(filepath.Dir(path), &folder)); err != nil {
		return "", err
	}
	if own.Mode&syscall.S_IFMT != syscall.S_IFREG || own.Uid != folder.Uid {
		return "", fmt.Errorf("%s is not a plain file of its folder's owner", path)
	}
	text, err := io.ReadAll(io.LimitReader(file, maxToken))
	return typed.Value(string(text)), err
}

// serviceFindings stands in for checks of the host, which say nothing of the service when another user makes them.
func serviceFindings(cmd *cobra.Command) []finding {
	service, ok := server.FindService(cmd.Flags())
	if !ok {
		return nil
	}
	f := finding{Name: "service", OK: true, Detail: "systemd runs hob here; `sudo hob-as-service doctor` checks this machine as its user"}
	if _, err := os.ReadDir(service.Data); !errors.Is(err, os.ErrPermission) {
		if _, ok := server.Locate(service.Data); !ok {
			return []finding{f, {Name: "server", Detail: errServiceStopped.Error()}}
		}
	}
	return []finding{f}
}

// noteOwnCache comes before a build of some minutes, which the service would not see.
func (a *app) noteOwnCache(cmd *cobra.Command, recipe string) {
	if _, ok := server.FindService(cmd.Flags()); ok && !cmd.Flags().Changed("image-cache") {
		a.note("Warning: this machine's hob service does not read your image cache. To build for it, run: sudo hob-as-service image build %s", recipe)
	}
}
