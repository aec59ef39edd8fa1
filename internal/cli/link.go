package cli

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/hob/hob/client"
)

const (
	// signalTimeout bounds the delivery of a signal, and endGrace the wait for a command that was told to end.
	signalTimeout = 10 * time.Second
	endGrace      = 15 * time.Second
	// lateStart is how long a signal waits for a connection that may have started its command already.
	lateStart = time.Second
	// maxInterrupts is the press of Ctrl-C that gives up on a command which ignores it.
	maxInterrupts = 3
)

var signalNames = map[os.Signal]string{os.Interrupt: "INT", syscall.SIGTERM: "TERM", syscall.SIGHUP: "HUP"}

// link joins this program's streams, terminal and signals to one command in a sprite.
type link struct {
	app    *app
	remote remote

	tty          bool
	owner        bool // it starts the command, rather than attaching to it
	sendStdin    bool
	forwardPorts bool

	keyboard bool        // a person types at the command's terminal
	raw      atomic.Bool // the terminal is in raw mode
	process  *client.Process
	workers  sync.WaitGroup
}

type connector func(context.Context, client.Streams) (*client.Process, error)

var errDetached = errors.New("detached")

func (l *link) note(format string, args ...any) {
	newline := "\n"
	if l.raw.Load() {
		newline = "\r\n"
	}
	writeNote(l.app.stderr, newline, format, args...)
}

func (l *link) run(ctx context.Context, connect connector) error {
	ctx, leave := context.WithCancelCause(ctx)
	defer l.workers.Wait()
	defer leave(nil)
	signals, stop := notify(os.Interrupt, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT)
	defer stop()
	_, stopPipe := notify(syscall.SIGPIPE) // a closed stdout must give an error, not end the program on the spot
	defer stopPipe()

	streams := client.Streams{Stdout: l.app.stdout, Stderr: l.app.stderr}
	l.keyboard = l.tty && l.sendStdin && isTerminal(l.app.stdin)
	switch {
	case l.keyboard:
		streams.Stdin = &detachKeyReader{keyboard: l.app.stdin, detach: func() { leave(errDetached) }}
	case l.sendStdin && l.tty && l.owner:
		streams.Stdin = &endKeyReader{input: l.app.stdin}
	case l.sendStdin:
		streams.Stdin = l.app.stdin
	}
	if l.forwardPorts {
		ports := newAutoForwarder(ctx, l.remote, l.note)
		defer ports.close()
		streams.OnPort = ports.update
	}

	early, err := l.connect(ctx, leave, signals, func() (*client.Process, error) { return connect(ctx, streams) })
	if err != nil {
		return err
	}
	if l.tty {
		l.workers.Go(func() { l.followSize(ctx) })
	}
	restore := func(bool) {}
	if l.keyboard {
		if restore, err = l.makeRaw(); err != nil {
			return err
		}
	}
	exit, err := l.wait(ctx, leave, early, signals)
	restore(err != nil)
	return l.finish(ctx, exit, err)
}

// connect sets l.process, and returns any signal that came too early to be passed on.
func (l *link) connect(ctx context.Context, leave func(error), signals <-chan os.Signal, connect func() (*client.Process, error)) (os.Signal, error) {
	done := make(chan error, 1)
	l.workers.Go(func() {
		var err error
		l.process, err = connect()
		done <- err
	})
	var early os.Signal
	var giveUp <-chan time.Time
	for {
		select {
		case early = <-signals:
			if giveUp == nil {
				giveUp = time.After(lateStart)
			}
		case <-giveUp:
			leave(signalExit(early))
			return nil, context.Cause(ctx)
		case err := <-done:
			if err != nil {
				return nil, markLost(err)
			}
			return early, nil
		}
	}
}

// wait passes signals on until the command ends or this program leaves it. Leaving does not wait for the
// output, whose writer may be blocked for ever.
func (l *link) wait(ctx context.Context, leave func(error), sig os.Signal, signals <-chan os.Signal) (client.Exit, error) {
	type result struct {
		exit client.Exit
		err  error
	}
	ended := make(chan result, 1)
	go func() {
		exit, err := l.process.Wait()
		ended <- result{exit, err}
	}()
	for interrupts := 0; ; {
		if sig == os.Interrupt {
			interrupts++
		}
		if sig != nil {
			l.handle(ctx, leave, sig, interrupts)
		}
		select {
		case sig = <-signals:
		case r := <-ended:
			return r.exit, r.err
		case <-ctx.Done():
			return client.Exit{}, context.Cause(ctx)
		}
	}
}

func (l *link) handle(ctx context.Context, leave func(error), sig os.Signal, interrupts int) {
	gone := signalExit(sig)
	switch {
	case sig == syscall.SIGQUIT && (l.tty || !l.owner):
		leave(errDetached)
		return
	case sig == syscall.SIGQUIT, interrupts >= maxInterrupts:
		leave(gone)
		return
	case sig != os.Interrupt && (l.keyboard || !l.owner):
		leave(gone) // closing a window leaves the session to be attached again
		return
	}
	l.workers.Go(func() {
		if err := l.signal(ctx, signalNames[sig]); err != nil {
			gone.err = fmt.Errorf("pass %s on to the command: %w", signalNames[sig], err)
			leave(gone)
		} else if sig != os.Interrupt && sleep(ctx, endGrace) == nil {
			leave(gone)
		}
	})
}

func (l *link) signal(ctx context.Context, name string) error {
	ctx, cancel := context.WithTimeout(ctx, signalTimeout)
	defer cancel()
	if err := l.process.Signal(ctx, name); !hasStatus(err, http.StatusGone, http.StatusNotFound) {
		return err
	}
	return nil // it has ended, and its exit code is on the way
}

func (l *link) finish(ctx context.Context, exit client.Exit, err error) error {
	back := fmt.Sprintf("hob attach -s %s %s", l.remote.sprite, l.process.Info().SessionID)
	if left, ok := errors.AsType[exitError](err); ok {
		return left
	}
	switch {
	case errors.Is(err, errDetached):
		l.note("")
		l.note("Detached. Return with: %s", back)
		return nil
	case isBrokenPipe(err):
		if l.owner {
			ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
			defer cancel()
			_ = l.signal(ctx, "HUP") // failing that, the server ends a command that has lost its client
		}
		return signalExit(syscall.SIGPIPE)
	case err != nil && l.tty:
		l.note("")
		err = fmt.Errorf("%w\nIf the session still runs, return with: %s", err, back)
	}
	return commandResult(exit, err)
}
