package catalog

import (
	"context"
	"errors"
	"fmt"

	"github.com/hob/hob/internal/store"
)

// Fault is a record that is missing or does not open.
type Fault struct {
	Key    string
	Err    error
	Sprite string // its name, where that is known
}

// LostHead is the fault of a head that something refers to, and that the store lacks.
func LostHead(id string) Fault {
	return Fault{Key: headKey(id), Err: fmt.Errorf("%w: %s is missing from the store", ErrDamaged, headKey(id))}
}

// Dossier is one head with the records that belong to it, as far as they could be read.
type Dossier struct {
	Head    Head
	History History
	Claimed bool // a name leads to it
	Faults  []Fault

	settings  *Settings
	timetable Timetable
}

// IsSprite reports whether the head is, or was, a sprite's and still keeps its disk.
func (d *Dossier) IsSprite() bool { return d.Head.Name != "" && !d.Head.Purged }

// Roots returns every root that the head keeps for itself.
func (d *Dossier) Roots() []string { return Roots(d.Head, d.History) }

// Keys returns the keys of the records that the head needs beside it.
func (d *Dossier) Keys() (keys []string) {
	if d.Head.HistoryKey != "" {
		keys = append(keys, d.Head.HistoryKey)
	}
	keys = append(keys, d.sandboxKeys()...)
	if keys = append(keys, d.alarmKeys()...); len(d.timetable.Schedules) > 0 {
		keys = append(keys, timetableKey(d.Head.Org, d.Head.ID))
	}
	switch head := d.Head; {
	case !d.IsSprite():
		return keys
	case head.Deleted:
		return append(keys, settingsKey(head.Org, head.ID), trashKey(head))
	default:
		return append(keys, settingsKey(head.Org, head.ID), claimKey(head.Org, head.Name))
	}
}

// Dossier reads a head that should exist, from the store and never from memory. Damage is in Faults; an error means
// that the store did not answer.
func (c *Catalog) Dossier(ctx context.Context, id string) (*Dossier, error) {
	for earlier := (*Dossier)(nil); ; {
		d := &Dossier{}
		if _, err := c.readRequired(ctx, headKey(id), &d.Head); err != nil {
			d.Head = Head{ID: id}
			return d, d.note(headKey(id), err)
		}
		// A record that was amiss is a fault only if the head still needs it afterwards.
		if earlier != nil && earlier.Head.HistoryKey == d.Head.HistoryKey && earlier.Head.Deleted == d.Head.Deleted && earlier.Head.Purged == d.Head.Purged {
			return earlier, nil
		}
		if err := c.fill(ctx, d); err != nil {
			return nil, err
		}
		if len(d.Faults) == 0 && (d.Claimed || d.Head.Deleted || !d.IsSprite()) {
			return d, nil
		}
		earlier = d
	}
}

// note keeps damage as a fault, and returns any other error.
func (d *Dossier) note(key string, err error) error {
	if unreadable(err) {
		d.Faults = append(d.Faults, Fault{key, err, d.Head.Name})
		return nil
	}
	return err
}

func (c *Catalog) fill(ctx context.Context, d *Dossier) error {
	head := d.Head
	if d.History = head.Inline; head.HistoryKey != "" {
		if _, err := c.readRequired(ctx, head.HistoryKey, &d.History); d.note(head.HistoryKey, err) != nil {
			return err
		}
	}
	if !d.IsSprite() {
		return nil
	}
	if !head.Deleted {
		holder, _, err := c.readClaim(ctx, head.Org, head.Name)
		if d.Claimed = holder == head.ID; d.note(claimKey(head.Org, head.Name), err) != nil {
			return err
		}
	}
	var err error
	if d.timetable, _, err = c.readTimetable(ctx, head.Org, head.ID); d.note(timetableKey(head.Org, head.ID), err) != nil {
		return err
	}
	// A create that was cut short may have no settings, even once BuryUnclaimed has deleted it.
	read := c.read
	if d.Claimed || head.Deleted && !head.DeletedAt.Equal(head.CreatedAt) {
		read = c.readRequired
	}
	key, settings := settingsKey(head.Org, head.ID), new(Settings)
	if _, err := read(ctx, key, settings); err == nil {
		d.settings = settings
	} else if !errors.Is(err, store.ErrNotFound) {
		return d.note(key, err)
	}
	return nil
}

// HolderOf returns the id that a name leads to, or else the fault of its claim.
func (c *Catalog) HolderOf(ctx context.Context, org, name string) (id string, faults []Fault, err error) {
	id, _, err = c.readClaim(ctx, org, name)
	if unreadable(err) {
		return "", []Fault{{claimKey(org, name), err, name}}, nil
	} else if err == nil && id == "" {
		err = notFound("sprite", name)
	}
	return id, nil, err
}
