package transfer

import (
	"context"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"
)

type connWriter struct {
	http.ResponseWriter
	conn net.Conn
}

func (w connWriter) SetReadDeadline(at time.Time) error { return w.conn.SetReadDeadline(at) }

func TestDrainingAStalledBodyEndsWithTheRequest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, life := range []time.Duration{0, time.Second, time.Hour} {
			conn, _ := net.Pipe()
			began := time.Now()
			ctx, cancel := context.WithTimeout(t.Context(), life)
			Drain(connWriter{conn: conn}, httptest.NewRequestWithContext(ctx, http.MethodPost, "/", conn))
			if cancel(); time.Since(began) != min(life, drainLimit) {
				t.Errorf("a request that lasts %v was drained for %v", life, time.Since(began))
			}
		}
	})
}
