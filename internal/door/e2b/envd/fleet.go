package envd

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"time"

	"golang.org/x/time/rate"

	"github.com/hob/hob/internal/cluster/route"
	"github.com/hob/hob/internal/guest"
	"github.com/hob/hob/internal/sandbox"
)

const (
	serviceSigner = "signer"
	// signerRate is how often a second strangers can have a node ask all the others whose a signature is.
	signerRate = 10
)

// TrafficTo is the node for traffic that has been authorised. A sandbox that will refuse it is not placed for it.
func TrafficTo(box sandbox.Sandbox) route.To {
	if box.IsRunning() || box.ResumesByItself() {
		return route.Runner(box.Ref())
	}
	return route.To{}
}

// Undelivered answers traffic that no node has. Its status is not 502, which clients take for a sandbox that is gone.
func Undelivered(err error) (status int, message string) {
	if errors.Is(err, guest.ErrLost) {
		return http.StatusInternalServerError, "The connection to the sandbox was lost, and the request may have had its effect."
	}
	return http.StatusServiceUnavailable, "The sandbox cannot be reached now. Try again in a moment."
}

type signedRequest struct {
	Method string
	Query  []byte
}

func (s *Server) offerSigners() {
	s.signerAsks = rate.NewLimiter(signerRate, 10*signerRate)
	route.Offer(s.Fleet, serviceSigner, func(_ context.Context, q signedRequest, send func(string) error) {
		var box sandbox.Sandbox
		query, _ := url.ParseQuery(string(q.Query))
		if signed, err := parseSignature(q.Method, query, time.Now()); err == nil {
			box, _ = signed.signerAmong(s.Sandboxes.InMemory)
		}
		_ = send(box.ID)
	})
}

// signerElsewhere finds a sandbox that another node has made or resumed since this one last looked.
func (s *Server) signerElsewhere(r *http.Request, signed *signature) (sandbox.Sandbox, error) {
	if s.Fleet.MaySend(r) && s.signerAsks.Allow() {
		for _, id := range route.AskAll[string](r.Context(), s.Fleet, serviceSigner, signedRequest{r.Method, []byte(r.URL.RawQuery)}) {
			if box, err := s.Sandboxes.Find(r.Context(), id); err == nil && signed.isBy(box.AccessToken) {
				return box, nil
			}
		}
	}
	return sandbox.Sandbox{}, errBadSignature
}
