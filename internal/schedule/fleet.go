package schedule

import (
	"context"
	"maps"
	"time"

	"github.com/hob/hob/internal/catalog"
	"github.com/hob/hob/internal/sprite"
)

// standbyEvery is how often a node that does not scan asks itself whether it should. That costs no request.
const standbyEvery = time.Second

// Fleet lets one node read the alarms for all, and pass each that is due to the node that should answer it. An alarm stays in the
// store until it has been answered, so nothing is lost with either node.
type Fleet interface {
	// ShouldRun reports whether this node is the one to read them.
	ShouldRun() bool
	// Place chooses a node for a cold sprite that is to run.
	Place(ctx context.Context, ref sprite.Ref) (host string, err error)
	// Pass calls Take on another node.
	Pass(ctx context.Context, host string, alarms []catalog.Alarm) error
}

type alarmID struct {
	catalog.Errand
	second int64
}

func idOf(alarm catalog.Alarm) alarmID { return alarmID{alarm.Errand, alarm.At.Unix()} }

// Take answers alarms that another node found due. It reports false if it has no room, or does not know their kind.
func (s *Scheduler) Take(alarms []catalog.Alarm) bool {
	for _, alarm := range alarms {
		s.mu.Lock()
		s.forgetPassesLocked()
		s.taken[alarm.Errand] = time.Now()
		s.mu.Unlock()
		if s.turns[alarm.Kind] == nil || !s.ring(alarm.Errand, alarm) {
			return false
		}
	}
	return true
}

// standBy returns once this node is to scan, and reports whether it had to wait.
func (s *Scheduler) standBy() (waited bool) {
	for s.Fleet != nil && !s.Fleet.ShouldRun() && s.life.Err() == nil {
		waited = true
		s.pause(standbyEvery, nil)
	}
	return waited
}

// pass reports whether another node has taken an errand. If none can, this one goes on as a lone host would.
func (s *Scheduler) pass(errand catalog.Errand, alarms []catalog.Alarm) bool {
	if s.Fleet == nil || len(alarms) == 0 {
		return false
	}
	ctx, cancel := context.WithTimeout(s.life, recordLimit)
	defer cancel()
	head, err := s.Catalog.Head(ctx, errand.ID)
	s.mu.Lock()
	wasPlacedHere := time.Since(s.taken[errand]) < settleTime
	s.mu.Unlock()
	host := head.Owner
	if err == nil && host == "" && errand.Kind == catalog.ScheduleAlarm && !wasPlacedHere {
		host, err = s.Fleet.Place(ctx, sprite.Ref{Org: errand.Org, Name: errand.Name})
	}
	if err != nil || host == "" || host == s.HostID || s.Fleet.Pass(ctx, host, alarms) != nil {
		return false
	}
	s.mu.Lock()
	s.forgetPassesLocked()
	for _, alarm := range alarms {
		s.passed[idOf(alarm)] = time.Now()
	}
	s.mu.Unlock()
	s.scanBy(time.Now().Add(elsewhereWait))
	return true
}

// wasJustPassed keeps each scan from passing an alarm on again, and has a later scan see whether it was answered.
func (s *Scheduler) wasJustPassed(alarm catalog.Alarm) bool {
	s.mu.Lock()
	again := s.passed[idOf(alarm)].Add(elsewhereWait)
	s.mu.Unlock()
	if !time.Now().Before(again) {
		return false
	}
	s.scanBy(again)
	return true
}

func (s *Scheduler) forgetPassesLocked() {
	if time.Since(s.tidiedAt) > settleTime {
		s.tidiedAt = time.Now()
		maps.DeleteFunc(s.passed, func(_ alarmID, at time.Time) bool { return time.Since(at) > settleTime })
		maps.DeleteFunc(s.taken, func(_ catalog.Errand, at time.Time) bool { return time.Since(at) > settleTime })
	}
}
