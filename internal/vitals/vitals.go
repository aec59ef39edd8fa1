// Package vitals keeps the last hour of what running sprites cost their host. It asks no guest, and stores nothing.
package vitals

import (
	"context"
	"slices"
	"sort"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

const (
	// Every is the time between samples.
	Every = 5 * time.Second
	span  = time.Hour
	// resting is how many sprites that no longer run still have their samples.
	resting = 256
)

// Reading is a running sprite at one moment.
type Reading struct {
	ID            string
	CPU           time.Duration // since its machine started
	MemoryBytes   int64
	UnsyncedBytes int64
	UnsyncedFor   time.Duration
}

// Sample is a Reading, with the CPU as a rate since the one before.
type Sample struct {
	UnixMilli                  int64
	MemoryBytes, UnsyncedBytes int64
	Cores, UnsyncedSeconds     float32
}

// Recorder is safe for concurrent use.
type Recorder struct {
	read func() []Reading

	before   map[string]time.Duration // the CPU of those that ran at the last look
	beforeAt time.Time

	mu      sync.Mutex
	samples *simplelru.LRU[string, []Sample] // by id, the oldest first
}

// New returns a Recorder for a host on which so many sprites may run. It has no samples before Run.
func New(read func() []Reading, maxRunning int) *Recorder {
	samples, _ := simplelru.NewLRU[string, []Sample](maxRunning+resting, nil) // the only error is for a size below 1
	return &Recorder{read: read, samples: samples}
}

// Run samples until ctx ends.
func (r *Recorder) Run(ctx context.Context) {
	for tick := time.Tick(Every); ; {
		select {
		case <-tick:
			r.look()
		case <-ctx.Done():
			return
		}
	}
}

func (r *Recorder) look() {
	readings, now, cpu := r.read(), time.Now(), map[string]time.Duration{}
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, reading := range readings {
		cpu[reading.ID] = reading.CPU
		before, ran := r.before[reading.ID]
		if !ran || before > reading.CPU { // a rate takes two readings of one machine
			continue
		}
		samples, _ := r.samples.Peek(reading.ID)
		r.samples.Add(reading.ID, append(after(samples, now.Add(-span)), Sample{
			UnixMilli: now.UnixMilli(), Cores: float32(reading.CPU-before) / float32(now.Sub(r.beforeAt)), MemoryBytes: reading.MemoryBytes,
			UnsyncedBytes: reading.UnsyncedBytes, UnsyncedSeconds: float32(reading.UnsyncedFor.Seconds()),
		}))
	}
	r.before, r.beforeAt = cpu, now
	for {
		if _, oldest, ok := r.samples.GetOldest(); !ok || len(after(oldest, now.Add(-span))) > 0 {
			return
		}
		r.samples.RemoveOldest()
	}
}

// Of returns a sprite's samples from after a moment, the oldest first.
func (r *Recorder) Of(id string, since time.Time) []Sample {
	r.mu.Lock()
	defer r.mu.Unlock()
	samples, _ := r.samples.Peek(id)
	return slices.Clone(after(after(samples, time.Now().Add(-span)), since))
}

func after(samples []Sample, moment time.Time) []Sample {
	return samples[sort.Search(len(samples), func(i int) bool { return samples[i].UnixMilli > moment.UnixMilli() }):]
}
