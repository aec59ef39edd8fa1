package sprite

import (
	"cmp"
	"context"
	"errors"
	"syscall"
	"time"

	"github.com/hob/hob/internal/capacity"
	"github.com/hob/hob/internal/catalog"
	"github.com/hob/hob/internal/pool"
	"github.com/hob/hob/internal/vm"
)

// CapacityError means that the host has no room for another machine just now.
type CapacityError = capacity.Refusal

const (
	// More saves at once than this only make each slower, and together fill the page cache.
	maxSaves   = 2
	maxUploads = 4

	defaultCreating = 4
)

// housing is how a sprite stands with the host's capacity.
type housing struct {
	ticket      *capacity.Ticket
	unthrottled string         // why its CPU quota is not enforced
	origin      catalog.Origin // of its last machine
	housed      *pool.Guest    // the machine that the ticket follows
	owed        bool           // it has work to go on with, so a refusal only delays it
	displaced   bool           // it was running when it had to give way
	wasAtWork   bool           // at that moment
}

func (m *Manager) openRoom() {
	limits := m.opts.Capacity
	if limits.MaxRunning = m.opts.MaxRunning; limits.MaxCreating == 0 {
		limits.MaxCreating = defaultCreating
	}
	m.room = capacity.New(capacity.Options{Limits: limits, Available: m.opts.AvailableMemory, Pool: m.opts.Pool})
	m.saves, m.uploads, m.resumers = make(chan struct{}, maxSaves), make(chan struct{}, maxUploads), map[Ref]*resumer{}
	// Twice what it needs, or the next start would only have it destroyed again.
	m.opts.Pool.FillOnlyIf(func(bytes int64) bool { return m.room.Spares(2 * bytes) })
}

func ask(ctx context.Context, ticket *capacity.Ticket, r capacity.Request) error {
	err := ticket.Ask(ctx, r)
	if errors.Is(err, capacity.ErrClosed) {
		return errClosing
	}
	return err
}

// admitNew returns room for a sprite that does not exist yet.
func (m *Manager) admitNew(ctx context.Context, image catalog.Image, settings Settings, wait bool) (*capacity.Ticket, error) {
	ticket, shape := m.room.NewTicket(), m.shapeOf(settings)
	pooled := shape == m.opts.Pool.ShapeFor(image) && m.opts.Pool.Serves(image)
	return ticket, ask(ctx, ticket, capacity.Request{Kind: capacity.ForCreate, Bytes: shape.BootBytes(), FromPool: pooled, Patient: wait})
}

// checkPlace spares a full host the taking of a disk, unless it may have writes of it to upload or its head to release.
func (s *sprite) checkPlace() error {
	if err := s.checkWelcome(); err != nil && s.manager.claims.shouldResume(s.currentSettings().ID) {
		return err // taking its disk would lose that mark
	}
	if s.ticket.HasPlace() || s.manager.claims.has(s.currentSettings().ID) {
		return nil
	}
	return cmp.Or(s.checkWelcome(), s.manager.room.CheckPlace())
}

// admit gets room for the sprite's next machine. Its disk is open.
func (s *sprite) admit(ctx context.Context) error {
	if err := s.checkWelcome(); err != nil {
		return err
	}
	return ask(ctx, s.ticket, capacity.Request{Kind: capacity.ForWake, Bytes: s.startBytes()})
}

// startBytes is what the sprite's next machine will take at once.
func (s *sprite) startBytes() int64 {
	var fresh bool
	s.update(func() { fresh = s.fresh })
	var stat syscall.Stat_t
	switch {
	case fresh:
	case s.saved != nil && syscall.Stat(s.saved.draft.RAMPath(), &stat) == nil:
		return stat.Blocks*512 + vm.VMMBytes
	case s.lease != nil && s.lease.Head().Sleeping() != nil:
		return s.lease.Head().Memory.UsedBytes + vm.VMMBytes
	}
	return s.manager.shapeOf(s.currentSettings()).BootBytes()
}

// readmitLocked leaves a paused sprite paused, and fails those who want it, if the host has no place for it to run.
func (s *sprite) readmitLocked() {
	if s.goal != run {
		return
	}
	if err := s.ticket.Rouse(); err != nil {
		s.manager.noteStart(s.untilQuit, FromWarm, time.Now(), err)
		s.failures, s.failure = s.failures+1, err
		s.goal, s.reboot, s.fresh = doze, false, false
	}
}

// accountLocked brings the ticket and the CPU quota into line with the sprite's state.
func (s *sprite) accountLocked() {
	s.throttleLocked()
	if g := s.guest; g != nil && g != s.housed {
		s.housed, s.origin = g, g.Origin
		s.ticket.Attach(func() int64 { return g.Machine.Usage().HostBytes() }, func(was capacity.Phase, urgent bool) { s.giveWay(g, was, urgent) })
		s.owed, s.displaced = false, false
	}
	switch hasPlace := s.ticket.HasPlace(); {
	case s.state == running && !s.evicting:
		s.ticket.Move(capacity.Running)
	case s.state == warm && s.goal == doze:
		s.ticket.Move(capacity.Warm)
	case s.state == warm, s.state == saving, s.state.hasMachine() && (s.evicting || !hasPlace):
		s.ticket.Move(capacity.Leaving)
	case s.state.hasMachine():
		s.ticket.Move(capacity.Moving)
	case hasPlace && (s.state == starting || s.state == restoring):
		s.housed = nil
		s.ticket.Renew(s.manager.shapeOf(s.settings).BootBytes())
	default:
		s.housed = nil
		s.ticket.Move(capacity.Absent)
	}
}

// giveWay makes the sprite cold for the sake of the host's memory, unless it has moved on since it was chosen.
func (s *sprite) giveWay(g *pool.Guest, was capacity.Phase, urgent bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.guest != g:
	case s.retiring, s.mustEndLocked(), was == capacity.Warm && s.goal == run:
		s.accountLocked()
	default:
		if s.goal == run {
			s.displaced = true
			s.wasAtWork = len(s.uses)+len(s.reasons) > 0 || staysAwake(s.settings) || time.Since(s.lastUse) < workWindow
		}
		s.log.Info("giving up memory", "urgent", urgent)
		s.evicting = urgent
		s.wantLocked(rest)
	}
}

// isHeldDownLocked reports whether a request must wait for the machine to be gone, and then ask for room like any other.
func (s *sprite) isHeldDownLocked() bool { return s.leaving || s.evicting && s.state.hasMachine() }

// takeTurn waits for one of a few tokens.
func takeTurn(ctx context.Context, turns chan struct{}) (end func(), err error) {
	select {
	case turns <- struct{}{}:
		return func() { <-turns }, nil
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

// copyInTurn is copyMachine for a sprite that nobody waits to use.
func (s *sprite) copyInTurn(ctx context.Context) (*saved, error) {
	end, err := takeTurn(ctx, s.manager.saves)
	if err != nil {
		return nil, err
	}
	defer end()
	return s.copyMachine(ctx)
}

// sparingly keeps a save out of the page cache if the host has no room for a second copy of the machine.
func (s *sprite) sparingly(to vm.Snapshot) vm.Snapshot {
	to.Uncached = !s.manager.room.Spares(s.guest.Machine.SaveBytes())
	return to
}

// CloseWhileProgressing is Close with no limit but that something gets done in each span of patience. uploaded changes
// whenever the store has taken more.
func (m *Manager) CloseWhileProgressing(patience time.Duration, uploaded func() int64) error {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	go func() {
		defer cancel()
		var before [3]int64
		for progressAt, toldAt := time.Now(), time.Now(); time.Since(progressAt) < patience; {
			now := [...]int64{int64(len(m.everyActive())), int64(m.room.Tenants()), uploaded()}
			if now != before || len(m.saves) > 0 {
				before, progressAt = now, time.Now()
			}
			if time.Since(toldAt) >= 10*time.Second {
				toldAt = time.Now()
				m.opts.Log.Info("saving sprites", "left", now[0], "in_memory", now[1])
			}
			select {
			case <-time.After(time.Second):
			case <-ctx.Done():
				return
			}
		}
	}()
	return m.Close(ctx)
}
