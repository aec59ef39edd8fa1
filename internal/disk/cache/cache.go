// Package cache keeps plain chunks on the host's disk, within a bound, for every volume to share.
// No failure in it is an error: a damaged or unreadable entry is a miss, and a failed put is dropped.
package cache

import (
	"log/slog"
	"sync"

	"github.com/hob/hob/internal/disk/hostfs"
)

const (
	cellSize = 64 << 10

	// Every growthStep cells, the cache checks that growing leaves the host this much room.
	growthStep = 256
	keepFree   = 1 << 30
)

// Key names a chunk, whose contents never change.
type Key struct {
	Pack [16]byte
	Slot uint16
}

// cellKey names one cell's worth of a chunk.
type cellKey struct {
	Key
	piece uint16
}

// cell is what memory holds of a cell. Its checksums, which are twice as large, stay in the index file.
type cell struct {
	key    cellKey
	users  int32 // reads and puts under way; the cell is not reused while there are any
	recent bool
}

// Cache is a file of equal cells, reused in clock order, and an index file that says what each holds.
type Cache struct {
	fs          hostfs.FS
	dir         string
	log         *slog.Logger
	limit       int
	data, index hostfs.File

	io sync.RWMutex // shared by reads and puts; held alone to empty the files

	mu    sync.Mutex
	cells []cell
	where map[cellKey]int32
	hand  int

	hits, misses uint64
}

// Stats are a cache's size, and its reads of cells since it was opened.
type Stats struct {
	Bytes, Limit int64
	Hits, Misses uint64
}

// Stats never waits for I/O.
func (c *Cache) Stats() Stats {
	c.mu.Lock()
	defer c.mu.Unlock()
	return Stats{Bytes: int64(len(c.cells)) * cellSize, Limit: int64(c.limit) * cellSize, Hits: c.hits, Misses: c.misses}
}

// Has reports whether a read of the chunk is likely to succeed.
func (c *Cache) Has(key Key) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	_, ok := c.where[cellKey{Key: key}]
	return ok
}

// Read fills p from offset within a chunk, and reports whether it could.
func (c *Cache) Read(key Key, p []byte, offset int64) bool {
	c.io.RLock()
	defer c.io.RUnlock()
	for len(p) > 0 {
		n := min(int64(len(p)), cellSize-offset%cellSize)
		if !c.readCell(cellKey{key, uint16(offset / cellSize)}, p[:n], offset%cellSize) {
			return false
		}
		p, offset = p[n:], offset+n
	}
	return true
}

func (c *Cache) readCell(key cellKey, p []byte, offset int64) bool {
	c.mu.Lock()
	at, ok := c.where[key]
	if !ok {
		c.misses++
		c.mu.Unlock()
		return false
	}
	c.cells[at].users++
	c.mu.Unlock()

	err := c.readChecked(at, key, p, offset)
	if err != nil {
		c.log.Warn("dropped a damaged entry from the disk cache", "dir", c.dir, "cell", at, "error", err)
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	c.cells[at].users--
	c.cells[at].recent = err == nil
	if err != nil {
		c.misses++
		c.forgetLocked(at)
	} else {
		c.hits++
	}
	return err == nil
}

// Put stores a chunk, whose length is a multiple of hostfs.BlockSize.
func (c *Cache) Put(key Key, chunk []byte) {
	c.io.RLock()
	defer c.io.RUnlock()
	for piece := 0; piece*cellSize < len(chunk); piece++ {
		c.putCell(cellKey{key, uint16(piece)}, chunk[piece*cellSize:min((piece+1)*cellSize, len(chunk))])
	}
}

func (c *Cache) putCell(key cellKey, data []byte) {
	at, ok := c.claim(cell{key: key, users: 1})
	if !ok {
		return
	}
	err := c.writeCell(at, key, data)

	c.mu.Lock()
	defer c.mu.Unlock()
	c.cells[at].users--
	if err == nil {
		c.where[key] = at
	}
}

// claim finds a place for a cell that is not cached yet.
func (c *Cache) claim(fresh cell) (at int32, ok bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if _, cached := c.where[fresh.key]; cached {
		return 0, false
	}
	if c.mayGrowLocked() {
		c.cells = append(c.cells, fresh)
		return int32(len(c.cells) - 1), true
	}
	for range 2 * len(c.cells) {
		at, c.hand = int32(c.hand), (c.hand+1)%len(c.cells)
		old := &c.cells[at]
		if old.users == 0 && !old.recent {
			c.forgetLocked(at)
			c.cells[at] = fresh
			return at, true
		}
		old.recent = false
	}
	return 0, false
}

func (c *Cache) mayGrowLocked() bool {
	count := len(c.cells)
	if count >= c.limit || count == 0 || count%growthStep != 0 {
		return count < c.limit
	}
	free, err := c.fs.Free(c.dir)
	return err == nil && free >= keepFree
}

func (c *Cache) forgetLocked(at int32) {
	key := c.cells[at].key
	if current, ok := c.where[key]; ok && current == at {
		delete(c.where, key)
	}
}

// Shed gives the cache's space back to a host whose disk is full.
func (c *Cache) Shed() {
	c.io.Lock()
	defer c.io.Unlock()
	c.mu.Lock()
	count := len(c.cells)
	c.mu.Unlock()
	if count <= growthStep {
		return
	}
	err := c.truncate(0)
	c.log.Warn("emptied the disk cache because the host's disk is full", "dir", c.dir, "error", err)

	c.mu.Lock()
	defer c.mu.Unlock()
	c.cells, c.hand = nil, 0
	clear(c.where)
}
