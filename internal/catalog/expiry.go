package catalog

import (
	"context"
	"time"

	"github.com/hob/hob/internal/store"
)

// Values of Timers.Expired.
const (
	ByTTL  = "ttl"
	ByIdle = "idle"
)

// Timers say when a sprite is to be deleted. The zero value is never.
type Timers struct {
	ExpiresAt              time.Time `json:"expires_at,omitzero"`
	DeleteAfterIdleSeconds int       `json:"delete_after_idle_seconds,omitempty"`
	PurgeAtExpiry          bool      `json:"purge_at_expiry,omitempty"` // it then does not go to the trash
	// Expired names the timer that is deleting the sprite. It shares a record with the timers and the protection, so
	// that of a deletion and a change to those only one can win.
	Expired string `json:"expired,omitempty"`
}

// IdleDeadline is when the idle timer of a sprite that was last used then runs out. A change of settings is a use.
func (s Settings) IdleDeadline(lastUse time.Time) time.Time {
	if s.DeleteAfterIdleSeconds == 0 {
		return time.Time{}
	}
	if s.UpdatedAt.After(lastUse) {
		lastUse = s.UpdatedAt
	}
	return lastUse.Add(time.Duration(s.DeleteAfterIdleSeconds) * time.Second)
}

func (s Settings) earliestExpiry() time.Time {
	if s.Protected {
		return time.Time{}
	}
	return Earliest(s.ExpiresAt, s.IdleDeadline(time.Time{}))
}

// armExpiry judges each timer apart, because an idle timer's alarm may be far later than the settings suggest.
func (c *Catalog) armExpiry(ctx context.Context, from, to Settings) error {
	if from.Protected {
		from = Settings{}
	}
	idleSooner := to.DeleteAfterIdleSeconds > 0 && (from.DeleteAfterIdleSeconds == 0 || to.DeleteAfterIdleSeconds < from.DeleteAfterIdleSeconds)
	if to.Protected || !idleSooner && !isSooner(to.ExpiresAt, from.ExpiresAt) {
		return nil
	}
	return c.SetAlarm(ctx, errandOf(ExpiryAlarm, to), to.earliestExpiry())
}

// MarkExpired sets Expired to what judge makes of the latest settings, and returns those.
func (c *Catalog) MarkExpired(ctx context.Context, errand Errand, judge func(Settings) string) (settings Settings, err error) {
	err = retryConflicts(ctx, func() (err error) {
		var version store.Version
		if settings, version, err = c.resolve(ctx, errand.Org, errand.Name); err != nil {
			return err
		} else if settings.ID != errand.ID {
			return notFound("sprite", errand.Name)
		}
		if verdict := judge(settings); verdict != settings.Expired {
			settings.Expired = verdict
			_, err = c.write(ctx, settingsKey(errand.Org, errand.ID), settings, replacing(version))
		}
		return err
	})
	return settings, err
}

// DeleteIf is Delete for one sprite, whoever has its name by now, on a condition that holds as the tombstone is written.
func (c *Catalog) DeleteIf(ctx context.Context, s Settings, keep time.Duration, holds func(Head) bool) (deleted bool, err error) {
	err = retryConflicts(ctx, func() error {
		head, version, err := c.readHead(ctx, s.ID)
		if deleted = head.Deleted; err != nil || deleted || !holds(head) {
			return err
		}
		if _, err = c.write(ctx, trashKey(head), vacant{}, store.Condition{}); err == nil {
			err = c.writeTombstone(ctx, head, version, keep)
		}
		deleted = err == nil
		return err
	})
	if err != nil {
		c.doubt(s.ID)
	} else if deleted {
		c.fenceDeleted(s.ID)
		_, _ = c.Lookup(ctx, s.Org, s.Name) // which ends a claim on a tombstone
	}
	return deleted, err
}
