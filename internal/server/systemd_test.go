package server

import (
	"context"
	"net"
	"path/filepath"
	"testing"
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
	ready, done := reportToSystemd(ctx)
	defer done()
	hears("EXTEND_TIMEOUT_USEC=90000000")
	ready("http://127.0.0.1:1")
	hears("READY=1\nSTATUS=Serving at http://127.0.0.1:1")
	stop()
	hears("STOPPING=1\nSTATUS=Saving the sprites")
	hears("EXTEND_TIMEOUT_USEC=90000000")
}
