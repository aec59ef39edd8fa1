package agent

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hob/hob/internal/guest"
)

const (
	// maxRemembered is how many ended sessions keep their scrollback, for a client that comes back late.
	maxRemembered  = 16
	maxCommandText = 4096
)

// sessions is the table of a sprite's commands.
type sessions struct {
	reaper   *reaper
	groups   cgroups
	freezer  freezer
	journals journals

	abandoned chan struct{} // closed when the sprite begins to stop; no exit is reported after that
	abandon   func()

	mu     sync.Mutex
	lastID uint64
	live   map[uint64]*session
	ended  []*session
}

func newSessions(r *reaper) *sessions {
	t := &sessions{reaper: r, journals: journalDir, live: map[uint64]*session{}, abandoned: make(chan struct{})}
	t.abandon = sync.OnceFunc(func() { close(t.abandoned) })
	return t
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// start runs a command. The cursor is at its first byte, and the caller must leave it.
func (t *sessions) start(ctx context.Context, c *command) (s *session, from *cursor, err error) {
	now := guest.At(time.Now())
	text := strings.Join(c.argv, " ")
	s = &session{
		output: newScrollback(guest.ScrollbackSize), linger: c.Linger, takesIn: c.Stdin, awaitsOutput: c.awaitsOutput, holds: 1,
		exited: make(chan struct{}), finished: make(chan struct{}), cutShort: make(chan struct{}),
		info: guest.Session{
			Command: text[:min(len(text), maxCommandText)], Dir: c.dir[:min(len(c.dir), maxCommandText)],
			TTY: c.TTY, Rows: c.Rows, Cols: c.Cols, Detached: c.Detach, Created: now, LastActivity: now,
		},
	}
	s.output.patience = c.patience
	from = s.output.follow(0)
	// The freezer's lock also starts sessions one at a time.
	waitErr := t.freezer.whileThawed(ctx, func() { err = t.launch(s, c) })
	return s, from, errors.Join(waitErr, err)
}

func (t *sessions) launch(s *session, c *command) (err error) {
	if s.info.ID, err = t.nextID(); err != nil {
		return err
	}
	if c.Detach {
		if s.journal, err = t.journals.create(s.info, c.Series, t.isLive); err != nil {
			return err
		}
	}
	death, err := t.spawn(s, c)
	if err != nil {
		failure, ok := errors.AsType[*launchError](err)
		if !ok {
			failure = &launchError{exitCannotRun, "cannot run " + c.program + ": " + err.Error()}
		}
		s.failure = failure
		s.complain("hob: " + failure.message)
		s.setExit(guest.Exit{Code: failure.code})
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.live[s.info.ID] = s
	go func() {
		if death != nil {
			s.supervise(death)
		}
		t.retire(s)
	}()
	return nil
}

func (t *sessions) nextID() (uint64, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if isClosed(t.abandoned) {
		return 0, errStopping
	}
	if len(t.live) >= guest.MaxSessions {
		return 0, guest.Errorf(guest.CodeLimit, "the sprite already runs %d commands; kill some, or wait for them", guest.MaxSessions)
	}
	t.lastID = t.lastIDLocked() + 1
	return t.lastID, nil
}

func (t *sessions) lastIDLocked() uint64 {
	if t.lastID == 0 {
		t.lastID = t.journals.lastID()
	}
	return t.lastID
}

// saveLastID keeps an id from before a restart from naming another command after it.
func (t *sessions) saveLastID() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.journals.saveLastID(t.lastID)
}

func (t *sessions) spawn(s *session, c *command) (<-chan syscall.WaitStatus, error) {
	path, err := c.locate()
	if err != nil {
		return nil, err
	}
	streams, err := openStdio(c)
	if err != nil {
		return nil, err
	}
	defer streams.closeChildEnds()
	if s.group, err = t.groups.take(); err != nil {
		streams.closeAgentEnds()
		return nil, err
	}
	pid, death, err := t.reaper.start(path, c.argv, c.attributes(streams, s.group))
	if err != nil {
		streams.closeAgentEnds()
		s.killed = true // the cgroup may be what is broken, so do not lend it again
		return nil, c.explain(path, err)
	}
	s.info.PID, s.streams = pid, streams
	return death, nil
}

// retire publishes a session's end. It leaves the list first, so that no client sees its exit and then finds it there.
func (t *sessions) retire(s *session) {
	if s.journal != nil {
		s.journal.close(s.describe(), !isClosed(t.abandoned))
	}
	t.mu.Lock()
	delete(t.live, s.info.ID)
	if t.ended = append(t.ended, s); len(t.ended) > maxRemembered {
		t.ended = slices.Delete(t.ended, 0, 1)
	}
	t.mu.Unlock()
	close(s.finished)
	s.output.close()
	// Tidying up waits until the exit is on its way to the client.
	time.AfterFunc(time.Millisecond, func() { t.release(s) })
}

func (t *sessions) release(s *session) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.holds--; s.holds == 0 && s.group != nil {
		t.groups.giveBack(s.group, !s.killed)
	}
}

func (t *sessions) isLive(id uint64) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.live[id] != nil
}

// find returns a live or remembered session.
func (t *sessions) find(id uint64) (*session, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if s := t.live[id]; s != nil {
		return s, nil
	}
	if i := slices.IndexFunc(t.ended, func(s *session) bool { return s.info.ID == id }); i >= 0 {
		return t.ended[i], nil
	}
	if id > 0 && id <= t.lastIDLocked() {
		return nil, errEnded(id)
	}
	return nil, guest.Errorf(guest.CodeNoSession, "there is no session %d; sessions end when the sprite restarts", id)
}

func errEnded(id uint64) error { return guest.Errorf(guest.CodeEnded, "session %d has ended", id) }

func (t *sessions) running() []*session {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Collect(maps.Values(t.live))
}

func (t *sessions) hangUpTerminals() {
	for _, s := range t.running() {
		if s.info.TTY {
			s.signal(unix.SIGHUP)
		}
	}
}

func (t *sessions) list(r *guest.ListSessions, stream *guest.Stream) error {
	found := map[uint64]guest.Session{}
	for _, s := range t.running() {
		found[s.info.ID] = s.describe()
	}
	if r.All {
		for _, id := range t.journals.ids() {
			if len(r.Among) > 0 && !slices.Contains(r.Among, id) {
				continue
			}
			if s, err := t.find(id); err == nil {
				found[id] = s.describe()
			} else if info, err := t.journals.describe(id); err == nil {
				found[id] = info
			}
		}
	}
	if err := stream.Send(guest.KindReply, guest.Empty{}); err != nil {
		return err
	}
	sorted := slices.SortedFunc(maps.Values(found), func(a, b guest.Session) int { return cmp.Compare(a.ID, b.ID) })
	for batch := range slices.Chunk(sorted, 64) {
		if err := stream.Send(guest.KindEvent, batch); err != nil {
			return err
		}
	}
	return stream.Send(guest.KindEnd, nil)
}
