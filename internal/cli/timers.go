package cli

import (
	"errors"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/hob/hob/client"
)

// parseSpan returns seconds, or 0 for never.
func parseSpan(text string) (int, error) {
	if text = strings.ToLower(strings.TrimSpace(text)); text == "never" {
		return 0, nil
	}
	span, err := time.ParseDuration(daysAsHours(text))
	if err != nil || span <= 0 || span%time.Second != 0 { // 0 could be taken to mean at once
		return 0, errors.New("give whole seconds with a unit, such as 90m, 12h or 30d, or else never")
	}
	return int(span.Seconds()), nil
}

func spanFlag(flags *pflag.FlagSet, seconds **int, name, usage string) {
	flags.Func(name, usage, func(text string) error {
		n, err := parseSpan(text)
		*seconds = &n
		return err
	})
}

func registerTimers(flags *pflag.FlagSet, timers *client.TimerSettings) {
	spanFlag(flags, &timers.TTLSeconds, "ttl", "destroy it this `time` from now, such as 2h or 7d; give it again to extend it, or never")
	spanFlag(flags, &timers.DeleteAfterIdleSeconds, "delete-after-idle", "destroy it once it has slept for this `time`, such as 30d, or never")
}

func localTime(t time.Time) string {
	return t.Local().Format(time.DateTime) + " (" + relativeTime(t) + ")"
}

func span(seconds int) string {
	const day = 24 * 60 * 60
	if seconds%day == 0 {
		return count(int64(seconds/day), "day")
	}
	return (time.Duration(seconds) * time.Second).String()
}

func describeTimers(s client.Sprite) string {
	var parts []string
	if !s.ExpiresAt.IsZero() {
		parts = append(parts, "at "+localTime(s.ExpiresAt))
	}
	if s.DeleteAfterIdleSeconds > 0 {
		text := "after " + span(s.DeleteAfterIdleSeconds) + " asleep"
		if !s.DeletesAt.IsZero() && !s.DeletesAt.Equal(s.ExpiresAt) {
			text += ", which will be " + localTime(s.DeletesAt)
		}
		parts = append(parts, text)
	}
	if s.Sandbox != nil && len(parts) == 0 && !s.DeletesAt.IsZero() {
		return "at " + localTime(s.DeletesAt) + ", with no undelete; `hob keep` prevents that"
	}
	text := strings.Join(parts, ", or ")
	if text != "" && s.Protected {
		text += ", but not while it is protected"
	}
	return text
}
