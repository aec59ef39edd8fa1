package template

import (
	"slices"
	"strings"
	"time"

	"github.com/hob/hob/internal/images"
)

const (
	// maxLog is how much of its commands' output a build keeps. Each line counts for entryCost more.
	maxLog    = 2 << 20
	entryCost = 64
	// maxRemarks bounds hob's own lines, which are kept beyond that.
	maxRemarks = 2000
	lastLines  = 20
)

// Level is how much an Entry matters.
type Level string

// The levels, lowest first.
const (
	Debug Level = "debug"
	Info  Level = "info"
	Warn  Level = "warn"
	Error Level = "error"
)

// IsAtLeast is true of every level if the other is none.
func (l Level) IsAtLeast(other Level) bool {
	order := []Level{Debug, Info, Warn, Error}
	return slices.Index(order, l) >= slices.Index(order, other)
}

// Entry is a line of a build's log.
type Entry struct {
	At    time.Time
	Level Level
	Text  string
}

// buildLog only grows, so that an offset into it keeps its meaning.
type buildLog struct {
	entries, last []Entry
	size, remarks int
}

func (l *buildLog) add(level Level, text string, isOutput bool) {
	entry := Entry{time.Now().UTC(), level, strings.ToValidUTF8(text, "\uFFFD")}
	l.last = append(l.last[max(0, len(l.last)+1-lastLines):], entry)
	switch {
	case !isOutput && l.remarks < maxRemarks:
		l.entries, l.remarks = append(l.entries, entry), l.remarks+1
	case isOutput && l.size <= maxLog:
		l.entries, l.size = append(l.entries, entry), l.size+len(entry.Text)+entryCost
		if l.size > maxLog {
			l.entries = append(l.entries, Entry{entry.At, Warn, "the log is full, so the rest of the commands' output is left out"})
		}
	}
}

func (j *job) tell(event images.Event) {
	level := Info
	if event.Kind == images.Warning {
		level = Warn
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	j.log.add(level, event.Text, event.Kind == images.Output)
}

func (j *job) progress() images.Progress { return j.tell }

func (j *job) report() Report {
	j.mu.Lock()
	defer j.mu.Unlock()
	r := Report{Build: j.record, Log: slices.Clip(j.log.entries)}
	if r.Status == Failed {
		r.Last = slices.Clone(j.log.last)
	}
	return r
}
