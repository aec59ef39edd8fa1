package pool

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/hob/hob/internal/catalog"
)

const (
	// refillDelay leaves the host's cores to a new sprite's first command.
	refillDelay = 150 * time.Millisecond
	retryDelay  = 10 * time.Second
)

func (p *Pool) hasVacancyLocked(l *lane) bool {
	return l != nil && len(l.waiting)+l.coming < p.sizeLocked(l)
}

func (p *Pool) preferredVacancyLocked() *lane {
	if p.hasVacancyLocked(p.preferred) {
		return p.preferred
	}
	return nil
}

func (p *Pool) otherVacancyLocked() *lane {
	if i := slices.IndexFunc(p.others, p.hasVacancyLocked); i >= 0 {
		return p.others[i]
	}
	return nil
}

// fill makes machines for the lanes that vacancyLocked picks.
func (p *Pool) fill(ctx context.Context, vacancyLocked func() *lane) {
	for pause := time.Duration(0); ; {
		l := p.awaitVacancy(ctx, vacancyLocked)
		if l == nil {
			return
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return
		}
		if p.hasRoom != nil && !p.hasRoom(p.bytesFor(l.image)) {
			pause = roomDelay
		} else if pause = refillDelay; !p.add(ctx, l) {
			pause = retryDelay
		}
	}
}

// awaitVacancy returns nil once ctx has ended. It also ends the lanes that nobody has used for long.
func (p *Pool) awaitVacancy(ctx context.Context, vacancyLocked func() *lane) *lane {
	for ctx.Err() == nil {
		var vacant *lane
		var changed <-chan struct{}
		var expiry <-chan time.Time
		p.rearrange(func() {
			p.others = slices.DeleteFunc(p.others, func(l *lane) bool { return time.Since(l.usedAt) >= otherLife })
			if vacant, changed = vacancyLocked(), p.changed; len(p.others) > 0 {
				expiry = time.After(otherLife - time.Since(p.others[len(p.others)-1].usedAt))
			}
		})
		if vacant != nil {
			return vacant
		}
		select {
		case <-changed:
		case <-expiry:
		case <-ctx.Done():
		}
	}
	return nil
}

// add makes one machine, and reports false if that failed and is to be tried again.
func (p *Pool) add(ctx context.Context, l *lane) bool {
	var wanted, again bool
	bytes := p.bytesFor(l.image)
	p.rearrange(func() {
		if wanted = p.hasVacancyLocked(l); wanted {
			l.coming, p.comingBytes = l.coming+1, p.comingBytes+bytes
		}
	})
	if !wanted {
		return true
	}
	n, err := p.prepare(ctx, l.image)
	p.rearrange(func() {
		l.coming, p.comingBytes = l.coming-1, p.comingBytes-bytes
		if wanted = p.hasVacancyLocked(l); err != nil { // any but the default waits for its next create
			p.others, again = slices.DeleteFunc(p.others, func(other *lane) bool { return other == l }), l == p.preferred
		} else if wanted {
			l.waiting = append(l.waiting, n)
		}
	})
	if err == nil && !wanted {
		p.discardAll(n)
	} else if err != nil && wanted && ctx.Err() == nil {
		p.opts.Log.Error("cannot fill the pool", "image", l.image.Name, "error", err)
	}
	return !again
}

// prepare returns a paused machine.
func (p *Pool) prepare(ctx context.Context, image catalog.Image) (n *Newborn, err error) {
	if image.Memory != nil {
		n, err = p.restore(ctx, image)
	} else if n, err = p.boot(ctx, image, p.opts.Shape, unnamed); err == nil {
		err = n.rehearse(ctx, image)
	}
	if err == nil {
		// An image whose programs have filled the disk's log never pauses, as nothing uploads that yet.
		limited, cancel := withBootLimit(ctx)
		defer cancel()
		err = n.Guest.Machine.Pause(limited)
	}
	if err == nil {
		n.bytes = n.Guest.Machine.Usage().HostBytes()
	} else if n != nil {
		return nil, errors.Join(err, p.Discard(n))
	}
	return n, err
}
