// Package tether starts the servers of tests and benchmarks so that none outlives them.
package tether

import (
	"os/exec"
	"runtime"
	"syscall"
)

// Start starts a command that is killed when this process dies. enter, unless it is nil, first moves the starting thread
// into a namespace. ended is called with the outcome once a command that started has exited.
func Start(cmd *exec.Cmd, enter func() error, ended func(error)) error {
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	started := make(chan error)
	go func() {
		runtime.LockOSThread() // the signal follows the death of this thread
		var err error
		if enter != nil {
			err = enter()
		}
		if err == nil {
			err = cmd.Start()
		}
		if started <- err; err == nil {
			ended(cmd.Wait())
		}
	}()
	return <-started
}
