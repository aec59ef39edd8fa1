package build

import (
	"context"
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/hob/hob/internal/guest"
)

const (
	maxLine = 4 << 10
	// maxLog is how much of its commands' output a build passes on. Each line counts for lineCost more.
	maxLog   = 64 << 20
	lineCost = 32

	redrawInterval = 3 * time.Second
)

// command returns an error for any exit but 0.
func (j *job) command(ctx context.Context, agent *guest.Client, run guest.BuildRun) error {
	session, err := agent.BuildRun(ctx, run)
	if err != nil {
		return err
	}
	defer session.Close()
	exit, err := Relay(session, j.log)
	if err == nil && exit.Code != 0 {
		return &ExitError{exit, run.User}
	}
	return err
}

// Relay passes on a command's output line by line, until it exits.
func Relay(session *guest.Attachment, log func(line string)) (guest.Exit, error) {
	stdout, stderr := lineSplitter{emit: log}, lineSplitter{emit: log}
	defer stderr.flush()
	defer stdout.flush()
	for {
		switch out, err := session.Next(); {
		case err != nil:
			return guest.Exit{}, err
		case out.Exit != nil:
			return *out.Exit, nil
		case out.Stderr:
			stderr.add(out.Data)
		default:
			stdout.add(out.Data)
		}
	}
}

// ExitError is how a step's command failed.
type ExitError struct {
	guest.Exit
	User string
}

func (e *ExitError) Error() string {
	switch name, _, _ := strings.Cut(e.User, ":"); {
	case e.OutOfMemory:
		return fmt.Sprintf("exit code %d, out of memory; give the build more with --memory", e.Code)
	case name != "" && name != "root" && name != "0":
		return fmt.Sprintf("exit code %d, as the user %.80s", e.Code, name)
	}
	return fmt.Sprintf("exit code %d", e.Code)
}

func (j *job) log(line string) {
	if j.logged > maxLog {
		return
	}
	j.progress.Log(line)
	if j.logged += int64(len(line) + lineCost); j.logged > maxLog {
		j.progress.Warn("the build has printed %d MiB, so the rest of its output is left out", maxLog>>20)
	}
}

// lineSplitter passes on a line that is drawn over, such as a progress bar, only now and then.
type lineSplitter struct {
	emit        func(string)
	pending     []byte
	afterReturn bool
	emitted     time.Time
}

func (l *lineSplitter) add(data []byte) {
	for _, b := range data {
		switch {
		case b == '\r':
		case b == '\n' && len(l.pending) == 0:
			l.emit("")
		case b == '\n':
			l.flush()
		default:
			if l.afterReturn && time.Since(l.emitted) < redrawInterval {
				l.pending = l.pending[:0]
			}
			if l.afterReturn || len(l.pending) >= maxLine && (utf8.RuneStart(b) || len(l.pending) >= maxLine+utf8.UTFMax) {
				l.flush()
			}
			l.pending = append(l.pending, b)
		}
		l.afterReturn = b == '\r'
	}
}

func (l *lineSplitter) flush() {
	if len(l.pending) > 0 {
		l.emit(string(l.pending))
		l.pending, l.emitted = l.pending[:0], time.Now()
	}
}
