package agent

import (
	"context"
	"crypto/rand"
	"slices"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hob/hob/internal/guest"
)

const (
	// maxWatchers leaves some of root's 128 inotify instances to others.
	maxWatchers = 64
	// maxQueued is how many bytes of events a kept watch holds between polls.
	maxQueued = 4 << 20
	// abandonedAfter is how long after its last poll a kept watch may be ended to make room.
	abandonedAfter = 10 * time.Minute
	// catchUpLimit is how long a poll waits for a watch that is behind the kernel.
	catchUpLimit = 5 * time.Second
)

var watchers = watcherSet{places: make(chan struct{}, maxWatchers), kept: map[string]*keptWatch{}}

// watcherSet is the watches that came with a scope.
type watcherSet struct {
	places chan struct{} // one token for each

	mu   sync.Mutex
	kept map[string]*keptWatch
}

// keptWatch outlives its call, and queues its events.
type keptWatch struct {
	stop     context.CancelFunc
	ended    chan struct{}
	failure  error // once it has ended
	polling  sync.Mutex
	marker   int // a file whose event comes after those of all earlier changes
	caughtUp chan struct{}

	mu     sync.Mutex
	events []guest.FileEvent
	queued int
	polled time.Time
}

func (set *watcherSet) serve(ctx context.Context, f files, r *guest.Watch, confine func(func() error) error, s *guest.Stream) error {
	if err := set.takePlace(); err != nil {
		return err
	}
	if r.Kept {
		return replyOn(s)(set.keep(f, r, confine))
	}
	defer func() { <-set.places }()
	return confine(func() error { return f.watch(untilHostLeaves(ctx, s), r, sendingTo(s)) })
}

func (set *watcherSet) takePlace() error {
	for {
		select {
		case set.places <- struct{}{}:
			return nil
		default:
		}
		if set.end(set.findAbandoned()) != nil {
			return guest.Errorf(guest.CodeLimit, "the sprite already has %d watches; stop one first", maxWatchers)
		}
	}
}

func (set *watcherSet) findAbandoned() (oldest string) {
	set.mu.Lock()
	defer set.mu.Unlock()
	before := time.Now().Add(-abandonedAfter)
	for id, w := range set.kept {
		w.mu.Lock()
		if w.polled.Before(before) {
			oldest, before = id, w.polled
		}
		w.mu.Unlock()
	}
	return oldest
}

// keep takes over the caller's place.
func (set *watcherSet) keep(f files, r *guest.Watch, confine func(func() error) error) (guest.Watcher, error) {
	marker, err := unix.MemfdCreate("watch", unix.MFD_CLOEXEC)
	if err != nil {
		<-set.places
		return guest.Watcher{}, err
	}
	ctx, stop := context.WithCancel(context.Background())
	w := &keptWatch{stop: stop, ended: make(chan struct{}), marker: marker, caughtUp: make(chan struct{}, 1), polled: time.Now()}
	armed := make(chan struct{})
	sink := watchSink{
		armed: func([]string) error { close(armed); return nil }, event: w.add,
		marker: "/proc/self/fd/" + strconv.Itoa(marker), marked: w.caughtUp,
	}
	go func() {
		defer close(w.ended)
		w.failure = confine(func() error { return f.watch(ctx, r, sink) })
	}()
	select {
	case <-armed:
	case <-w.ended:
		set.release(w)
		return guest.Watcher{}, w.failure
	}
	id := rand.Text()
	set.mu.Lock()
	defer set.mu.Unlock()
	set.kept[id] = w
	return guest.Watcher{ID: id}, nil
}

func (w *keptWatch) add(event guest.FileEvent) error {
	const overhead, entryOverhead = 64, 256
	size := overhead + len(event.Path) + len(event.Name)
	if entry := event.Entry; entry != nil {
		size += entryOverhead + len(entry.Path) + 2*len(entry.Target)
		for _, a := range entry.Detail.Attributes {
			size += overhead + len(a.Name) + len(a.Value)
		}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.queued += size; w.queued > maxQueued {
		return errEventsLost
	}
	w.events = append(w.events, event)
	return nil
}

var errNoWatcher = guest.Errorf(guest.CodeNoWatcher, "there is no such watcher: it was stopped, or the sprite has rebooted")

// poll tells why a watch has ended once it has given all that it had.
func (set *watcherSet) poll(ctx context.Context, id string, s *guest.Stream) error {
	set.mu.Lock()
	w := set.kept[id]
	set.mu.Unlock()
	if w == nil {
		return errNoWatcher
	}
	failure := w.catchUp(ctx)
	w.mu.Lock()
	events := w.events
	w.events, w.queued, w.polled = nil, 0, time.Now()
	w.mu.Unlock()
	if len(events) == 0 && failure != nil {
		return failure
	}
	err := s.Send(guest.KindReply, guest.Empty{})
	for batch := range slices.Chunk(events, detailedBatch) {
		if err == nil {
			err = s.Send(guest.KindEvent, batch)
		}
	}
	if err != nil {
		return err
	}
	return s.Send(guest.KindEnd, nil)
}

func (w *keptWatch) catchUp(ctx context.Context) error {
	w.polling.Lock()
	defer w.polling.Unlock()
	if w.marker < 0 {
		return errNoWatcher
	}
	select {
	case <-w.caughtUp: // of a poll that gave up
	default:
	}
	if err := unix.Fchmod(w.marker, 0o644); err != nil {
		return err
	}
	select {
	case <-w.ended:
		return w.failure
	case <-w.caughtUp:
	case <-ctx.Done():
	case <-time.After(catchUpLimit):
	}
	return nil
}

func (set *watcherSet) end(id string) error {
	set.mu.Lock()
	w := set.kept[id]
	delete(set.kept, id)
	set.mu.Unlock()
	if w == nil {
		return errNoWatcher
	}
	set.release(w)
	return nil
}

func (set *watcherSet) release(w *keptWatch) {
	w.stop()
	w.polling.Lock()
	defer w.polling.Unlock()
	_ = unix.Close(w.marker)
	w.marker = -1
	<-set.places
}
