package catalog

import (
	"context"
	"fmt"
	"iter"
	"strconv"
	"strings"
	"time"

	"github.com/hob/hob/internal/store"
)

const alarmsPrefix = "alarms/"

// What an alarm is for.
const (
	ExpiryAlarm   = "expiry"
	ScheduleAlarm = "schedule"
	SandboxAlarm  = "sandbox"
)

// Errand is a reason to look at one sprite.
type Errand struct{ Kind, Org, Name, ID string }

// Alarm is an entry in the index of what falls due. It is written before the record that it stands for, and is only a
// reminder: that record says what to do, if anything.
type Alarm struct {
	Errand
	At      time.Time
	Written time.Time
}

func errandOf(kind string, s Settings) Errand { return Errand{kind, s.Org, s.Name, s.ID} }

// key sorts by time, so that a listing can stop at the first alarm that is not due.
func (a Alarm) key() string {
	return fmt.Sprintf("%s%012d.%s.%s.%s.%s", alarmsPrefix, a.At.Unix(), a.Kind, a.Org, a.Name, a.ID)
}

func parseAlarm(entry store.Entry) (Alarm, bool) {
	parts := strings.SplitN(strings.TrimPrefix(entry.Key, alarmsPrefix), ".", 5)
	seconds, err := strconv.ParseInt(parts[0], 10, 64)
	if err != nil || len(parts) != 5 {
		return Alarm{}, false
	}
	alarm := Alarm{Errand{parts[1], parts[2], parts[3], parts[4]}, time.Unix(seconds, 0), entry.Modified}
	return alarm, alarm.key() == entry.Key
}

// OnAlarm names the function that hears of each alarm that this host sets. It must not block.
func (c *Catalog) OnAlarm(hear func(Alarm)) { c.onAlarm.Store(&hear) }

// SetAlarm rounds at up to a second that is still to come, because an alarm that is due may be being cleared.
func (c *Catalog) SetAlarm(ctx context.Context, errand Errand, at time.Time) error {
	written := time.Now()
	alarm := Alarm{errand, time.Unix(max(at.Add(time.Second-1).Unix(), written.Unix()+1), 0), written}
	if _, err := c.write(ctx, alarm.key(), vacant{}, store.Condition{}); err != nil {
		return fmt.Errorf("set an alarm: %w", err)
	}
	if hear := c.onAlarm.Load(); hear != nil {
		(*hear)(alarm)
	}
	return nil
}

// isSooner reports whether a record needs a new alarm on moving to be due at another time; zero is never. A later time
// needs none, because whoever answers the present alarm sets the next.
func isSooner(to, from time.Time) bool { return !to.IsZero() && (from.IsZero() || to.Before(from)) }

// Alarms yields the alarms of every organization, the earliest first.
func (c *Catalog) Alarms(ctx context.Context) iter.Seq2[Alarm, error] {
	return func(yield func(Alarm, error) bool) {
		for entry, err := range c.store.List(ctx, alarmsPrefix, "") {
			if err != nil {
				yield(Alarm{}, fmt.Errorf("list the alarms: %w", err))
				return
			}
			if alarm, ok := parseAlarm(entry); ok && !yield(alarm, nil) {
				return
			}
		}
	}
}

// ClearAlarm removes an alarm that has been answered.
func (c *Catalog) ClearAlarm(ctx context.Context, alarm Alarm) error {
	return c.store.Delete(ctx, alarm.key())
}

// alarmKeys are those that a copy of the dossier needs. The store's own would be of another moment than its records.
func (d *Dossier) alarmKeys() (keys []string) {
	if d.settings == nil || d.Head.Deleted {
		return nil
	}
	due := map[string]time.Time{ExpiryAlarm: d.settings.earliestExpiry(), ScheduleAlarm: d.timetable.Due(), SandboxAlarm: d.settings.SandboxDue(time.Time{})}
	for kind, at := range due {
		if !at.IsZero() {
			keys = append(keys, Alarm{Errand: errandOf(kind, *d.settings), At: at}.key())
		}
	}
	return keys
}

// IsElsewhere reports whether another host has a sprite, and may be alive. A dead one is known from the second call
// on, if that is StaleAfter later.
func (c *Catalog) IsElsewhere(ctx context.Context, id string) (bool, error) {
	head, err := c.Head(ctx, id)
	if err != nil || head.Owner == "" || head.Owner == c.hostID {
		return false, err
	}
	dead, err := c.IsDead(ctx, head.Owner)
	return !dead, err
}

// Earliest returns the first of some times, of which zero is never.
func Earliest(times ...time.Time) (first time.Time) {
	for _, t := range times {
		if isSooner(t, first) {
			first = t
		}
	}
	return first
}
