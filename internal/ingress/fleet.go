package ingress

import (
	"context"
	"errors"
	"time"

	"github.com/hob/hob/internal/cluster/route"
	"github.com/hob/hob/internal/guest"
	"github.com/hob/hob/internal/sprite"
)

// recheckRate is how many refusals a second a fleet's node checks against the store, with bursts of ten seconds' worth.
const recheckRate = 10

// routed sends an admitted visit to its sprite's node, which judges it again, unless that is this one.
func (v *visit) routed(local func() error) error {
	to := route.Runner(v.Ref)
	if v.passage != nil {
		to = v.passage.To
	}
	here := false
	err := v.in.Fleet.Serve(v.w, v.asked, to, func() error {
		here = true
		return local()
	})
	if !here && errors.Is(err, guest.ErrLost) {
		return badAnswer{err}
	}
	return err
}

// mayBeOutdated reports whether a refusal rested on settings that have just been changed through another node. It has
// then read them anew.
func (v *visit) mayBeOutdated(refusal error) bool {
	in := v.in
	if in.Fleet == nil || v.carried || v.Name == "" || !errors.Is(refusal, sprite.ErrNotFound) && !errors.Is(refusal, errPrivate) && !errors.Is(refusal, errBadLink) {
		return false
	}
	if _, active, _ := in.Sprites.Peek(v.Ref); active || !in.rechecks.Allow() {
		return false
	}
	ctx, cancel := context.WithTimeout(v.r.Context(), refreshLimit)
	defer cancel()
	info, err := in.Sprites.Get(ctx, v.Ref)
	if err != nil && !errors.Is(err, sprite.ErrNotFound) {
		return false
	}
	in.directory.lookups.Add(v.Ref, lookup{time.Now(), err})
	return info.ID != v.settings.ID || !info.UpdatedAt.Equal(v.settings.UpdatedAt)
}
