package server

import (
	"context"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"

	"github.com/hob/hob/internal/gc"
)

const (
	// Each extension outlasts several missed turns, since a host that is saving its sprites is busy.
	extendEvery = 10 * time.Second
	extendBy    = 90 * time.Second
	// stuckAfter is how long a start or stop may take no step and upload nothing before it is left to systemd.
	stuckAfter = 15 * time.Minute
)

// tellSystemd does nothing unless systemd has asked to be told. A lost message only lets its timeouts run.
func tellSystemd(state string) { _, _ = daemon.SdNotify(false, state) }

// systemdReport keeps systemd waiting for a start or stop that is getting somewhere. No fixed timeout suits an image
// build or a host full of sprites.
type systemdReport struct {
	tell    func(state string)
	steps   atomic.Int64
	uploads atomic.Pointer[gc.Meter]

	started, stopped context.CancelFunc
	reporter         sync.WaitGroup
}

// reportToSystemd asks for time until ready is called, and again from the end of ctx until close is.
func reportToSystemd(ctx context.Context, tell func(string)) *systemdReport {
	starting, started := context.WithCancel(ctx)
	stopping, stopped := context.WithCancel(context.Background())
	r := &systemdReport{tell: tell, started: started, stopped: stopped}
	if os.Getenv("NOTIFY_SOCKET") == "" {
		return r
	}
	r.reporter.Go(func() {
		r.extendTimeout(starting)
		select {
		case <-ctx.Done():
			tell(daemon.SdNotifyStopping + "\nSTATUS=Saving the sprites")
			r.extendTimeout(stopping)
		case <-stopping.Done():
		}
	})
	return r
}

func (r *systemdReport) step(text string) {
	r.steps.Add(1)
	r.tell("STATUS=" + text)
}

func (r *systemdReport) ready(url string) {
	r.started()
	r.tell(daemon.SdNotifyReady + "\nSTATUS=Serving at " + url)
}

func (r *systemdReport) close() {
	r.started()
	r.stopped()
	r.reporter.Wait()
}

func (r *systemdReport) extendTimeout(ctx context.Context) {
	var before int64
	for progressAt := time.Now(); ctx.Err() == nil; {
		now := r.steps.Load()
		if uploads := r.uploads.Load(); uploads != nil {
			now += uploads.Uploaded()
		}
		if now != before {
			before, progressAt = now, time.Now()
		}
		if time.Since(progressAt) < stuckAfter {
			r.tell(fmt.Sprint("EXTEND_TIMEOUT_USEC=", extendBy.Microseconds()))
		}
		select {
		case <-time.After(extendEvery):
		case <-ctx.Done():
		}
	}
}
