package route

import (
	"context"
	"errors"
	"slices"

	"github.com/hob/hob/internal/catalog"
	"github.com/hob/hob/internal/sprite"
)

// knock asks a node to take some work. It has no effect that outlasts its stream.
type knock struct {
	Service string `json:"service"`
	Intent  intent `json:"intent"`
	Org     string `json:"org,omitempty"`
	Name    string `json:"name,omitempty"`

	Chosen bool          `json:"chosen,omitempty"` // the sender has placed the sprite here
	Insist bool          `json:"insist,omitempty"` // though it has no room
	Silent string        `json:"silent,omitempty"` // an owner that does not answer the sender
	Needs  *sprite.Needs `json:"needs,omitempty"`
}

func (k knock) ref() sprite.Ref { return sprite.Ref{Org: k.Org, Name: k.Name} }

type refusal string

const (
	refusedFull   refusal = "full"
	refusedClosed refusal = "closed" // it is draining, starting or stopping
	refusedBusy   refusal = "busy"   // ask again in a moment
	refusedSilent refusal = "silent"
	refusedBlind  refusal = "without the store"
)

// verdict answers a knock.
type verdict struct {
	Admitted bool    `json:"admitted,omitempty"`
	Has      bool    `json:"has,omitempty"` // it is worth remembering for this sprite
	Refusal  refusal `json:"refusal,omitempty"`
	Cause    string  `json:"cause,omitempty"` // of refusedBlind

	// Needs is set if the head was read, and Owner is then what that says.
	Needs *sprite.Needs `json:"needs,omitempty"`
	Owner string        `json:"owner,omitempty"`
	Alive bool          `json:"alive,omitempty"` // the silent owner still renews its heartbeat
}

func stay() {}

// admit answers a knock, this node's own included. Work that it admits calls leave when it has ended.
func (r *Router) admit(ctx context.Context, k knock) (v verdict, leave func()) {
	switch k.Intent {
	case toNode, toHome:
		return verdict{Admitted: true}, stay
	case toCreate:
		v.Refusal = r.refuses(k)
		return verdict{Admitted: v.Refusal == "", Has: true, Refusal: v.Refusal}, stay
	case toLook:
		return r.judge(ctx, k)
	case toRun, ifAwake:
	default:
		return verdict{Refusal: refusedClosed}, stay
	}
	out, ok := r.gates.pass(ctx, k.ref())
	if !ok {
		return verdict{Refusal: refusedBusy}, stay
	}
	v, done := r.judge(ctx, k)
	if !v.Admitted {
		out()
		return v, stay
	}
	return v, func() { done(); out() }
}

func (r *Router) judge(ctx context.Context, k knock) (v verdict, leave func()) {
	if r.Sprites.Holds(k.ref()) {
		return verdict{Admitted: true, Has: true}, stay
	} else if k.Intent == ifAwake {
		return verdict{}, stay
	}
	where, err := r.Sprites.Locate(ctx, k.ref())
	if k.Intent == toRun && errors.Is(err, sprite.ErrUnlocated) { // or a store that came back would let it change another node's sprite
		return verdict{Refusal: refusedBlind, Cause: err.Error()}, stay
	} else if err != nil {
		return verdict{Admitted: true}, stay // the work meets the same error, and knows how to put it
	}
	v = verdict{Owner: where.Owner, Needs: &where.Needs}
	switch {
	case where.Owner == r.Self && r.Sprites.IsClosing():
		return verdict{Refusal: refusedBusy}, stay // it is about to be released
	case where.Owner == r.Self && k.Intent == toLook:
		return verdict{Admitted: true, Has: true}, stay
	case where.Owner == r.Self:
	case where.Owner != "" && where.Owner != k.Silent:
		return v, stay
	case k.Intent == toLook:
		v.Admitted = k.Chosen || where.Needs.LastOwner == r.Self
		v.Has = v.Admitted
		return v, stay
	case !k.Chosen && !r.wouldChooseSelf(k.ref(), where.Needs):
		return v, stay
	default:
		k.Needs = &where.Needs
		if v.Refusal = r.refuses(k); v.Refusal != "" {
			return v, stay
		}
	}
	done, err := r.Sprites.Reserve(ctx, k.ref(), k.Silent != "" && where.Owner == k.Silent)
	switch owned, isOwned := errors.AsType[*catalog.OwnedError](err); {
	case isOwned:
		v.Owner, v.Alive = owned.HostID, owned.HostID == k.Silent
		return v, stay
	case err != nil && k.Silent != "":
		return verdict{Refusal: refusedBusy}, stay
	case errors.Is(err, sprite.ErrNotFound) || errors.Is(err, catalog.ErrNotFound):
		return verdict{Admitted: true}, stay
	case err != nil:
		return verdict{Refusal: refusedBlind, Cause: "sprite " + k.Name + ": " + err.Error()}, stay
	}
	return verdict{Admitted: true, Has: true}, done
}

// wouldChooseSelf spares the sender a second knock, and the store a second reading of the head.
func (r *Router) wouldChooseSelf(ref sprite.Ref, needs sprite.Needs) bool {
	choice, _ := Choose(keyOf(ref), needs, r.Nodes())
	return choice.Node == r.Self
}

// refuses judges a new sprite by what the node has now, and not by its record.
func (r *Router) refuses(k knock) refusal {
	switch {
	case r.Sprites.IsClosing() || !slices.ContainsFunc(r.Nodes(), func(n Node) bool { return n.ID == r.Self && n.Open }):
		return refusedClosed
	case !k.Insist && k.Needs != nil && !fits(r.Sprites.Room(), *k.Needs):
		return refusedFull
	}
	return ""
}
