package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"time"

	"github.com/gofrs/flock"
	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"github.com/hob/hob/client"
	"github.com/hob/hob/internal/server"
	"github.com/hob/hob/internal/typed"
)

const (
	pollInterval = 25 * time.Millisecond
	// maxMute is how long a local server may hold its folder without answering. One that reports progress has no limit.
	maxMute = 2 * time.Minute
	// maxLog is the size at which a start sets the old log aside.
	maxLog = 16 << 20
)

func logPath(dir string) string { return filepath.Join(dir, "server.log") }

func runningLocalServer() (*client.Client, error) {
	dir, _, err := localData()
	if err != nil {
		return nil, err
	}
	running, ok := server.Locate(dir)
	if !ok || running.URL == "" {
		return nil, errNotRunning
	}
	return localClient(dir, running.URL)
}

func localClient(dir, serverURL string) (*client.Client, error) {
	token := cmp.Or(environmentToken(), strings.TrimSpace(os.Getenv("HOB_ADMIN_TOKEN")))
	if token == "" {
		read := typed.ReadValue
		if usesService() {
			read = readServiceToken
		}
		saved, err := read(server.AdminTokenPath(dir))
		if err != nil {
			return nil, fmt.Errorf("there is no token for the local server, so set HOB_TOKEN: %w", err)
		}
		token = saved
	}
	return newClient(serverURL, token)
}

// ensureLocalServer waits for the data folder's server to be ready, and starts one, once, if there is none.
func (a *app) ensureLocalServer(ctx context.Context) (*client.Client, error) {
	dir, isService, err := localData()
	if err != nil {
		return nil, err
	}
	var started *background
	var step string
	for heard := time.Now(); time.Since(heard) < maxMute; {
		running, ok := server.Locate(dir)
		switch {
		case !ok && isService:
			return nil, errServiceStopped
		case !ok && started == nil:
			if started, err = a.startServer(ctx, dir); err != nil {
				return nil, fmt.Errorf("start the local server: %w", err)
			}
			continue
		case !ok && started.hasExited():
			return nil, started.failure()
		case running.URL != "":
			err := health(ctx, running.URL)
			if err == nil {
				if key := server.MasterKeyPath(dir); started != nil && !started.hadKey && exists(key) {
					a.note("hob: back up %s: without it, the sprites' disks cannot be read", key)
				}
				return localClient(dir, running.URL)
			}
			if hasStatus(err, http.StatusServiceUnavailable) {
				heard = time.Now()
				if err.Error() != step && err.Error() != "starting" {
					step = err.Error()
					a.note("hob: %s", step)
				}
			}
		}
		wait := pollInterval
		if step != "" {
			wait *= 4
		}
		if err := sleep(ctx, wait); err != nil {
			return nil, err
		}
	}
	if isService {
		return nil, fmt.Errorf("the hob service has not answered for %s: see `journalctl -eu hob`", maxMute)
	}
	return nil, fmt.Errorf("the local server has not answered for %s: see %s, or stop it with `hob down`", maxMute, logPath(dir))
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func health(ctx context.Context, serverURL string) error {
	c, err := client.New(client.Options{URL: serverURL})
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	return c.Health(ctx)
}

// background is a server that this program started.
type background struct {
	log      string
	logStart int64
	hadKey   bool          // otherwise the server makes one, and says so only in its log
	exited   chan struct{} // closed once state is set
	state    error
}

func (b *background) hasExited() bool {
	select {
	case <-b.exited:
		return true
	default:
		return false
	}
}

// serverFlag is a flag that a failure at the start may name as the remedy.
var serverFlag = regexp.MustCompile(` --(listen|data|mirror|agent|accel|vmm|store|master-key-file)\b`)

// failure quotes the server's last words.
func (b *background) failure() error {
	const quoted = 4 << 10
	said := fmt.Sprint(b.state)
	if log, err := os.Open(b.log); err == nil {
		defer log.Close()
		end, _ := log.Seek(0, io.SeekEnd) // on failure there is nothing to quote
		tail, _ := io.ReadAll(io.NewSectionReader(log, max(b.logStart, end-quoted), quoted))
		if i := strings.LastIndex("\n"+string(tail), "\nhob: "); i >= 0 {
			said = strings.TrimSpace(string(tail[i+len("hob: "):]))
		} else if len(tail) > 0 {
			said += "\n" + strings.TrimSpace(string(tail))
		}
	}
	if flag := serverFlag.FindStringSubmatch(said); flag != nil {
		said += fmt.Sprintf("\nFor a server that starts by itself, --%s is the variable HOB_%s", flag[1], strings.ToUpper(strings.ReplaceAll(flag[1], "-", "_")))
	}
	return fmt.Errorf("the local server stopped: %s\nIts log is %s, and `hob doctor` checks this machine", said, b.log)
}

// startServer returns once a server holds the folder or its own has died. Clients take turns here, so that only
// the first starts one; the others get nil.
func (a *app) startServer(ctx context.Context, dir string) (*background, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, maxMute, fmt.Errorf("it is stuck; see %s", logPath(dir)))
	defer cancel()
	turn := flock.New(filepath.Join(dir, "start.lock"))
	if _, err := turn.TryLockContext(ctx, pollInterval); err != nil {
		return nil, err
	}
	defer turn.Close()
	if _, ok := server.Locate(dir); ok {
		return nil, nil
	}
	a.note("hob: starting a local server in %s (`hob down` stops it)", dir)
	b, err := spawnServer(dir)
	for err == nil && !b.hasExited() {
		if _, ok := server.Locate(dir); ok {
			break
		}
		err = sleep(ctx, pollInterval)
	}
	return b, err
}

func spawnServer(dir string) (*background, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	b := &background{log: logPath(dir), hadKey: exists(server.MasterKeyPath(dir)), exited: make(chan struct{})}
	if info, err := os.Stat(b.log); err == nil && (info.Size() < maxLog || os.Rename(b.log, b.log+".1") != nil) {
		b.logStart = info.Size()
	}
	log, err := os.OpenFile(b.log, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	// A pipe inherited from make or a shell would be held open for the server's life. Linux before 5.11 lacks this call.
	_ = unix.CloseRange(3, math.MaxUint32, unix.CLOSE_RANGE_CLOEXEC)
	cmd := exec.Command(self, "serve", "--data", dir)
	cmd.Stdout, cmd.Stderr = log, log
	cmd.Env = append(os.Environ(), "NOTIFY_SOCKET=") // it must not speak for a systemd unit that ran this client
	if server.MustAvoidService() {
		cmd.Args = append(cmd.Args, "--listen", "127.0.0.1:0")
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	go func() {
		defer close(b.exited)
		b.state = cmp.Or(cmd.Wait(), errors.New("it was told to"))
	}()
	return b, nil
}

func (a *app) downCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "down",
		Short: "Stop the local server",
		Long:  "Stop the server of this machine's data folder, and wait until it has saved every sprite, with its processes.",
		Args:  argCount(0, 0),
		RunE:  func(cmd *cobra.Command, _ []string) error { return a.down(cmd.Context()) },
	}
}

func (a *app) down(ctx context.Context) error {
	dir, isService, err := localData()
	if isService {
		return errServiceDown
	} else if err != nil {
		return err
	}
	if _, err := os.ReadDir(dir); errors.Is(err, os.ErrPermission) {
		return fmt.Errorf("run this as the server's user: %w", err)
	}
	running, ok := server.Locate(dir)
	if !ok {
		a.note("No server is running in %s. HOB_DATA chooses another data folder.", dir)
		return nil
	}
	if running.PID <= 0 {
		return fmt.Errorf("the server in %s runs in another container, or is of another release: stop it where it was started", dir)
	}
	if err := syscall.Kill(running.PID, syscall.SIGTERM); err != nil && !errors.Is(err, syscall.ESRCH) {
		return fmt.Errorf("signal the server (pid %d): %w", running.PID, err)
	}
	for told := time.Now(); ; {
		// The record goes a moment before the lock does, so a PID of 0 is still the same server.
		if now, ok := server.Locate(dir); !ok || now.PID != running.PID && now.PID != 0 {
			if failure := server.LastFailure(dir); !ok && failure != "" {
				return fmt.Errorf("the server in %s stopped, but not cleanly: %s", dir, failure)
			}
			a.note("Stopped the server in %s.", dir)
			return nil
		}
		if time.Since(told) > 10*time.Second {
			told = time.Now()
			a.note("hob: waiting for the server (pid %d) to save its sprites", running.PID)
		}
		if err := sleep(ctx, pollInterval); err != nil {
			return err
		}
	}
}
