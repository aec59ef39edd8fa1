package sprites

import (
	"net/http"
	"time"

	"github.com/hob/hob/client"
	"github.com/hob/hob/internal/sprite"
)

func checkTimers(asked client.TimerSettings) error {
	for field, seconds := range map[string]*int{"ttl_seconds": asked.TTLSeconds, "delete_after_idle_seconds": asked.DeleteAfterIdleSeconds} {
		if most := int(sprite.MaxTimer.Seconds()); seconds != nil && (*seconds < 0 || *seconds > most) {
			return badRequest("%s is %d, and must be from 1 to %d (ten years), or 0 for never", field, *seconds, most)
		}
	}
	return nil
}

func (d *door) keep(r *request) error {
	info, err := d.Sprites.Update(r.Context(), r.sprite, sprite.Keep)
	return d.replySprite(r, http.StatusOK, info, err)
}

func applyTimers(s *sprite.Settings, asked client.TimerSettings) {
	if ttl := asked.TTLSeconds; ttl != nil && *ttl == 0 {
		s.ExpiresAt = time.Time{}
	} else if ttl != nil {
		s.ExpiresAt = wireTime(time.Now().Add(time.Duration(*ttl+1)*time.Second - 1))
	}
	if asked.DeleteAfterIdleSeconds != nil {
		s.DeleteAfterIdleSeconds = *asked.DeleteAfterIdleSeconds
	}
}
