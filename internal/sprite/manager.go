// Package sprite is the life of sprites: creating, starting, stopping and deleting them. It knows no HTTP, VMM or
// particular store.
package sprite

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/hob/hob/internal/capacity"
	"github.com/hob/hob/internal/catalog"
	"github.com/hob/hob/internal/disk"
	"github.com/hob/hob/internal/egress"
	"github.com/hob/hob/internal/memory"
	"github.com/hob/hob/internal/policy"
	"github.com/hob/hob/internal/pool"
	"github.com/hob/hob/internal/quota"
	"github.com/hob/hob/internal/usage"
	"github.com/hob/hob/internal/vm"
)

// recordLimit is how long a request waits for the store, within the 30 s that SDKs wait for the request.
const recordLimit = 20 * time.Second

// Options are a Manager's parts. It closes none of them.
type Options struct {
	Catalog *catalog.Catalog
	Disks   *disk.Engine
	Memory  *memory.Shelf
	Booter  *pool.Booter
	Pool    *pool.Pool
	Quotas  *quota.Service // nil for none
	// Egress carries a guest's outbound traffic until ctx ends.
	Egress func(ctx context.Context, guest egress.Guest)
	// Placeholders returns the variables that a sprite's connectors give it, and a channel that is closed when they may
	// have changed. It may be nil, and never waits.
	Placeholders func(policy.Subject) ([]string, <-chan struct{})
	// Inside answers a guest's own requests until its agent has gone. It may be nil.
	Inside func(ctx context.Context, self Self)
	// Feed is told what happens to sprites. It may be nil.
	Feed *Feed
	// Started is told of each try to get a sprite running. It may be nil, and never waits.
	Started func(StartFrom, StartOutcome, time.Duration)

	// Usage meters the machines of sprites and builds. It may be nil.
	Usage *usage.Meter

	// InFleet has the heartbeat list what is awake. Draining is SetDraining from the start.
	InFleet, Draining bool

	HostID       string
	HostName     string
	ClaimsDir    string // a folder of the Manager's own, which outlasts it
	DefaultShape vm.Shape
	MaxMemoryMB  int
	MaxRunning   int
	// Capacity has the other limits, and AvailableMemory measures the host. Without them, memory has no end.
	Capacity        capacity.Limits
	AvailableMemory func() int64

	KeepDeleted     time.Duration
	AutoCheckpoints bool          // for sprites that do not choose
	Idle            time.Duration // of quiet, before a sprite goes warm
	ColdAfter       time.Duration // of being warm

	Log *slog.Logger
}

// Manager runs one host's sprites.
type Manager struct {
	opts      Options
	names     nameLocks
	claims    claims
	reserved  sync.Map // of *reservation, by sprite id
	room      *capacity.Governor
	saves     chan struct{} // one token for each machine that is being copied
	uploads   chan struct{} // and for each copy on its way to the store
	differs   chan struct{} // one token for each machine that compares disks
	notices   *notices
	watches   watches
	clerks    clerks
	known     *lru.Cache[Ref, Info] // for when the store is away
	transfers chan struct{}         // one token for each export or import
	closing   chan struct{}         // closed, under mu, by Close
	owners    sync.WaitGroup
	draining  atomic.Bool

	mu       sync.Mutex
	active   map[Ref]*sprite // every sprite that is not cold
	resumers map[Ref]*resumer
	unsaved  []error // since closing
}

// NewManager returns a Manager that has begun to upload whatever a killed server left in its local logs.
func NewManager(ctx context.Context, opts Options) (*Manager, error) {
	m := &Manager{
		opts: opts, names: nameLocks{held: map[Ref]chan struct{}{}}, claims: claims(opts.ClaimsDir),
		active: map[Ref]*sprite{}, notices: newNotices(), closing: make(chan struct{}),
		transfers: make(chan struct{}, maxTransfers),
		differs:   make(chan struct{}, maxDiffMachines),
	}
	m.known, _ = lru.New[Ref, Info](maxKnown) // fails only for a size below one
	m.openRoom()
	m.SetDraining(opts.Draining)
	if opts.Feed != nil {
		m.owners.Go(m.watchProblems)
	}
	return m, m.recoverAll(ctx)
}

// activate gives a cold sprite an owner. Except at start-up, the caller holds its name.
func (m *Manager) activate(settings Settings, want goal, prepare func(*sprite)) (*sprite, error) {
	m.evictStandIn(settings)
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.IsClosing() {
		return nil, errClosing
	}
	s := &sprite{
		manager: m, log: m.opts.Log.With("sprite", settings.Name),
		settings: settings, goal: want, moved: make(chan struct{}), policyUnshown: hasPolicy(settings),
		historyChanged: make(chan struct{}), uses: map[string]int{}, latecomer: m.isLatecomer(settings.ID),
	}
	s.untilQuit, s.giveUp = context.WithCancel(context.Background())
	s.captures, s.capturing, s.ticket = make(chan *capture), make(chan struct{}, 1), m.room.NewTicket()
	if prepare != nil {
		prepare(s)
	}
	switch {
	case s.guest != nil:
		s.moveLocked(running)
	case s.restoration != nil:
		s.moveLocked(restoring)
	case s.goal == run:
		s.moveLocked(starting)
	default:
		s.moveLocked(syncing)
	}
	m.active[refOf(settings)] = s
	m.remember(Info{Settings: settings})
	m.owners.Go(s.own)
	return s, nil
}

func (m *Manager) find(ref Ref) *sprite {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.active[ref]
}

func (m *Manager) forget(ref Ref) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.active, ref)
}

func (m *Manager) everyActive() []*sprite {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Collect(maps.Values(m.active))
}

func (m *Manager) lookup(ctx context.Context, ref Ref) (Settings, error) {
	ctx, cancel := context.WithTimeout(ctx, recordLimit)
	defer cancel()
	settings, err := m.opts.Catalog.Lookup(ctx, ref.Org, ref.Name)
	return settings, fromCatalog(ref.Name, err)
}

// IsClosing reports whether Close has begun.
func (m *Manager) IsClosing() bool {
	select {
	case <-m.closing:
		return true
	default:
		return false
	}
}

// Close saves every sprite and waits for its disk and memory to reach the store. When ctx ends it stops waiting: what
// the store lacks then stays in the local logs, for the next start.
func (m *Manager) Close(ctx context.Context) error {
	m.mu.Lock()
	if !m.IsClosing() {
		close(m.closing)
	}
	m.mu.Unlock()
	m.room.Close()
	for _, s := range m.everyActive() {
		s.retire(rest)
	}
	defer context.AfterFunc(ctx, func() {
		for _, s := range m.everyActive() {
			s.retire(quit)
		}
	})()
	m.owners.Wait()
	err := errors.Join(m.unsaved...)
	if ctx.Err() != nil {
		err = errors.Join(err, errors.New("some sprites' last writes are not in the store yet; keep the data folder, and the next start will upload them, and reboot those sprites"))
	}
	return err
}
