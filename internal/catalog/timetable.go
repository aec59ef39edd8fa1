package catalog

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"time"

	"github.com/hob/hob/internal/store"
)

// Timetable is one sprite's schedules.
type Timetable struct {
	Schedules []Schedule `json:"schedules,omitempty"`
}

// Schedule is a command that runs at set times.
type Schedule struct {
	Name           string    `json:"name"`
	Cron           string    `json:"cron"`
	TimeZone       string    `json:"time_zone"`
	Command        []string  `json:"command"`
	Dir            string    `json:"dir,omitempty"`
	Env            []string  `json:"env,omitempty"`
	TimeoutSeconds int       `json:"timeout_seconds,omitempty"`
	CreatedAt      time.Time `json:"created_at"`
	Next           time.Time `json:"next,omitzero"`
	Runs           []Run     `json:"runs,omitempty"` // the latest few, oldest first
}

// RunState says how far a run has come.
type RunState string

// A run goes through the first three, and ends in one of the rest.
const (
	RunWaiting  RunState = "waiting"  // for its sprite
	RunStarting RunState = "starting" // its command may have begun, and so is never sent again
	RunRunning  RunState = "running"
	RunExited   RunState = "exited"
	RunTimedOut RunState = "timed_out"
	RunSkipped  RunState = "skipped"
	RunFailed   RunState = "failed" // its command never began
	RunLost     RunState = "lost"   // how its command ended is unknown
)

// Run is one turn of a schedule.
type Run struct {
	Number    int       `json:"number"`
	State     RunState  `json:"state"`
	Manual    bool      `json:"manual,omitempty"`
	DueAt     time.Time `json:"due_at"`
	QueuedAt  time.Time `json:"queued_at"`
	Host      string    `json:"host,omitempty"` // the id of the one that queued it
	StartedAt time.Time `json:"started_at,omitzero"`
	EndedAt   time.Time `json:"ended_at,omitzero"`
	// A restored sprite gives out a session's id again, so it takes both of these to name one.
	Session        uint64    `json:"session,omitempty"`
	SessionCreated time.Time `json:"session_created,omitzero"`
	ExitCode       *int      `json:"exit_code,omitempty"`
	Problem        string    `json:"problem,omitempty"`
}

// IsOpen is true of a run that has not ended.
func (r Run) IsOpen() bool {
	return r.State == RunWaiting || r.State == RunStarting || r.State == RunRunning
}

// OpenRun returns the schedule's run that has not ended, or nil. There is at most one.
func (s *Schedule) OpenRun() *Run {
	if i := slices.IndexFunc(s.Runs, Run.IsOpen); i >= 0 {
		return &s.Runs[i]
	}
	return nil
}

// Find returns the schedule with a name, or nil.
func (t Timetable) Find(name string) *Schedule {
	if i := slices.IndexFunc(t.Schedules, func(s Schedule) bool { return s.Name == name }); i >= 0 {
		return &t.Schedules[i]
	}
	return nil
}

// Due is when the timetable first needs attention, or zero for never.
func (t Timetable) Due() (due time.Time) {
	for _, s := range t.Schedules {
		if due = Earliest(due, s.Next); s.OpenRun() != nil {
			due = Earliest(due, s.OpenRun().QueuedAt)
		}
	}
	return due
}

func (t Timetable) clone() Timetable {
	t.Schedules = slices.Clone(t.Schedules)
	for i := range t.Schedules {
		t.Schedules[i].Runs = slices.Clone(t.Schedules[i].Runs)
	}
	return t
}

func timetableKey(org, id string) string { return orgsPrefix + org + "/schedules/" + id }

func (c *Catalog) readTimetable(ctx context.Context, org, id string) (t Timetable, version store.Version, err error) {
	if version, err = c.read(ctx, timetableKey(org, id), &t); errors.Is(err, store.ErrNotFound) {
		err = nil
	}
	return t, version, err
}

// Timetable returns a sprite's schedules.
func (c *Catalog) Timetable(ctx context.Context, sprite Settings) (Timetable, error) {
	t, _, err := c.readTimetable(ctx, sprite.Org, sprite.ID)
	return t, err
}

// AmendTimetable changes a sprite's schedules. change runs again if another writer gets in between, and may then find
// its own earlier work. If it changes nothing, or fails, nothing is written.
func (c *Catalog) AmendTimetable(ctx context.Context, sprite Settings, change func(*Timetable) error) (t Timetable, err error) {
	err = retryConflicts(ctx, func() error {
		old, version, err := c.readTimetable(ctx, sprite.Org, sprite.ID)
		if err != nil {
			return err
		}
		t = old.clone()
		if err := change(&t); err != nil || reflect.DeepEqual(t, old) {
			return err
		}
		if isSooner(t.Due(), old.Due()) {
			if err := c.SetAlarm(ctx, errandOf(ScheduleAlarm, sprite), t.Due()); err != nil {
				return err
			}
		}
		_, err = c.write(ctx, timetableKey(sprite.Org, sprite.ID), t, replacing(version))
		return err
	})
	return t, err
}

// ClearTimetable removes every schedule of a sprite, even if they are damaged.
func (c *Catalog) ClearTimetable(ctx context.Context, sprite Settings) error {
	return retryConflicts(ctx, func() error {
		_, version, err := c.readTimetable(ctx, sprite.Org, sprite.ID)
		if version != "" && (err == nil || errors.Is(err, ErrDamaged)) {
			_, err = c.write(ctx, timetableKey(sprite.Org, sprite.ID), Timetable{}, replacing(version))
		}
		return err
	})
}

// InheritTimetable gives the schedules of a deleted sprite to the one that is about to succeed it.
func (c *Catalog) InheritTimetable(ctx context.Context, from string, heir Settings) error {
	inherited, _, err := c.readTimetable(ctx, heir.Org, from)
	if errors.Is(err, ErrDamaged) {
		c.log.WarnContext(ctx, "a sprite comes back without its schedules", "sprite", heir.Name, "error", err)
		return nil
	} else if err != nil || len(inherited.Schedules) == 0 {
		return err
	}
	for _, s := range inherited.Schedules {
		if run := s.OpenRun(); run != nil {
			run.State, run.Problem = RunLost, "the sprite was destroyed"
		}
	}
	_, err = c.AmendTimetable(ctx, heir, func(t *Timetable) error {
		*t = inherited
		return nil
	})
	return err
}

// putTimetable copies a sprite's schedules, and the alarms that they and its timers need.
func (c *Copy) putTimetable(ctx context.Context, d *Dossier) error {
	for _, key := range d.alarmKeys() {
		if err := c.put(ctx, key, vacant{}); err != nil {
			return err
		}
	}
	if len(d.timetable.Schedules) == 0 {
		return nil
	}
	return c.put(ctx, timetableKey(d.Head.Org, d.Head.ID), d.timetable)
}
