package agent

import (
	"context"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hob/hob/internal/guest"
)

// reapLimit is how long the answer to a SIGKILL waits for the PID to be gone.
const reapLimit = 2 * time.Second

// process is a session that Spawn started.
type process struct {
	guest.Process
	session *session
	feeding chan struct{} // holds a token during a Feed
}

// signal reaches the process alone. What it put in the background lives on, but no longer prolongs the session.
func (p *process) signal(sig syscall.Signal) {
	s := p.session
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.info.Exit == nil {
		_ = unix.Kill(p.PID, sig)
	}
	if !isClosed(s.cutShort) {
		close(s.cutShort)
	}
}

func (p *process) nudge(r *guest.Nudge) error {
	s := p.session
	resizes := r.Rows > 0 && r.Cols > 0
	switch isTerminal := s.describe().TTY; {
	case r.CloseInput && isTerminal:
		return guest.Errorf("ENOTSUP", "process %d has a terminal, whose input cannot be closed; send it Ctrl+D (0x04)", p.PID)
	case resizes && !isTerminal:
		return guest.Errorf("ENOTTY", "process %d has no terminal to resize", p.PID)
	case r.CloseInput:
		s.closeInput()
	}
	s.control(guest.Control{Rows: r.Rows, Cols: r.Cols})
	if r.Signal != 0 {
		p.signal(syscall.Signal(r.Signal))
	}
	if r.Signal == int(unix.SIGKILL) {
		select {
		case <-s.finished:
		case <-time.After(reapLimit):
		}
	}
	return nil
}

func (p *process) feed(ctx context.Context, r *guest.Feed, stream *guest.Stream) error {
	switch isTerminal := p.session.describe().TTY; {
	case r.TTY && !isTerminal:
		return guest.Errorf("ENOTTY", "process %d has no terminal; send the input to its stdin", p.PID)
	case !r.TTY && isTerminal:
		return guest.Errorf("ENOTSUP", "process %d has a terminal; send the input to that", p.PID)
	case !p.session.takesIn:
		return guest.Errorf("EPIPE", "process %d was started without stdin; enable that to send it input", p.PID)
	}
	select {
	case p.feeding <- struct{}{}:
		defer func() { <-p.feeding }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if err := stream.Send(guest.KindReply, guest.Empty{}); err != nil {
		return err
	}
	for {
		f, err := stream.Receive()
		if err != nil || f.Kind == guest.KindEnd {
			return err
		}
		if f.Kind == guest.KindData && !p.session.writeInput(ctx, f.Payload) {
			return guest.Errorf("EPIPE", "the input of process %d is closed", p.PID)
		}
	}
}
