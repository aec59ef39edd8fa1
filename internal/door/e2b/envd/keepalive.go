package envd

import (
	"net/http"
	"strconv"
	"sync"
	"time"
)

const (
	usualKeepalive = 90 * time.Second
	maxKeepalive   = time.Hour
)

func keepaliveInterval(header http.Header) time.Duration {
	seconds, err := strconv.ParseUint(header.Get("Keepalive-Ping-Interval"), 10, 32)
	if err != nil || seconds == 0 {
		return usualKeepalive
	}
	return min(time.Duration(seconds)*time.Second, maxKeepalive)
}

// keptAlive returns a way to send on a stream which, from the first message until stop, fills each silence with keepalive.
func keptAlive[T any](header http.Header, stream interface{ Send(*T) error }, keepalive *T) (send func(*T) error, stop func()) {
	var (
		interval = keepaliveInterval(header)
		mu       sync.Mutex
		timer    *time.Timer
		stopped  bool
	)
	send = func(message *T) error {
		mu.Lock()
		defer mu.Unlock()
		if stopped {
			return nil
		}
		err := stream.Send(message)
		if timer == nil {
			timer = time.AfterFunc(interval, func() { _ = send(keepalive) })
		} else {
			timer.Reset(interval)
		}
		return err
	}
	return send, func() {
		mu.Lock()
		defer mu.Unlock()
		if stopped = true; timer != nil {
			timer.Stop()
		}
	}
}
