package catalog

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/hob/hob/internal/store"
)

// Delete buries a sprite and frees its name, whoever owns it and even if its records are damaged.
// The tombstone keeps its roots, and the settings stay, until a Purge, which is due after keep. A lease on this host is fenced at once;
// one elsewhere, at its next write. The id is empty if damage left no trace of it.
func (c *Catalog) Delete(ctx context.Context, org, name string, keep time.Duration) (id string, err error) {
	id, version, err := c.readClaim(ctx, org, name)
	switch {
	case errors.Is(err, ErrDamaged):
		if id, err = c.buryByName(ctx, org, name, keep); err == nil {
			err = c.freeName(ctx, org, name, version)
		}
	case err == nil && id == "":
		return "", notFound("sprite", name)
	case err == nil:
		// The tombstone commits. Dying after it leaves a claim that every reader treats as free.
		if err = c.bury(ctx, Head{ID: id, Org: org, Name: name}, keep); err == nil {
			c.dropDeadClaim(ctx, org, name, version)
		}
	}
	if err != nil {
		return "", fmt.Errorf("delete sprite %q: %w", name, err)
	}
	return id, nil
}

// bury makes a head a tombstone. If the stored one is damaged, what is known stands in for it.
func (c *Catalog) bury(ctx context.Context, known Head, keep time.Duration) error {
	// The entry goes first: dying after it leaves one on a live sprite, which every reader passes over.
	if _, err := c.write(ctx, trashKey(known), vacant{}, store.Condition{}); err != nil {
		return err
	}
	err := retryConflicts(ctx, func() error {
		var head Head
		version, err := c.readRequired(ctx, headKey(known.ID), &head)
		if errors.Is(err, ErrDamaged) {
			head = known
			if lease := c.leaseOn(known.ID); lease != nil {
				head = lease.Head()
			}
		} else if err != nil || head.Deleted {
			return err
		}
		return c.writeTombstone(ctx, head, version, keep)
	})
	if err != nil {
		c.doubt(known.ID)
		return err
	}
	c.fenceDeleted(known.ID)
	return nil
}

func (c *Catalog) writeTombstone(ctx context.Context, head Head, version store.Version, keep time.Duration) error {
	head.Owner, head.OwnerName = "", ""
	head.Deleted, head.DeletedAt, head.KeepUntil = true, now(), now().Add(keep)
	_, err := c.writeHead(ctx, &head, version)
	if err != nil {
		return err
	}
	if !head.Purged { // a create that is undone was never counted
		c.tallies.add(head.Org, -1)
	}
	c.dropSandboxEntry(ctx, head)
	return nil
}

// buryByName reads every head to find a sprite whose claim is damaged. Creates that were cut short
// left heads with the same name: all are buried, and the one last in use is returned.
func (c *Catalog) buryByName(ctx context.Context, org, name string, keep time.Duration) (id string, err error) {
	var latest Head
	for entry, err := range c.store.List(ctx, headsPrefix, "") {
		if err != nil {
			return "", err
		}
		head, err := c.Head(ctx, strings.TrimPrefix(entry.Key, headsPrefix))
		if err != nil && !unreadable(err) && !errors.Is(err, ErrNotFound) {
			return "", err
		}
		if head.Org != org || head.Name != name || head.Deleted {
			continue
		}
		if err := c.bury(ctx, head, keep); err != nil {
			return "", err
		}
		if !head.LastRunningAt.Before(latest.LastRunningAt) {
			latest = head
		}
	}
	return latest.ID, nil
}
