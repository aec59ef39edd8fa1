package sprite

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/hob/hob/internal/catalog"
	"github.com/hob/hob/internal/disk"
	"github.com/hob/hob/internal/vm"
)

// Info is a sprite at one moment. Asking for it never starts the sprite.
type Info struct {
	Settings
	Running          bool
	Warm             bool
	Memory           *catalog.Memory // that it will wake with, if it is cold
	Idle             time.Duration
	LastWarmingAt    time.Time
	Host             string
	Shape            vm.Shape // for its next boot
	DiskBytes        int64    // likewise
	RunningShape     vm.Shape // zero unless it has a machine, or a saved one
	RunningDiskBytes int64    // likewise
	Disk             disk.Status
	Volumes          []Mount
	LastRunningAt    time.Time
	AwakeBecause     []string
	Automatic        bool           // whether it takes automatic checkpoints
	Origin           catalog.Origin // of its processes, or of its next boot if it has none
	Outdated         []string       // the parts of that which a boot would replace
	Stale            bool           // the store is away, and this is what the host remembers
}

func (m *Manager) baseInfo(settings Settings) Info {
	info := Info{
		Settings: settings, Host: m.opts.HostName, Shape: m.shapeOf(settings), Automatic: m.takesAutomatic(settings), Idle: m.idleOf(settings),
		DiskBytes: max(m.imageBytes(settings), int64(settings.DiskGB)<<30),
	}
	m.noteOrigin(&info, catalog.Origin{})
	for _, text := range m.notices.about(settings.ID) {
		info.addProblem(text)
	}
	return info
}

func (i *Info) addProblem(problem string) {
	if !strings.Contains(i.Problem, problem) {
		i.Problem = strings.TrimPrefix(i.Problem+"; "+problem, "; ")
	}
}

func (s *sprite) info() Info {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.infoLocked()
}

func (s *sprite) infoLocked() Info {
	info := s.manager.baseInfo(s.settings)
	if s.volume != nil {
		info.Disk, info.LastRunningAt = s.volume.Status(), s.lease.Head().LastRunningAt
		info.addProblem(info.Disk.Problem)
	}
	if s.guest != nil {
		info.RunningShape, info.RunningDiskBytes = s.guest.Shape, s.volume.Size()
	}
	if s.lease != nil {
		head := s.lease.Head()
		info.Memory, info.Volumes = head.Sleeping(), head.Mounts
	}
	for _, v := range info.Volumes {
		if s.guest != nil && s.findMount(v.ID) == nil && s.uses["volume"] == 0 {
			info.addProblem("volume " + v.Name + " is not mounted; attach it again, or detach it")
		}
	}
	for _, v := range s.mounts {
		info.addProblem(v.problem)
		info.addProblem(namedDisk{v.disk, v.Name}.problem(v.disk.Status().Problem))
	}
	// It is cold only once the store has its memory.
	if info.Warm = s.goal != run && s.state != dozing && !s.warmSince.IsZero() && info.Memory == nil; info.Warm {
		info.LastRunningAt, info.LastWarmingAt = s.warmSince, s.warmSince
	} else if info.Running = s.guest != nil || s.goal == run; info.Running {
		info.LastRunningAt, info.AwakeBecause = time.Now(), slices.Concat(slices.Sorted(maps.Keys(s.uses)), s.reasons)
	}
	var origin catalog.Origin
	if s.guest != nil || info.Warm {
		origin = s.origin
	}
	s.manager.noteOrigin(&info, origin)
	if info.addProblem(s.unthrottled); s.frozen {
		info.addProblem(cutOffProblem)
	}
	return info
}

// describe reads a cold sprite's history, which can be long, only if asked to or if it was last found lost.
func (m *Manager) describe(ctx context.Context, settings Settings, checkHistory bool) Info {
	if s := m.find(refOf(settings)); s != nil && s.currentSettings().ID == settings.ID {
		return m.remember(s.info())
	}
	if settings.ID == "" {
		return m.baseInfo(settings)
	}
	var head catalog.Head
	var err error
	if checkHistory || m.notices.hasLostHistory(settings.ID) {
		head, _, err = m.opts.Catalog.History(ctx, settings.ID)
		m.noteHistory(settings.ID, err)
	} else {
		head, err = m.opts.Catalog.Head(ctx, settings.ID)
	}
	info := m.baseInfo(settings)
	if err != nil && !isLostHistory(err) {
		info.addProblem(err.Error())
	}
	info.Disk.UsedBytes, info.LastRunningAt, info.Volumes = head.UsedBytes, head.LastRunningAt, head.Mounts
	if info.Memory = head.Sleeping(); info.Memory != nil {
		info.LastWarmingAt, info.RunningShape = info.Memory.At, vm.Shape{CPUs: info.Memory.CPUs, MemoryMB: info.Memory.MemoryMB}
		info.RunningDiskBytes = info.DiskBytes // which would take a request to know
	}
	m.noteOrigin(&info, catalog.Origin{})
	if head.Owner != "" {
		info.Host = head.OwnerName
	}
	return m.remember(info)
}

// Get describes one sprite. One that is not cold needs no store for that.
func (m *Manager) Get(ctx context.Context, ref Ref) (Info, error) {
	if s := m.find(ref); s != nil {
		return s.info(), nil
	}
	ctx, cancel := m.whileStoreAnswers(ctx, recordLimit)
	defer cancel()
	settings, err := m.opts.Catalog.Lookup(ctx, ref.Org, ref.Name)
	switch {
	case errors.Is(err, catalog.ErrNotFound):
		m.known.Remove(ref)
	case err != nil && !errors.Is(err, catalog.ErrDamaged):
		err = cmp.Or(context.Cause(ctx), err)
		if info, ok := m.recall(ref, err); ok {
			return info, nil
		}
	}
	if err != nil {
		return Info{}, fromCatalog(ref.Name, err)
	}
	return m.describe(ctx, settings, true), nil
}

// Page is part of an organization's sprites, and the counts of all of them.
type Page struct {
	Sprites             []Info
	More                bool
	Running, Warm, Cold int
	RunningLimit        int
	WarmLimit           int
	Stale               bool // the store is away, so this has only the sprites that the host remembers
}

func (p *Page) count(info Info) {
	if info.Running {
		p.Running++
	} else if info.Warm {
		p.Warm++
	}
}

// List returns, by name, up to limit sprites whose names start with prefix and sort after the name after.
func (m *Manager) List(ctx context.Context, org, prefix, after string, limit int) (Page, error) {
	ctx, cancel := m.whileStoreAnswers(ctx, recordLimit)
	defer cancel()
	found, more, err := m.opts.Catalog.List(ctx, org, prefix, after, limit)
	total := len(found)
	if err == nil && (more || prefix != "" || after != "") {
		total, err = m.opts.Catalog.Tally(ctx, org)
	}
	if err != nil {
		return m.recallPage(org, prefix, after, limit, cmp.Or(context.Cause(ctx), err)), nil
	}
	page := m.counted(org, total)
	page.Sprites, page.More = make([]Info, len(found)), more && len(found) > 0
	var reading errgroup.Group
	reading.SetLimit(16)
	for i, settings := range found {
		reading.Go(func() error {
			page.Sprites[i] = m.describe(ctx, settings, false)
			return nil
		})
	}
	return page, reading.Wait()
}

// counted returns a page with the counts of an organization that has that many sprites.
func (m *Manager) counted(org string, total int) Page {
	page := Page{RunningLimit: m.opts.MaxRunning, WarmLimit: m.opts.Capacity.MaxWarm}
	for _, s := range m.everyActive() {
		if info := s.info(); info.Org == org {
			page.count(info)
		}
	}
	page.Cold = max(0, total-page.Running-page.Warm)
	return page
}
