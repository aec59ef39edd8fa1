package catalog

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/hob/hob/internal/disk"
	"github.com/hob/hob/internal/store"
)

const (
	wasDeleted    = "it was deleted"
	wasReleased   = "it was released"
	wasAbandoned  = "it was abandoned"
	wasReacquired = "it was acquired again under this host's id"
)

// Lease is the right to move one sprite's head. It is safe for concurrent use.
type Lease struct {
	catalog     *Catalog
	takenFrom   string
	fenced      chan struct{}
	writing     turn
	confirmedAt atomic.Uint64 // Catalog.lapses when the head was last known to be ours
	gets, puts  atomic.Int64  // not yet in the head

	mu      sync.Mutex
	head    Head
	version store.Version
	over    string // why the lease ended; empty while it lasts
}

// grant records a head that this host has just written as its own.
func (c *Catalog) grant(head Head, version store.Version, lapses uint64) *Lease {
	lease := &Lease{
		catalog: c, takenFrom: head.TakenFrom, fenced: make(chan struct{}), writing: newTurn(),
		head: head, version: version,
	}
	lease.confirmedAt.Store(lapses)
	c.mu.Lock()
	earlier, deleted := c.leases[head.ID], c.acquiring[head.ID].deleted
	c.leases[head.ID] = lease
	c.mu.Unlock()
	if earlier != nil {
		earlier.fence(wasReacquired)
	}
	if deleted {
		lease.fence(wasDeleted)
	}
	return lease
}

// fenceDeleted fences this host's lease on a sprite, and any that is about to be granted.
func (c *Catalog) fenceDeleted(id string) {
	c.mu.Lock()
	lease := c.leases[id]
	if a := c.acquiring[id]; a != nil {
		a.deleted = true
	}
	c.mu.Unlock()
	if lease != nil {
		lease.fence(wasDeleted)
	}
}

// doubt has this host's lease on a sprite confirmed, after a write that may have ended it.
func (c *Catalog) doubt(id string) {
	if lease := c.leaseOn(id); lease != nil {
		lease.confirmedAt.Store(unconfirmed)
	}
}

func (c *Catalog) leaseOn(id string) *Lease {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.leases[id]
}

// Head returns the head as this lease last wrote or read it.
func (l *Lease) Head() Head {
	head, _, _ := l.state()
	return head
}

// Fenced is closed once this host knows that the sprite was taken or deleted. Its VM must then stop.
// Release and Abandon do not close it.
func (l *Lease) Fenced() <-chan struct{} { return l.fenced }

// TakenFrom names the dead host that the sprite was taken from, whose last writes may be missing.
// It is empty if there was no takeover.
func (l *Lease) TakenFrom() string { return l.takenFrom }

// Publish makes a cut the sprite's disk. After an error it may or may not be, and calling again with
// the same or a later cut is safe. Only ErrFenced, and for this cut a *disk.FloorError, are final.
func (l *Lease) Publish(ctx context.Context, cut disk.Cut) error {
	if err := checkText("root", string(cut.Root)); err != nil {
		return err
	}
	return l.rewrite(ctx, func(head *Head) error {
		// The owner is set again because a Release that reported failure may have landed.
		head.Owner, head.OwnerName, head.TakenFrom, head.LastRunningAt = l.catalog.hostID, l.catalog.hostName, "", now()
		return head.SetDisk(cut)
	}, "")
}

// Count adds to the requests that the head's next write records.
func (l *Lease) Count(gets, puts int64) {
	l.gets.Add(gets)
	l.puts.Add(puts)
}

// Release lets any host acquire the sprite at once. It is safe to call again.
func (l *Lease) Release(ctx context.Context) error {
	err := l.rewrite(ctx, func(head *Head) error {
		head.Owner, head.OwnerName, head.TakenFrom, head.LastRunningAt = "", "", "", now()
		if head.LastOwner = ""; l.catalog.fleet.joined.Load() != nil { // a release from before fleets refuses the field
			head.LastOwner = l.catalog.hostID
		}
		head.Memory = head.Unretired() // even if the disk has moved on from it, for the next start to report
		return nil
	}, wasReleased)
	if _, _, over := l.state(); over == wasReleased {
		l.forget()
		return nil
	}
	return err
}

// Abandon ends the lease without writing, for a host that has writes it could not upload. The head
// stays owned and the heartbeat goes on, so the sprite waits for this host to acquire it again.
func (l *Lease) Abandon() { l.end(wasAbandoned) }

// rewrite applies change to the stored head, for as long as that is this lease's.
// If ending is set, success ends the lease for that reason before any other write can start.
func (l *Lease) rewrite(ctx context.Context, change func(*Head) error, ending string) error {
	if err := l.writing.take(ctx); err != nil {
		return err
	}
	defer l.writing.give()
	return retryConflicts(ctx, func() error {
		head, version, over := l.state()
		if over != "" {
			return fmt.Errorf("sprite %q: %w: %s", head.Name, ErrFenced, over)
		}
		if err := change(&head); err != nil {
			return err
		}
		gets, puts := l.gets.Load(), l.puts.Load()
		head.Requests = Requests{head.Requests.Gets + gets, head.Requests.Puts + puts}
		version, err := l.catalog.writeHead(ctx, &head, version)
		if errors.Is(err, store.ErrConflict) {
			// Not always a rival: it may be an earlier write of ours that seemed to fail.
			if err := l.reread(ctx); err != nil {
				return err
			}
		}
		if err != nil {
			return err
		}
		l.adopt(head, version)
		l.Count(-gets, -puts)
		if ending != "" {
			l.end(ending)
		}
		return nil
	})
}

// reread adopts the stored head if it is still this lease's, and fences the lease if not.
func (l *Lease) reread(ctx context.Context) error {
	ours := l.Head()
	var stored Head
	version, err := l.catalog.readRequired(ctx, headKey(ours.ID), &stored)
	switch {
	case err != nil:
		return err
	case stored.Deleted:
		l.fence(wasDeleted)
	case stored.Lease == ours.Lease:
		l.adopt(stored, version)
	case stored.Epoch != ours.Epoch:
		l.fence(fmt.Sprintf("it has moved from epoch %d to %d (owner %q)", ours.Epoch, stored.Epoch, stored.OwnerName))
	default:
		l.fence(wasReacquired)
	}
	return nil
}

func (l *Lease) state() (head Head, version store.Version, over string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	head = l.head
	head.Pins = slices.Clone(head.Pins)
	return head, l.version, l.over
}

func (l *Lease) adopt(head Head, version store.Version) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.head, l.version = head, version
}

// end reports whether the lease lasted until this call.
func (l *Lease) end(why string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.over != "" {
		return false
	}
	l.over = why
	return true
}

func (l *Lease) fence(why string) {
	l.forget()
	if !l.end(why) {
		return
	}
	close(l.fenced)
	if why != wasDeleted {
		l.catalog.log.Warn("this host lost a sprite", "sprite", l.Head().Name, "reason", why)
	}
}

// forget stops the lease from keeping the heartbeat going.
func (l *Lease) forget() {
	c, id := l.catalog, l.Head().ID
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.leases[id] == l {
		delete(c.leases, id)
	}
}
