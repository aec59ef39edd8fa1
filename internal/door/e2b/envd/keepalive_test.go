package envd

import (
	"fmt"
	"net/http"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

type timedStream struct {
	began time.Time
	sent  []string
}

func (s *timedStream) Send(message *string) error {
	s.sent = append(s.sent, fmt.Sprint(*message, " ", time.Since(s.began).Seconds()))
	return nil
}

func TestKeepalivesFillSilencesBetweenTheFirstMessageAndTheEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		stream := &timedStream{began: time.Now()}
		ping, data := "ping", "data"
		send, stop := keptAlive(http.Header{"Keepalive-Ping-Interval": {"10"}}, stream, &ping)
		for _, wait := range []time.Duration{25, 9, 21} {
			time.Sleep(wait * time.Second)
			_ = send(&data)
		}
		stop()
		time.Sleep(time.Hour)
		if want := []string{"data 25", "data 34", "ping 44", "ping 54", "data 55"}; !slices.Equal(stream.sent, want) {
			t.Errorf("got %q, want %q", stream.sent, want)
		}
	})
}

func TestNoKeepaliveIntervalMakesAStreamSpin(t *testing.T) {
	for value, want := range map[string]time.Duration{
		"": usualKeepalive, "0": usualKeepalive, "-1": usualKeepalive, "0.001": usualKeepalive, "9223372036854775807": usualKeepalive,
		"1": time.Second, "4294967295": maxKeepalive,
	} {
		if got := keepaliveInterval(http.Header{"Keepalive-Ping-Interval": {value}}); got != want {
			t.Errorf("%q gives %v, want %v", value, got, want)
		}
	}
}
