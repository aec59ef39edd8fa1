package agent

import (
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hob/hob/internal/guest"
)

// How long, and of how many processes, the exit is kept for a reader that comes late.
const (
	exitsKeptFor = 30 * time.Second
	maxExitsKept = 1024
)

// processes is the table of the sessions that Spawn started.
type processes struct {
	mu      sync.Mutex
	running []*process // oldest first, as are the exits
	exits   []lateExit
}

type lateExit struct {
	tag  string
	info guest.Session
	at   time.Time
}

func (t *processes) add(r *guest.Spawn, s *session) {
	p := &process{Process: r.Process, session: s, feeding: make(chan struct{}, 1)}
	p.PID = s.describe().PID
	t.mu.Lock()
	defer t.mu.Unlock()
	t.running = append(t.running, p)
	go func() {
		if r.Timeout > 0 {
			defer time.AfterFunc(r.Timeout, func() { p.signal(unix.SIGKILL) }).Stop()
		}
		<-s.finished
		t.mu.Lock()
		defer t.mu.Unlock()
		t.sweepLocked()
	}()
}

// sweepLocked forgets all but the exit of what has finished. Each look at the table begins with it, so that no client
// sees an exit and then finds the process live.
func (t *processes) sweepLocked() {
	now := time.Now()
	t.running = slices.DeleteFunc(t.running, func(p *process) bool {
		if !isClosed(p.session.finished) {
			return false
		}
		info := p.session.describe()
		info.Command, info.Dir = "", ""
		t.exits = append(t.exits, lateExit{p.Tag, info, now})
		return true
	})
	for len(t.exits) > maxExitsKept || len(t.exits) > 0 && now.Sub(t.exits[0].at) > exitsKeptFor {
		t.exits = t.exits[1:]
	}
}

func selects(which guest.Selector, pid int, tag string) bool {
	return which.PID == pid || which.PID == 0 && which.Tag != "" && which.Tag == tag
}

func (t *processes) live(which guest.Selector) (*process, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.sweepLocked()
	for _, p := range slices.Backward(t.running) {
		if selects(which, p.PID, p.Tag) {
			return p, nil
		}
	}
	if which.Tag != "" {
		return nil, guest.Errorf(guest.CodeNoSession, "process with tag %q not found", which.Tag)
	}
	return nil, guest.Errorf(guest.CodeNoSession, "process with pid %d not found", which.PID)
}

func (t *processes) endedLately(which guest.Selector) (guest.Session, bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.sweepLocked()
	for _, exit := range slices.Backward(t.exits) {
		if selects(which, exit.info.PID, exit.tag) {
			return exit.info, true
		}
	}
	return guest.Session{}, false
}

func (t *processes) list(stream *guest.Stream) error {
	t.mu.Lock()
	t.sweepLocked()
	running := slices.Clone(t.running)
	t.mu.Unlock()
	if err := stream.Send(guest.KindReply, guest.Empty{}); err != nil {
		return err
	}
	// One at a time, since each may be nearly as long as a message can be.
	for _, p := range running {
		if err := stream.Send(guest.KindEvent, []guest.Process{p.Process}); err != nil {
			return err
		}
	}
	return stream.Send(guest.KindEnd, nil)
}
