package agent

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hob/hob/internal/guest"
)

const (
	exitCannotRun = 126
	exitNotFound  = 127

	defaultPath = spriteDir + "/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
)

// command is an Exec with every default filled in.
type command struct {
	*guest.Exec
	user    account
	program string
	argv    []string
	env     []string
	dir     string
	// patience is how long a reader may hold up the output. 0 is for ever.
	patience     time.Duration
	awaitsOutput bool
}

func newCommand(image *guest.Boot, user account, exec *guest.Exec) *command {
	c := &command{Exec: exec, user: user, argv: exec.Argv, program: exec.Path, awaitsOutput: exec.SSH != nil && !exec.TTY}
	if len(c.argv) == 0 {
		c.argv = []string{cmp.Or(exec.Path, "bash")}
	}
	c.program = cmp.Or(c.program, c.argv[0])

	base := []string{"PATH=" + defaultPath, "HOME=" + user.home, "USER=" + user.name, "LOGNAME=" + user.name, "SHELL=" + user.shell}
	if exec.TTY {
		base = append(base, "TERM=xterm-256color")
	}
	c.env = mergeEnv(base, image.Env, exec.Env)

	c.dir = resolve(cmp.Or(image.Workdir, user.home, "/"), exec.Dir)
	if exec.Dir == "" && unix.Access(c.dir, unix.F_OK) != nil {
		c.dir = "/"
	}
	return c
}

func (c *command) attributes(streams *stdio, group *cgroup) *syscall.ProcAttr {
	return &syscall.ProcAttr{
		Dir: c.dir, Env: c.env,
		Files: []uintptr{uintptr(streams.child[0]), uintptr(streams.child[1]), uintptr(streams.child[2])},
		Sys: &syscall.SysProcAttr{
			Setsid: true, Setctty: c.TTY, UseCgroupFD: true, CgroupFD: group.fd,
			Credential: &syscall.Credential{Uid: uint32(c.user.uid), Gid: uint32(c.user.gid), Groups: c.user.groups},
		},
	}
}

// resolve returns path, cleaned, taken from dir if it is relative.
func resolve(dir, path string) string {
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(dir, path)
}

// mergeEnv keeps the last value of each variable.
func mergeEnv(layers ...[]string) []string {
	var merged []string
	position := map[string]int{}
	for _, layer := range layers {
		for _, variable := range layer {
			name, _, _ := strings.Cut(variable, "=")
			if i, ok := position[name]; ok {
				merged[i] = variable
			} else {
				position[name] = len(merged)
				merged = append(merged, variable)
			}
		}
	}
	return merged
}

// launchError is why a command never started. It is reported as a shell would: a line on stderr, and an exit code.
type launchError struct {
	code    uint8
	message string
}

func (e *launchError) Error() string { return e.message }

// locate finds the program on the command's own PATH.
func (c *command) locate() (string, error) {
	if strings.Contains(c.program, "/") {
		return c.program, nil
	}
	var search, notExecutable string
	for _, variable := range c.env {
		if value, ok := strings.CutPrefix(variable, "PATH="); ok {
			search = value
		}
	}
	for _, dir := range filepath.SplitList(search) {
		path := filepath.Join(resolve(c.dir, dir), c.program)
		var stat unix.Stat_t
		if unix.Stat(path, &stat) != nil || stat.Mode&unix.S_IFMT != unix.S_IFREG {
			continue
		}
		if stat.Mode&0o111 != 0 {
			return path, nil
		}
		notExecutable = cmp.Or(notExecutable, path)
	}
	if notExecutable != "" {
		return "", &launchError{exitCannotRun, notExecutable + " is not executable; allow it with chmod +x"}
	}
	if c.isConsole() {
		if unix.Access("/bin/sh", unix.X_OK) != nil {
			return "", &launchError{exitNotFound, "this sprite has no shell: neither bash nor /bin/sh; name a program to run"}
		}
		c.argv = append([]string{"sh"}, c.argv[1:]...)
		return "/bin/sh", nil
	}
	return "", &launchError{exitNotFound, c.program + ": command not found"}
}

// isConsole reports whether the command is what clients send when any shell will do.
func (c *command) isConsole() bool {
	return c.program == "bash" && (len(c.Argv) == 0 || len(c.Argv) == 2 && (c.Argv[1] == "-l" || c.Argv[1] == "--login"))
}

// explain turns a failed fork or exec, which does not say which step failed, into its likely cause.
func (c *command) explain(path string, err error) error {
	if info, dirErr := os.Stat(c.dir); dirErr != nil {
		return &launchError{exitCannotRun, fmt.Sprintf("cannot start in %s: %v", c.dir, errors.Unwrap(dirErr))}
	} else if !info.IsDir() {
		return &launchError{exitCannotRun, fmt.Sprintf("cannot start in %s: not a directory", c.dir)}
	}
	switch {
	case errors.Is(err, unix.ENOENT) && unix.Access(resolve(c.dir, path), unix.F_OK) == nil:
		return &launchError{exitNotFound, c.program + ": its interpreter is missing; check its #! line, which must not end in a carriage return"}
	case errors.Is(err, unix.ENOENT):
		return &launchError{exitNotFound, fmt.Sprintf("%s: %v", c.program, err)}
	case errors.Is(err, unix.ENOEXEC):
		return &launchError{exitCannotRun, c.program + " is not a program for this machine; a script needs a #! line"}
	}
	return &launchError{exitCannotRun, fmt.Sprintf("cannot run %s in %s: %v", c.program, c.dir, err)}
}
