package schedule

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/hob/hob/internal/catalog"
	"github.com/hob/hob/internal/sprite"
)

const (
	// A host knows of its own alarms at once. It looks for other hosts' this often, and seldom if there was none at all.
	scanEvery      = time.Minute
	scanEmptyEvery = 5 * time.Minute
	scanRetry      = 5 * time.Second

	maxRinging = 4096 // errands that are due; the rest wait in the store
	maxAtOnce  = 16   // of each kind

	// settleTime is how long an alarm stays at least, because the record that it stands for is written after it.
	settleTime = 30 * time.Second
	// elsewhereWait is long enough to tell a host that has died.
	elsewhereWait = catalog.StaleAfter + 5*time.Second
	maxRetryWait  = 5 * time.Minute
)

// ringing is an errand that is due. One goroutine tends it, so a sprite's runs never race on one host.
type ringing struct {
	alarms []catalog.Alarm // guarded by Scheduler.mu
	again  chan struct{}
}

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// pause reports whether it was cut short by a signal.
func (s *Scheduler) pause(wait time.Duration, signals chan struct{}) bool {
	timer := time.NewTimer(wait)
	defer timer.Stop()
	select {
	case <-signals:
		return true
	case <-timer.C:
	case <-s.life.Done():
	}
	return false
}

func (s *Scheduler) scanBy(at time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.nextScan = catalog.Earliest(s.nextScan, at)
	signal(s.sooner)
}

func (s *Scheduler) scanWhenDue() {
	for s.life.Err() == nil {
		if s.standBy() {
			s.scanBy(time.Now())
			continue
		}
		s.mu.Lock()
		wait := time.Until(s.nextScan)
		if wait <= 0 {
			s.nextScan = time.Time{}
		}
		s.mu.Unlock()
		if wait > 0 {
			s.pause(min(wait, scanEvery), s.sooner) // the clock may be set meanwhile
		} else {
			s.scanBy(s.scan())
		}
	}
}

// scan rings the alarms that are due, and returns when to scan again.
func (s *Scheduler) scan() time.Time {
	ctx, cancel := context.WithTimeout(s.life, recordLimit)
	defer cancel()
	wait := scanEmptyEvery
	for alarm, err := range s.Catalog.Alarms(ctx) {
		switch wait = scanEvery; {
		case err != nil:
			s.Log.Debug("cannot read the alarms", "error", err)
			return time.Now().Add(scanRetry)
		case alarm.At.After(time.Now()):
			return catalog.Earliest(alarm.At, time.Now().Add(wait))
		case s.turns[alarm.Kind] == nil: // it is a newer hob's
		case s.wasJustPassed(alarm):
		case !s.ring(alarm.Errand, alarm):
			return time.Now().Add(scanRetry)
		}
	}
	return time.Now().Add(wait)
}

// ring has an errand looked at, unless these alarms are known already. It reports false if there is no room.
func (s *Scheduler) ring(errand catalog.Errand, alarms ...catalog.Alarm) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	r := s.ringing[errand]
	if r == nil {
		if len(s.ringing) >= maxRinging || s.life.Err() != nil {
			return false
		}
		r = &ringing{alarms: alarms, again: make(chan struct{}, 1)}
		s.ringing[errand] = r
		s.workers.Go(func() { s.tend(errand, r) })
	} else if len(alarms) == 0 || !hasAlarm(r.alarms, alarms[0]) {
		r.alarms = append(r.alarms, alarms...)
		signal(r.again)
	}
	return true
}

func hasAlarm(alarms []catalog.Alarm, alarm catalog.Alarm) bool {
	return slices.ContainsFunc(alarms, func(a catalog.Alarm) bool { return a.At.Equal(alarm.At) })
}

// tend lasts until the errand has nothing left to do for now, and its alarms are cleared.
func (s *Scheduler) tend(errand catalog.Errand, r *ringing) {
	for retry := time.Second; s.life.Err() == nil; {
		s.mu.Lock()
		alarms := slices.Clone(r.alarms)
		s.mu.Unlock()
		cleared, wait, err := s.answer(errand, alarms)
		if err == nil {
			retry = time.Second
		} else if wait, retry = retry, min(2*retry, maxRetryWait); s.life.Err() == nil {
			s.Log.Warn("cannot do what is due yet", "sprite", errand.Name, "what", errand.Kind, "error", err)
		}

		s.mu.Lock()
		r.alarms = slices.DeleteFunc(r.alarms, func(a catalog.Alarm) bool { return hasAlarm(cleared, a) })
		done := wait == 0 && len(r.alarms) == 0 && len(r.again) == 0
		if done {
			delete(s.ringing, errand)
		}
		s.mu.Unlock()
		if done {
			return
		}
		s.pause(wait, r.again)
	}
}

// answer does what is due. Unless it asks for another look after a wait, it sets the next alarm and only then clears
// these, so that dying at any point leaves one.
func (s *Scheduler) answer(errand catalog.Errand, alarms []catalog.Alarm) (cleared []catalog.Alarm, wait time.Duration, err error) {
	select {
	case s.turns[errand.Kind] <- struct{}{}:
		defer func() { <-s.turns[errand.Kind] }()
	case <-s.life.Done():
		return nil, 0, s.life.Err()
	}
	if s.pass(errand, alarms) {
		return alarms, 0, nil
	}
	began := time.Now()
	next, wait, err := s.look(errand)
	if errors.Is(err, catalog.ErrNotFound) || errors.Is(err, sprite.ErrNotFound) {
		next, wait, err = time.Time{}, 0, nil
	}
	if err != nil || wait > 0 {
		return nil, wait, err
	}
	ctx, cancel := context.WithTimeout(s.life, recordLimit)
	defer cancel()
	if !next.IsZero() {
		if err := s.Catalog.SetAlarm(ctx, errand, next); err != nil {
			return nil, 0, err
		}
	}
	for _, alarm := range alarms {
		// The store's clock gave the first of these times, and may be ahead.
		if young := catalog.Earliest(alarm.Written, alarm.At).Add(settleTime).Sub(began); young > 0 {
			wait = max(wait, young)
		} else if err := s.Catalog.ClearAlarm(ctx, alarm); err != nil {
			return cleared, 0, err
		} else {
			cleared = append(cleared, alarm)
		}
	}
	return cleared, wait, nil
}

// look returns when the errand is next due, or how long to wait if it is not finished.
func (s *Scheduler) look(errand catalog.Errand) (next time.Time, wait time.Duration, err error) {
	ctx, cancel := context.WithTimeout(s.life, recordLimit)
	defer cancel()
	if elsewhere, err := s.Catalog.IsElsewhere(ctx, errand.ID); err != nil || elsewhere {
		return next, elsewhereWait, err
	}
	switch errand.Kind {
	case catalog.ExpiryAlarm:
		next, err = s.Sprites.Expire(s.life, errand)
		return next, 0, err
	case catalog.SandboxAlarm:
		next, err = s.Sandboxes(s.life, errand)
		return next, 0, err
	}
	settings, err := s.Catalog.Lookup(ctx, errand.Org, errand.Name)
	if err != nil || settings.ID != errand.ID {
		return next, 0, err
	}
	t, err := s.Catalog.Timetable(ctx, settings)
	if err != nil {
		return next, 0, err
	}
	return (&visit{s, settings, t}).advance()
}
