package sandbox

import (
	"context"
	"slices"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/hob/hob/internal/guest"
	"github.com/hob/hob/internal/sprite"
)

const (
	sampleEvery = 5 * time.Second
	sampleLimit = 4 * time.Second // for an agent to answer
	// A host keeps, in memory, the last maxSamples of the maxSampled sandboxes that ran last.
	maxSamples = 720
	maxSampled = 1024
)

// Sample is what a sandbox said of itself at one moment.
type Sample struct {
	guest.Usage
	At         time.Time
	CPUPercent float64 // of all its CPUs, since the sample before
}

type metrics struct {
	mu      sync.Mutex
	samples *lru.Cache[string, []Sample] // by id, the oldest first
}

func (m *metrics) add(id string, usage guest.Usage) {
	m.mu.Lock()
	defer m.mu.Unlock()
	samples, _ := m.samples.Get(id)
	sample, before := Sample{Usage: usage, At: now()}, guest.Usage{}
	if len(samples) > 0 && samples[len(samples)-1].CPUTotal < usage.CPUTotal { // or else it has rebooted
		before = samples[len(samples)-1].Usage
	}
	if busy := float64(usage.CPUBusy) - float64(before.CPUBusy); busy > 0 && usage.CPUTotal > 0 {
		sample.CPUPercent = min(100, 100*busy/float64(usage.CPUTotal-before.CPUTotal))
	}
	m.samples.Add(id, append(samples[max(0, len(samples)+1-maxSamples):], sample))
}

func (m *metrics) of(id string) []Sample {
	m.mu.Lock()
	defer m.mu.Unlock()
	samples, _ := m.samples.Peek(id)
	return slices.Clone(samples)
}

// Metrics returns a sandbox's samples, the oldest first. It wakes nothing.
func (s *Service) Metrics(ctx context.Context, box Sandbox) ([]Sample, error) {
	if len(s.metrics.of(box.ID)) == 0 {
		if err := s.sample(ctx, box.Settings); guest.HasCode(err, guest.CodeUnsupported) {
			return nil, errorf(err, "the agent of sandbox %s is too old to give metrics; `hob restart %s` replaces it", box.ID, box.Settings.Name)
		}
	}
	return s.metrics.of(box.ID), nil
}

func (s *Service) sample(ctx context.Context, settings sprite.Settings) error {
	c, awake := s.Sprites.IfAwake(sprite.Ref{Org: settings.Org, Name: settings.Name})
	if !awake || c.ID != settings.ID {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, sampleLimit)
	defer cancel()
	usage, err := c.Agent.Usage(ctx)
	if err == nil {
		s.metrics.add(settings.Sandbox.ID, usage)
	}
	return err
}

// sampleUntil leaves a gap for a sandbox that does not answer.
func (s *Service) sampleUntil(ctx context.Context) {
	ticker := time.NewTicker(sampleEvery)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
		var round sync.WaitGroup
		for _, settings := range s.Sprites.Active() {
			if settings.Sandbox != nil && !settings.Sandbox.IsPaused() {
				round.Go(func() { _ = s.sample(ctx, settings) })
			}
		}
		round.Wait()
	}
}
