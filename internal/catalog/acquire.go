package catalog

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"time"

	"github.com/hob/hob/internal/store"
)

const (
	watchEvery = 250 * time.Millisecond
	// maxTakeoverPins keeps the head of a sprite on failing hosts small. The oldest pin goes first.
	maxTakeoverPins = 64
)

// OwnedError is ErrOwned, with the host to ask instead.
type OwnedError struct {
	Sprite           string
	HostID, HostName string
	Doubt            string // why a host that is silent is not taken for dead
}

func (e *OwnedError) Error() string {
	if e.Doubt != "" {
		return fmt.Sprintf("sprite %q is on host %q; %s", e.Sprite, e.HostName, e.Doubt)
	}
	return fmt.Sprintf("sprite %q is in use on host %q; use it there, or stop that host", e.Sprite, e.HostName)
}

// Unwrap returns ErrOwned.
func (e *OwnedError) Unwrap() error { return ErrOwned }

// Acquire makes this host the sprite's only writer, fencing any earlier lease. The epoch rises
// unless this host already owns the head. If another host does, Acquire watches its heartbeat:
// the next beat means ErrOwned, and StaleAfter without one means a takeover. In a fleet its lease
// must be stale too.
func (c *Catalog) Acquire(ctx context.Context, id string) (*Lease, error) {
	lease, err := c.acquire(ctx, id, func() (Head, store.Version, error) {
		head, version, err := c.awaitFree(ctx, id)
		head.LastRunningAt = now()
		return head, version, err
	})
	if err != nil {
		c.doubt(id)
	}
	return lease, err
}

// acquire makes this host the owner of the head that find returns, and asks again if that has changed meanwhile.
func (c *Catalog) acquire(ctx context.Context, id string, find func() (Head, store.Version, error)) (*Lease, error) {
	done, err := c.beginAcquiring(ctx, id)
	if err != nil {
		return nil, err
	}
	defer done()
	var lease *Lease
	err = retryConflicts(ctx, func() error {
		// The heartbeat goes first, or a host that saw it stale could take the head straight back.
		lapses, err := c.showLife(ctx)
		if err != nil {
			return err
		}
		head, version, err := find()
		if err != nil {
			return err
		}
		// Even a head that is already ours is written, so that no late write of an earlier lease can land.
		c.take(&head)
		if version, err = c.writeHead(ctx, &head, version); err != nil {
			return err
		}
		lease = c.grant(head, version, lapses)
		return nil
	})
	if err != nil {
		return nil, err
	}
	if lease.takenFrom != "" {
		c.log.WarnContext(ctx, "took a sprite over from a silent host; writes that it had not uploaded are missing",
			"sprite", lease.Head().Name, "from", lease.takenFrom, "epoch", lease.Head().Epoch)
	}
	return lease, nil
}

// acquisition is the creates and acquires of one sprite that are under way on this host.
// They take turns, so that leases are granted in the order that their heads were written.
type acquisition struct {
	turn turn

	// Guarded by Catalog.mu.
	callers int
	deleted bool // by this host, which had no lease to fence yet
}

func (c *Catalog) beginAcquiring(ctx context.Context, id string) (done func(), err error) {
	c.mu.Lock()
	a := c.acquiring[id]
	if a == nil {
		a = &acquisition{turn: newTurn()}
		c.acquiring[id] = a
	}
	a.callers++
	c.mu.Unlock()
	leave := func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		if a.callers--; a.callers == 0 {
			delete(c.acquiring, id)
		}
	}
	if err := a.turn.take(ctx); err != nil {
		leave()
		return nil, err
	}
	return func() { a.turn.give(); leave() }, nil
}

func (c *Catalog) take(head *Head) {
	if head.Owner != c.hostID {
		if head.Owner != "" {
			head.TakenFrom = head.OwnerName
			head.Pins = withTakeoverPin(head.Pins, Pin{Root: head.Disk, Reason: PinTakeover, Host: head.Owner, Epoch: head.Epoch, At: now()})
		}
		head.Epoch++
	}
	head.Owner, head.OwnerName, head.Lease = c.hostID, c.hostName, rand.Text()
}

func withTakeoverPin(pins []Pin, pin Pin) []Pin {
	pins = append(pins, pin)
	takeovers := 0
	for i, old := range slices.Backward(pins) {
		if old.Reason != PinTakeover {
			continue
		}
		if takeovers++; takeovers > maxTakeoverPins {
			return slices.Delete(pins, i, i+1)
		}
	}
	return pins
}

func (c *Catalog) readLiveHead(ctx context.Context, id string) (Head, store.Version, error) {
	head, version, err := c.readHead(ctx, id)
	if err == nil && head.Deleted {
		err = notFound("sprite", id)
	}
	return head, version, err
}

// awaitFree returns a head that is released, ours, or a dead host's. The head is read before the
// heartbeat, so whatever its owner does after being judged dead makes the takeover's write fail.
func (c *Catalog) awaitFree(ctx context.Context, id string) (Head, store.Version, error) {
	firstSeen := map[string]store.Version{}
	for {
		head, version, err := c.readLiveHead(ctx, id)
		if err != nil || head.Owner == "" || head.Owner == c.hostID {
			return head, version, err
		}
		beat, silence, err := c.watch(ctx, head.Owner)
		if err != nil {
			return head, version, err
		}
		dead, doubt := c.judge(ctx, head.Owner, silence)
		if dead {
			return head, version, nil
		}
		if first, seen := firstSeen[head.Owner]; seen && first != beat || silence >= StaleAfter+leaseSlack {
			return head, version, &OwnedError{Sprite: head.Name, HostID: head.Owner, HostName: head.OwnerName, Doubt: doubt}
		}
		firstSeen[head.Owner] = beat
		if err := sleep(ctx, watchEvery); err != nil {
			return head, version, fmt.Errorf("wait for host %q to give up sprite %q: %w", head.OwnerName, head.Name, err)
		}
	}
}

// sighting is when this host first saw another's heartbeat at a version.
// Remembering it means that a dead host is waited for once, not once per sprite.
type sighting struct {
	version store.Version
	at      time.Time
}

// watch returns the version of a host's heartbeat and how long, at least, it has had it:
// from the end of the first read that showed it to the start of this one, on this host's clock.
func (c *Catalog) watch(ctx context.Context, host string) (beat store.Version, silence time.Duration, err error) {
	start := time.Now()
	if beat, err = c.readBeat(ctx, host); err != nil {
		return "", 0, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if first, seen := c.sightings[host]; seen && first.version == beat {
		return beat, start.Sub(first.at), nil
	}
	c.sightings[host] = sighting{beat, time.Now()}
	return beat, 0, nil
}
