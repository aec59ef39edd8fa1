package server

import (
	"context"
	"net"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestSystemdIsKeptWaitingWhileTheServerStartsAndStops(t *testing.T) {
	socket := filepath.Join(t.TempDir(), "n")
	t.Setenv("NOTIFY_SOCKET", socket)
	systemd, err := net.ListenPacket("unixgram", socket)
	if err != nil {
		t.Fatal(err)
	}
	defer systemd.Close()
	_ = systemd.SetDeadline(time.Now().Add(time.Minute))
	hears := func(want string) {
		t.Helper()
		message := make([]byte, 256)
		n, _, err := systemd.ReadFrom(message)
		if got := string(message[:n]); got != want {
			t.Fatalf("got %q, %v; want %q", got, err, want)
		}
	}

	ctx, stop := context.WithCancel(t.Context())
	report := reportToSystemd(ctx, tellSystemd)
	defer report.close()
	hears("EXTEND_TIMEOUT_USEC=90000000")
	report.ready("http://127.0.0.1:1")
	hears("READY=1\nSTATUS=Serving at http://127.0.0.1:1")
	stop()
	hears("STOPPING=1\nSTATUS=Saving the sprites")
	hears("EXTEND_TIMEOUT_USEC=90000000")
}

func TestAStuckStartIsLeftToSystemd(t *testing.T) {
	t.Setenv("NOTIFY_SOCKET", "unused")
	synctest.Test(t, func(t *testing.T) {
		var extensions atomic.Int64
		report := reportToSystemd(t.Context(), func(state string) {
			if strings.HasPrefix(state, "EXTEND") {
				extensions.Add(1)
			}
		})
		defer report.close()
		asksForTime := func() bool {
			before := extensions.Load()
			time.Sleep(time.Minute)
			return extensions.Load() > before
		}
		for range 10 {
			report.step("building")
			if time.Sleep(stuckAfter / 2); !asksForTime() {
				t.Fatal("it gave up on a start that takes steps")
			}
		}
		if time.Sleep(stuckAfter); asksForTime() {
			t.Error("it asks for time with no progress")
		}
	})
}
