package agent

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/hob/hob/internal/guest"
)

// piece is a run of output from one stream.
type piece struct {
	kind   guest.Kind
	offset uint64
	data   []byte
}

func (p piece) end() uint64 { return p.offset + uint64(len(p.data)) }

// scrollback holds a session's latest output. It never drops what an attached reader has yet to see: the writer waits.
type scrollback struct {
	capacity uint64
	patience time.Duration // if set, a write that has waited so long goes on without the readers that hold it up

	mu      sync.Mutex
	changed sync.Cond
	ring    []byte // grows to capacity, and then wraps
	end     uint64
	// The output turns from one stream to the other at each of these offsets. lastIsStderr holds after the last.
	turns        []uint64
	lastIsStderr bool
	readers      map[*cursor]struct{}
	closed       bool
}

// cursor is one reader's place.
type cursor struct {
	buffer *scrollback
	offset uint64
	lent   uint64 // bytes from offset on that the reader is still using
	copied []byte // those bytes, if the writer may go on without waiting for them
	behind bool   // it has done so
}

func newScrollback(capacity uint64) *scrollback {
	b := &scrollback{capacity: capacity, readers: map[*cursor]struct{}{}}
	b.changed.L = &b.mu
	return b
}

// write appends no more than the capacity.
func (b *scrollback) write(kind guest.Kind, data []byte) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.awaitRoomLocked(uint64(len(data)))
	if isStderr := kind == guest.KindStderr; isStderr != b.lastIsStderr && len(data) > 0 {
		b.turns, b.lastIsStderr = append(b.turns, b.end), isStderr
	}
	for len(data) > 0 {
		n := min(len(data), int(b.capacity)-len(b.ring))
		if n > 0 {
			b.ring = append(b.ring, data[:n]...)
		} else {
			n = copy(b.ring[b.end%b.capacity:], data)
		}
		data, b.end = data[n:], b.end+uint64(n)
	}
	forgotten, _ := slices.BinarySearch(b.turns, b.startLocked())
	b.turns = b.turns[forgotten:]
	b.changed.Broadcast()
}

func (b *scrollback) startLocked() uint64 { return b.end - uint64(len(b.ring)) }

func (b *scrollback) awaitRoomLocked(size uint64) {
	isLate := false
	if b.patience > 0 && !b.hasRoomLocked(size) {
		defer time.AfterFunc(b.patience, func() {
			b.mu.Lock()
			defer b.mu.Unlock()
			isLate = true
			b.changed.Broadcast()
		}).Stop()
	}
	for !b.hasRoomLocked(size) && !isLate {
		b.changed.Wait()
	}
	for reader := range b.readers {
		if reader.holdsUpLocked(size) {
			reader.behind = true
			delete(b.readers, reader)
		}
	}
}

func (b *scrollback) hasRoomLocked(size uint64) bool {
	for reader := range b.readers {
		if reader.holdsUpLocked(size) {
			return false
		}
	}
	return true
}

func (c *cursor) holdsUpLocked(size uint64) bool {
	return c.buffer.end+size-c.offset > c.buffer.capacity
}

// close says that nothing more will be written.
func (b *scrollback) close() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.closed = true
	b.changed.Broadcast()
}

// size is how many bytes were ever written.
func (b *scrollback) size() uint64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.end
}

// awaitBeyond waits until more than offset bytes were written, or the buffer is closed, or ctx ends.
func (b *scrollback) awaitBeyond(ctx context.Context, offset uint64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.awaitBeyondLocked(ctx, offset)
}

func (b *scrollback) awaitBeyondLocked(ctx context.Context, offset uint64) {
	if offset < b.end || b.closed {
		return
	}
	defer context.AfterFunc(ctx, func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.changed.Broadcast()
	})()
	for offset >= b.end && !b.closed && ctx.Err() == nil {
		b.changed.Wait()
	}
}

// follow attaches a reader at offset, or as near to it as the buffer reaches.
func (b *scrollback) follow(offset uint64) *cursor {
	b.mu.Lock()
	defer b.mu.Unlock()
	c := &cursor{buffer: b, offset: max(min(offset, b.end), b.startLocked())}
	b.readers[c] = struct{}{}
	return c
}

// next waits for output, which is valid until the next call. It reports false once there will be no more, or the
// reader is behind, or ctx has ended.
func (c *cursor) next(ctx context.Context) (piece, bool) {
	b := c.buffer
	b.mu.Lock()
	defer b.mu.Unlock()
	c.offset, c.lent = c.offset+c.lent, 0
	b.changed.Broadcast()
	if b.awaitBeyondLocked(ctx, c.offset); c.offset == b.end || c.behind || ctx.Err() != nil {
		return piece{}, false
	}

	until, kind := b.end, guest.KindData
	passed, _ := slices.BinarySearch(b.turns, c.offset+1)
	ahead := b.turns[passed:]
	if len(ahead) > 0 {
		until = ahead[0]
	}
	if b.lastIsStderr == (len(ahead)%2 == 0) {
		kind = guest.KindStderr
	}
	at := c.offset % b.capacity
	c.lent = min(until-c.offset, b.capacity-at, guest.MaxData)
	data := b.ring[at : at+c.lent]
	if b.patience > 0 {
		c.copied = append(c.copied[:0], data...)
		data = c.copied
	}
	return piece{kind, c.offset, data}, true
}

// isBehind reports whether the writer went on without this reader.
func (c *cursor) isBehind() bool {
	c.buffer.mu.Lock()
	defer c.buffer.mu.Unlock()
	return c.behind
}

func (c *cursor) leave() {
	b := c.buffer
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.readers, c)
	b.changed.Broadcast()
}
