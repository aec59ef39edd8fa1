package agent

import (
	"errors"
	"io"
	"os"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hob/hob/internal/guest"
)

const (
	// terminalCapacity is more than the kernel holds between a terminal's two ends.
	terminalCapacity = 128 << 10
	orphanGrace      = 5 * time.Second

	outOfMemoryNotice = "hob: out of memory: the kernel killed a process of this command. Give the sprite more with: hob config update --memory"
)

var copyBuffers = sync.Pool{New: func() any { return new([guest.MaxData]byte) }}

// session is one command and its output. It belongs to the agent, and outlives its clients.
type session struct {
	output  *scrollback
	journal *journal // nil unless detached
	linger  time.Duration
	takesIn bool
	// awaitsOutput has the session last until its pipes have no writer, as under sshd.
	awaitsOutput bool

	// These are set before the session is shared, and stay unset if the command never started.
	streams *stdio
	group   *cgroup
	failure *launchError // why it did not, in that case

	exited   chan struct{} // closed when the command's own process has ended, which sets info.Exit
	finished chan struct{} // closed when all its output is recorded too
	cutShort chan struct{} // closed, under mu, to undo awaitsOutput

	mu       sync.Mutex
	info     guest.Session
	orphaned *time.Timer
	holds    int  // reasons why group cannot be given back yet
	killed   bool // group was sent SIGKILL
}

func (s *session) describe() guest.Session {
	s.mu.Lock()
	defer s.mu.Unlock()
	info := s.info
	info.OutputBytes = s.output.size()
	return info
}

func (s *session) record(kind guest.Kind, data []byte) {
	if s.journal != nil {
		s.journal.append(kind, data)
	}
	s.output.write(kind, data)
	s.touch()
}

func (s *session) touch() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.info.LastActivity = guest.At(time.Now())
}

// complain adds a line of hob's own to the command's stderr.
func (s *session) complain(message string) {
	line, kind := message+"\n", guest.KindStderr
	if s.info.TTY {
		line, kind = message+"\r\n", guest.KindData
	}
	s.record(kind, []byte(line[max(0, len(line)-guest.MaxData):]))
}

// supervise records the command's output until its own process ends. It does not wait for children in the background.
func (s *session) supervise(death <-chan syscall.WaitStatus) {
	var draining sync.WaitGroup
	for _, out := range s.streams.output {
		draining.Add(1)
		go s.pump(out, draining.Done)
	}
	status := <-death
	exit := guest.Exit{Code: uint8(status.ExitStatus())}
	if status.Signaled() {
		exit.Code, exit.Signal = 128+uint8(status.Signal()), uint8(status.Signal())
	}
	exit.OutOfMemory = exit.Code != 0 && s.group.ranOutOfMemory()
	s.setExit(exit)

	if s.awaitsOutput {
		s.closeInput()
		drained := make(chan struct{})
		go func() {
			draining.Wait()
			close(drained)
		}()
		select {
		case <-drained:
		case <-s.cutShort:
		}
	}
	for _, out := range s.streams.output {
		_ = out.file.SetReadDeadline(time.Unix(1, 0))
	}
	draining.Wait()
	if exit.OutOfMemory {
		s.complain(outOfMemoryNotice)
	}
	s.closeInput()
	for _, out := range s.streams.output {
		// Closing now would end a background child at its next write.
		if out.file.SetReadDeadline(time.Time{}) == nil {
			go func() {
				_, _ = io.Copy(io.Discard, out.file)
				_ = out.file.Close()
			}()
		}
	}
}

func (s *session) setExit(exit guest.Exit) {
	s.mu.Lock()
	defer s.mu.Unlock()
	exit.At = guest.At(time.Now())
	s.info.Exit = &exit
	close(s.exited)
}

// pump copies one stream until it ends, or until a deadline says that the command has.
func (s *session) pump(out outlet, done func()) {
	defer done()
	buf := copyBuffers.Get().(*[guest.MaxData]byte)
	defer copyBuffers.Put(buf)
	for {
		n, err := out.file.Read(buf[:])
		if n > 0 {
			s.record(out.kind, buf[:n])
		}
		switch {
		case errors.Is(err, os.ErrDeadlineExceeded):
			s.drain(out, buf[:])
			return
		case err != nil && s.info.TTY && !errors.Is(err, os.ErrClosed):
			// Nothing has the terminal open just now. Closing it would hang up on a command that still runs.
			select {
			case <-s.exited:
				s.drain(out, buf[:])
				return
			case <-time.After(50 * time.Millisecond):
			}
		case err != nil:
			_ = out.file.Close()
			return
		}
	}
}

func (s *session) drain(out outlet, buf []byte) {
	drainPipe(out.file, buf, func(data []byte) { s.record(out.kind, data) })
}

// drainPipe records what the kernel still holds of a stream. The bound stops a background child from prolonging that.
func drainPipe(file *os.File, buf []byte, record func([]byte)) {
	_ = withDescriptor(file, func(fd int) error {
		left, err := unix.FcntlInt(uintptr(fd), unix.F_GETPIPE_SZ, 0)
		if err != nil {
			left = terminalCapacity
		}
		for left > 0 {
			n, err := unix.Read(fd, buf)
			if n <= 0 && !errors.Is(err, unix.EINTR) {
				break
			} else if n > 0 {
				record(buf[:n])
				left -= n
			}
		}
		return nil
	})
}

// closeInput gives the command end-of-file. A terminal has none to give.
func (s *session) closeInput() {
	if s.streams != nil && !s.info.TTY {
		_ = s.streams.input.Close()
	}
}

func (s *session) control(c guest.Control) {
	if c.Signal != 0 {
		s.signal(syscall.Signal(c.Signal))
	}
	if c.Rows > 0 && c.Cols > 0 && s.info.TTY && s.streams != nil && resize(s.streams.input, c.Rows, c.Cols) == nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.info.Rows, s.info.Cols = c.Rows, c.Cols
	}
}

// signal reaches the command's process group, and SIGKILL its whole tree.
func (s *session) signal(sig syscall.Signal) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.info.Exit != nil:
	case sig == unix.SIGKILL:
		s.killTreeLocked()
	default:
		_ = unix.Kill(-s.info.PID, sig)
	}
}

func (s *session) killTreeLocked() {
	s.killed = true
	s.group.signal(unix.SIGKILL)
	if s.info.Exit == nil {
		_ = unix.Kill(-s.info.PID, unix.SIGKILL) // root can leave the cgroup
	}
}

func (s *session) clientCame() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.info.Clients++
	if s.orphaned != nil {
		s.orphaned.Stop()
	}
}

func (s *session) clientLeft() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.info.Clients--; s.info.Clients == 0 && s.linger > 0 && s.info.Exit == nil {
		s.orphaned = time.AfterFunc(s.linger, s.endOrphan)
	}
}

// endOrphan ends the process group of a command whose clients did not come back, even if its leader goes first.
func (s *session) endOrphan() {
	info := s.describe()
	if info.Exit != nil || info.Clients > 0 {
		return
	}
	s.signal(unix.SIGTERM)
	if !awaitCondition(orphanGrace, func() bool { return unix.Kill(-info.PID, 0) != nil }) {
		_ = unix.Kill(-info.PID, unix.SIGKILL)
	}
}
