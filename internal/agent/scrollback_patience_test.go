package agent

import (
	"bytes"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/hob/hob/internal/guest"
)

// Each reader sleeps on each piece: briefly, or for longer than the writer waits. It must then get either everything,
// or an undamaged beginning and word that it is behind.
func TestOnlyAReaderThatOutlastsThePatienceIsLeftBehind(t *testing.T) {
	const capacity, patience = 16, time.Minute
	rapid.Check(t, func(drawn *rapid.T) {
		writes := rapid.SliceOfN(rapid.SliceOfN(rapid.Byte(), 1, capacity), 0, 20).Draw(drawn, "writes")
		delays := rapid.SliceOfN(rapid.SampledFrom([]time.Duration{0, time.Second, time.Hour}), 1, 4).Draw(drawn, "delays")
		all, got, behind := slices.Concat(writes...), make([][]byte, len(delays)), make([]bool, len(delays))
		var writing time.Duration
		synctest.Test(t, func(t *testing.T) {
			b := newScrollback(capacity)
			b.patience = patience
			var readers sync.WaitGroup
			for i, delay := range delays {
				c := b.follow(0)
				readers.Go(func() {
					defer c.leave()
					for p, ok := c.next(t.Context()); ok; p, ok = c.next(t.Context()) {
						time.Sleep(delay)
						got[i] = append(got[i], p.data...)
					}
					behind[i] = c.isBehind()
				})
			}
			began := time.Now()
			for _, data := range writes {
				b.write(guest.KindData, data)
			}
			writing = time.Since(began)
			b.close()
			readers.Wait()
		})
		if writing >= time.Hour {
			drawn.Fatalf("the writer was held up for %v", writing)
		}
		for i, delay := range delays {
			wantBehind := delay > patience && len(all) > capacity
			if behind[i] != wantBehind || !bytes.HasPrefix(all, got[i]) || !behind[i] && len(got[i]) != len(all) {
				drawn.Fatalf("a reader that sleeps %v got %v of %v, and is behind: %v", delay, got[i], all, behind[i])
			}
		}
	})
}
