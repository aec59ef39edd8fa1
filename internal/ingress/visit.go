package ingress

import (
	"context"
	"errors"
	"net/http"
	"net/netip"
	"strings"
	"time"

	"github.com/hob/hob/internal/reqlog"
	"github.com/hob/hob/internal/sprite"
)

const (
	purposeURL = "url"
	// partingLimit is how long the rest of a request, and a page of hob's own, may take once the answer is settled.
	partingLimit = 10 * time.Second
	// maxRequestHead is far under what the API takes, because a visit can keep its head in memory for long.
	maxRequestHead = 64 << 10
)

// visit is one request to a host of a sprite's, or to the sign-in page.
type visit struct {
	in    *Ingress
	w     http.ResponseWriter
	r     *http.Request
	asked *http.Request // as it came, before any link was followed
	host  string
	from  netip.Addr
	place
	link    *pass // that a program's request came by
	by      admission
	seats   []seat
	carried bool // it was let in

	passage *Passage // nil unless another door has judged the visitor
}

func (v *visit) checkForm() error {
	switch {
	case v.r.Method == http.MethodConnect:
		return errMethod
	case headSize(v.r) > maxRequestHead:
		return errLongHead
	}
	return nil
}

func (v *visit) serve() (err error) {
	switch err := v.checkForm(); {
	case err != nil:
		return err
	case v.r.URL.Path == linkPath && !v.loadsPage():
		if err := v.takeLink(); err != nil {
			return err
		}
	case strings.HasPrefix(v.r.URL.Path, ownPath):
		return v.serveOwnPage()
	}
	if v.by, err = v.admit(v.r.Context(), v.place); err != nil {
		return err
	}
	return v.carry(v.useSprite)
}

func (v *visit) useSprite(ctx context.Context, use func(context.Context, sprite.Computer) error) error {
	return v.in.Sprites.Use(ctx, v.Ref, purposeURL, func(c sprite.Computer) error {
		// It was judged by what this host remembered, and the name may have passed to another sprite since.
		if now, _, _ := v.in.Sprites.Peek(v.Ref); now.ID != v.settings.ID || !now.UpdatedAt.Equal(v.settings.UpdatedAt) {
			if err := v.review(ctx); err != nil {
				return err
			}
		}
		return use(ctx, c)
	})
}

// carry takes an admitted visit to the guest.
func (v *visit) carry(using Using) error {
	v.carried = true
	reqlog.About(v.r.Context(), v.Org, v.Name)
	if err := v.takeSeats(); err != nil {
		return err
	}
	return v.routed(func() error { return v.carryHere(using) })
}

func (v *visit) carryHere(using Using) error {
	ctx, f := v.watch()
	defer f.stop()
	err := using(ctx, func(ctx context.Context, c sprite.Computer) error {
		return v.forward(ctx, f, v.in.upstreams.of(c.Agent, v.in.limits))
	})
	if why, ok := errors.AsType[*page](context.Cause(ctx)); ok && err != nil {
		err = why
	}
	if err != nil && f.answered.Load() {
		return nil // the connection has been taken over, and has ended
	}
	return err
}

func headSize(r *http.Request) int {
	size := len(r.RequestURI)
	for name, values := range r.Header {
		for _, value := range values {
			size += len(name) + len(value) + len(": \r\n")
		}
	}
	return size
}

// review judges a visit again. One that is under way outlasts the repointing of its domain.
func (v *visit) review(ctx context.Context) (err error) {
	if v.passage != nil {
		return nil // its Use ends it
	}
	now := v.place
	if now.settings, err = v.in.directory.find(ctx, v.Ref); err != nil {
		return err
	} else if now.settings.ID != v.settings.ID {
		return sprite.ErrNotFound
	}
	_, err = v.admit(ctx, now)
	return err
}

// end answers with an error, if there is one, and bounds what the HTTP server still does on the visit's behalf.
func (v *visit) end(err error) {
	control, deadline := http.NewResponseController(v.w), time.Now().Add(partingLimit)
	if err != nil {
		_ = control.SetWriteDeadline(deadline)
	} else { // the end of the answer is still in a buffer
		_ = control.SetWriteDeadline(time.Now().Add(v.in.limits.stall))
	}
	if v.r.ProtoMajor == 1 && v.r.ContentLength != 0 {
		_ = control.SetReadDeadline(deadline)
		v.w.Header().Set("Connection", "close") // on hob's own page, so that an unread body is never taken for a request
	}
	if err != nil && v.passage != nil {
		v.passage.Fail(v.failure(err))
	} else if err != nil {
		v.show(v.explain(err))
	}
}
