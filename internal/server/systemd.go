package server

import (
	"context"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"
)

// Each extension outlasts several missed turns, since a host that is saving its sprites is busy.
const (
	extendEvery = 10 * time.Second
	extendBy    = 90 * time.Second
)

// tellSystemd does nothing unless systemd has asked to be told. A lost message only lets its timeouts run.
func tellSystemd(state string) { _, _ = daemon.SdNotify(false, state) }

// reportToSystemd keeps systemd waiting until ready is called, and again from the end of ctx until done is.
// No fixed timeout suits an image build or a host full of sprites, and the server gives up by itself on what is stuck.
func reportToSystemd(ctx context.Context) (ready func(url string), done func()) {
	if os.Getenv("NOTIFY_SOCKET") == "" {
		return func(string) {}, func() {}
	}
	starting, started := context.WithCancel(ctx)
	stopping, stopped := context.WithCancel(context.Background())
	var reporter sync.WaitGroup
	reporter.Go(func() {
		extendTimeout(starting)
		select {
		case <-ctx.Done():
			tellSystemd(daemon.SdNotifyStopping + "\nSTATUS=Saving the sprites")
			extendTimeout(stopping)
		case <-stopping.Done():
		}
	})
	ready = func(url string) {
		started()
		tellSystemd(daemon.SdNotifyReady + "\nSTATUS=Serving at " + url)
	}
	return ready, func() { started(); stopped(); reporter.Wait() }
}

func extendTimeout(ctx context.Context) {
	for ctx.Err() == nil {
		tellSystemd(fmt.Sprint("EXTEND_TIMEOUT_USEC=", extendBy.Microseconds()))
		select {
		case <-time.After(extendEvery):
		case <-ctx.Done():
		}
	}
}
