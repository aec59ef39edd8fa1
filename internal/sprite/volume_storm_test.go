package sprite

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/hob/hob/internal/catalog"
	"github.com/hob/hob/internal/store/storetest"
)

var volumeSeeds = flag.Uint64("volume-seeds", 12, "how many storms TestVolumeStorm runs")

// Sprites and a caller outside contend for volumes while the store fails, loses replies and applies writes late, and servers are killed. Odd
// seeds have two hosts, and flushes that wait for the store. The pretend kernel checks what each machine is given.
func TestVolumeStorm(t *testing.T) {
	for seed := range *volumeSeeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			withVolumes(t, func(t *testing.T, h *volumeHost) {
				s := &volumeStorm{t: t, hosts: []*volumeHost{h}, least: map[string]int{}, most: map[string]int{}}
				if seed%2 == 1 {
					s.hosts = append(s.hosts, h.neighbour("b"))
				}
				for _, name := range stormVolumes {
					s.ids = append(s.ids, h.newVolume(name).Head.ID)
				}
				for round := range uint64(4) {
					s.round(seed, round)
				}
				s.wantNoDeadEnd()
			})
		})
	}
}

var stormSprites, stormVolumes = []string{"one", "two", "three"}, []string{"x", "y"}

type volumeStorm struct {
	t     *testing.T
	hosts []*volumeHost
	ids   []string

	mu          sync.Mutex
	least, most map[string]int // that a volume may count: what was flushed, and what was tried
}

func (s *volumeStorm) round(seed, round uint64) {
	var group sync.WaitGroup
	for i, name := range stormSprites {
		chance := rand.New(rand.NewPCG(seed, round<<8|uint64(i)))
		group.Go(func() {
			for range 14 {
				s.step(name, chance)
				time.Sleep(time.Duration(chance.IntN(1500)) * time.Millisecond)
			}
		})
	}
	group.Go(func() {
		chance := rand.New(rand.NewPCG(seed, round<<8|98))
		for range 8 {
			h, i, use := s.hosts[chance.IntN(len(s.hosts))], chance.IntN(len(s.ids)), []volumeUse{look, countUp}[chance.IntN(2)]
			s.count("a caller outside", stormVolumes[i], use, func() (int, error) { return h.touchFromOutside(s.ids[i], use, chance.IntN(2) == 0) })
			time.Sleep(time.Duration(chance.IntN(4000)) * time.Millisecond)
		}
	})
	chance := rand.New(rand.NewPCG(seed, round<<8|99))
	for range 6 {
		time.Sleep(time.Duration(chance.IntN(4000)) * time.Millisecond)
		h := s.hosts[chance.IntN(len(s.hosts))]
		fault := []storetest.Fault{storetest.Fail, storetest.LoseReply, storetest.Delay, storetest.Stall}[chance.IntN(4)]
		h.store.Inject(storetest.Times(1+chance.IntN(12), storetest.Always(fault, []string{"", "heads/volume-", "heads/sprite-", "disks/"}[chance.IntN(4)])))
		time.Sleep(time.Duration(chance.IntN(2000)*chance.IntN(8)) * time.Millisecond)
		h.store.Inject(nil)
		h.store.Deliver(s.t.Context())
	}
	group.Wait()
	h := s.hosts[chance.IntN(len(s.hosts))]
	if chance.IntN(3) > 0 {
		h.kill()
	} else {
		_ = h.stop() // it may report a sprite that another host took
	}
	h.start()
	h.collectTwice()
}

func (s *volumeStorm) step(name string, chance *rand.Rand) {
	h, ctx := s.hosts[chance.IntN(8)/7%len(s.hosts)], s.t.Context()
	volume := stormVolumes[chance.IntN(len(stormVolumes))]
	info, err := h.Get(ctx, ref(name))
	if err != nil {
		_, _ = h.Create(ctx, Settings{Org: catalog.DefaultOrg, Name: name, SyncWrites: len(s.hosts) > 1}, false)
		return
	}
	switch action := chance.IntN(20); {
	case action < 5:
		_ = h.attach(name, volume, action < 2)
	case action < 8:
		_ = h.detach(name, volume, action == 5)
	case action < 14 && len(info.Volumes) > 0:
		mount := info.Volumes[chance.IntN(len(info.Volumes))]
		if use := []volumeUse{look, holdOpen, countUp, countUp, countUp, countUp}[action-8]; mount.ReadOnly && use == countUp {
			s.touch(h, name, mount.Name, look)
		} else {
			s.touch(h, name, mount.Name, use)
		}
	case action < 16:
		_ = h.Sleep(ctx, ref(name), SleepOptions{Cold: chance.IntN(3) > 0})
	case action == 16:
		_, _ = h.Checkpoint(ctx, ref(name), CheckpointOptions{Memory: true})
	case action == 17:
		_, _ = h.Restore(ctx, ref(name), fmt.Sprint("v", chance.IntN(3)))
	case action == 18:
		_, _ = h.Restart(ctx, ref(name))
	default:
		_ = h.Delete(ctx, ref(name), chance.IntN(2) == 0)
	}
	s.wantOneWriterOrReaders(h)
}

func (s *volumeStorm) touch(h *volumeHost, name, volume string, use volumeUse) {
	s.count(name, volume, use, func() (int, error) { return h.touch(name, volume, use) })
}

func (s *volumeStorm) count(name, volume string, use volumeUse, touch func() (int, error)) {
	s.mu.Lock()
	least := s.least[volume]
	if use == countUp {
		s.most[volume]++
		least++
	}
	s.mu.Unlock()
	count, err := touch()
	if err != nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if count < least || count > s.most[volume] {
		s.t.Errorf("%s finds %s at %d, and it must be from %d to %d", name, volume, count, least, s.most[volume])
	} else if use == countUp {
		s.least[volume] = max(s.least[volume], count)
	}
}

func (s *volumeStorm) wantOneWriterOrReaders(h *volumeHost) {
	for _, id := range s.ids {
		head, err := h.opts.Catalog.Head(s.t.Context(), id)
		if err != nil {
			continue
		}
		users := head.Volume.Users
		if len(users) > 1 && slices.ContainsFunc(users, func(u catalog.VolumeUser) bool { return !u.ReadOnly }) {
			s.t.Errorf("a writer shares a volume: %v", users)
		} else if len(users) > 0 && users[0].ReadOnly && head.Disk != head.Volume.CleanRoot {
			s.t.Errorf("the disk moved under its readers %v", users)
		}
	}
}

func (s *volumeStorm) wantNoDeadEnd() {
	h := s.hosts[0]
	for _, other := range s.hosts {
		for _, name := range stormSprites {
			_ = other.Sleep(s.t.Context(), ref(name), SleepOptions{Cold: true})
		}
	}
	h.collectTwice()
	must(h.create("last"))
	for _, volume := range stormVolumes {
		for _, user := range must(h.volumes.Get(s.t.Context(), ref(volume))).Volume.Users {
			if err := h.detach(user.Name, volume, true); err != nil {
				s.t.Fatalf("detach %s from %s: %v", volume, user.Name, err)
			}
			check(h.Sleep(s.t.Context(), ref(user.Name), SleepOptions{Cold: true}))
		}
		check(h.attach("last", volume, true))
		if count, err := h.touch("last", volume, look); err != nil || count < s.least[volume] || count > s.most[volume] {
			s.t.Errorf("%s ends at %d (%v), and must be from %d to %d", volume, count, err, s.least[volume], s.most[volume])
		}
		check(h.detach("last", volume, false))
		check(h.volumes.Remove(s.t.Context(), ref(volume), true))
	}
	s.t.Logf("flushed counts: %v", s.least)
}
