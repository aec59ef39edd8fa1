package sprites

import (
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hob/hob/internal/auth"
	"github.com/hob/hob/internal/policy"
)

func TestAPrefixHasOnlyItsShareOfTransfers(t *testing.T) {
	d, limited := new(door), auth.Principal{Limits: policy.Limits{Prefix: "ci-"}}
	begin := func(caller auth.Principal) func() {
		t.Helper()
		end, err := d.transfers.begin(caller)
		if err != nil {
			t.Fatal(err)
		}
		return end
	}
	ends := []func(){begin(limited), begin(limited), begin(auth.Principal{Limits: policy.Limits{Prefix: "other-"}})}
	for range maxTransfersOfPrefix + 1 {
		ends = append(ends, begin(auth.Principal{}))
	}
	for _, route := range []func(*request) error{d.export, d.importSprite} {
		r := requestWith(http.NoBody)
		r.caller, r.query = limited, new(query)
		if err := route(r); err == nil || translate(err).status != http.StatusServiceUnavailable {
			t.Errorf("one too many: %v", err)
		}
	}
	ends[0]()
	ends[0] = begin(limited)
	for _, end := range ends {
		end()
	}
	if len(d.transfers.held) > 0 {
		t.Errorf("still held: %v", d.transfers.held)
	}
}

// pipeReply is a reply that goes straight to a connection.
type pipeReply struct{ net.Conn }

func (pipeReply) Header() http.Header { return nil }
func (pipeReply) WriteHeader(int)     {}

func TestASlowTransferIsCutOff(t *testing.T) {
	const step, run = 10 * time.Second, 30 * time.Minute
	const enough = minTransferRate * int(step/time.Second)
	for name, c := range map[string]struct {
		first, perStep int
		serverPause    time.Duration
		lasts          time.Duration
	}{
		"at the rate":          {0, enough, 0, run},
		"at half the rate":     {0, enough / 2, 0, 2 * maxTransferLag},
		"a trickle":            {0, 1, 0, maxTransferLag},
		"a burst and trickle":  {200 * enough, 1, 0, maxTransferLag},
		"behind a slow server": {0, enough, 15 * time.Minute, run},
	} {
		for _, export := range []bool{true, false} {
			synctest.Test(t, func(t *testing.T) {
				near, far := net.Pipe()
				defer near.Close()
				serve, move := (&pacedBody{body: near}).Read, far.Write
				if export {
					serve, move = (&pacedReply{w: pipeReply{near}}).Write, func(p []byte) (int, error) { return io.ReadFull(far, p) }
				}
				gone := make(chan struct{})
				go func() {
					defer close(gone)
					piece := make([]byte, c.perStep)
					for _, err := move(make([]byte, c.first)); err == nil; _, err = move(piece) {
						time.Sleep(step)
					}
				}()
				var err error
				began, buffer := time.Now(), make([]byte, 64<<10)
				for err == nil && time.Since(began) < run {
					_, err = serve(buffer)
					time.Sleep(c.serverPause)
				}
				lasted := time.Since(began)
				cutOff := err != nil && (errors.Is(err, os.ErrDeadlineExceeded) || translate(err).status == http.StatusRequestTimeout)
				if cutOff != (c.lasts < run) || (lasted-c.lasts).Abs() > time.Minute {
					t.Errorf("%s, export %v: after %v, %v", name, export, lasted, err)
				}
				_ = near.Close()
				<-gone
			})
		}
	}
}
