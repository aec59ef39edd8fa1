package pool

import (
	"reflect"
	"slices"
	"time"

	"github.com/hob/hob/internal/catalog"
	"github.com/hob/hob/internal/memory"
)

const (
	// Besides the default, maxOthers images have up to otherSize machines each, until otherLife after their last use.
	maxOthers = 3
	otherSize = 2
	otherLife = 30 * time.Minute
)

// lane is the machines that wait on one image: booted and warmed, or woken, and then paused.
type lane struct {
	image   catalog.Image
	waiting []*Newborn
	coming  int
	usedAt  time.Time
}

func (l *lane) serves(image catalog.Image) bool {
	return l.isOf(image) && l.image.Account == image.Account
}

func (l *lane) isOf(image catalog.Image) bool {
	return l.image.Root == image.Root && (l.image.Memory == nil) == (image.Memory == nil) && reflect.DeepEqual(l.image.ImageRef, image.ImageRef)
}

// canWait is false of a step of a build, and of processes that this host cannot wake.
func (p *Pool) canWait(image catalog.Image) bool {
	saved := image.Memory
	return !image.Cache && (saved == nil || saved.Format == memory.Format && p.opts.Booter.CanWake(saved.Origin) == nil)
}

// lanesLocked returns them all, the most wanted first.
func (p *Pool) lanesLocked() []*lane {
	if p.preferred == nil {
		return slices.Clone(p.others)
	}
	return append([]*lane{p.preferred}, p.others...)
}

func (p *Pool) laneLocked(image catalog.Image) *lane {
	for _, l := range p.lanesLocked() {
		if l.serves(image) {
			return l
		}
	}
	return nil
}

// sourceLocked returns a lane with a machine for the image, if there is one. A machine that lacks the account will do.
func (p *Pool) sourceLocked(image catalog.Image) *lane {
	for _, image.Account = range []string{image.Account, ""} {
		if l := p.laneLocked(image); l != nil && len(l.waiting) > 0 {
			return l
		}
	}
	return nil
}

func (p *Pool) sizeLocked(l *lane) int {
	switch {
	case l == p.preferred:
		return p.opts.Size
	case slices.Contains(p.others, l):
		return min(p.opts.Size, otherSize)
	}
	return 0
}

func (p *Pool) announceLocked() {
	close(p.changed)
	p.changed = make(chan struct{})
}

func (p *Pool) popLocked(l *lane) (n *Newborn) {
	if l != nil && len(l.waiting) > 0 {
		n, l.waiting = l.waiting[0], l.waiting[1:]
		p.announceLocked()
	}
	return n
}

func (p *Pool) takeWaiting(image catalog.Image) *Newborn {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.popLocked(p.sourceLocked(image))
}

// Serves reports whether a create from the image can count on the machines that wait.
func (p *Pool) Serves(image catalog.Image) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.sourceLocked(image) != nil {
		return true
	}
	return image.Memory == nil && p.preferred != nil && p.preferred.isOf(image) && len(p.others) == 0
}

// rearrange changes the lanes, and then destroys the machines that have no place left.
func (p *Pool) rearrange(change func()) {
	var surplus []*Newborn
	p.mu.Lock()
	before := p.lanesLocked()
	change()
	p.others = p.others[:min(len(p.others), maxOthers)]
	for _, l := range before {
		if size := p.sizeLocked(l); len(l.waiting) > size {
			surplus, l.waiting = append(surplus, l.waiting[size:]...), l.waiting[:size:size]
		}
	}
	if !slices.Equal(before, p.lanesLocked()) {
		p.announceLocked()
	}
	p.mu.Unlock()
	p.discardAll(surplus...)
}

func (p *Pool) removeLocked(doomed func(*lane) bool) {
	if p.others = slices.DeleteFunc(p.others, doomed); p.preferred != nil && doomed(p.preferred) {
		p.preferred = nil
	}
}

// detachLocked takes an image's lane out of the pool, or makes one. Those of its earlier builds go.
func (p *Pool) detachLocked(image catalog.Image) *lane {
	l := p.laneLocked(image)
	if l == nil {
		l = &lane{image: image}
	}
	p.removeLocked(func(other *lane) bool {
		return other == l || other.image.Org == image.Org && other.image.Name == image.Name && !other.isOf(image)
	})
	l.usedAt = time.Now()
	return l
}

// Prefer makes an image the one that has the pool's whole size.
func (p *Pool) Prefer(image catalog.Image) {
	p.rearrange(func() {
		if p.preferred != nil && p.preferred.serves(image) {
			return
		} else if p.preferred = nil; p.canWait(image) {
			p.preferred = p.detachLocked(image)
		}
		p.announceLocked()
	})
}

// Warm has a few machines wait on an image that is likely to be asked for.
func (p *Pool) Warm(image catalog.Image) {
	p.rearrange(func() {
		if p.canWait(image) && (p.preferred == nil || !p.preferred.serves(image)) {
			l := p.detachLocked(image)
			p.others = slices.Insert(p.others, 0, l)
		}
	})
}

// Drop destroys the machines of an image that was removed or replaced, and the host's copy of its memory.
func (p *Pool) Drop(image catalog.Image) {
	p.rearrange(func() { p.removeLocked(func(l *lane) bool { return l.isOf(image) }) })
	if image.Memory != nil {
		p.opts.Memory.Disown(image.Holder)
	}
}
