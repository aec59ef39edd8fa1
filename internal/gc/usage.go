package gc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/hob/hob/internal/catalog"
	"github.com/hob/hob/internal/disk/pack"
)

// SpriteUsage is what one sprite keeps in the store beyond its image, in bytes as stored.
type SpriteUsage struct {
	ID, Name        string
	Organization    string // empty for the default one
	OwnBytes        int64  // its disk
	CheckpointBytes int64  // what only its checkpoints and pins keep
	SharedBytes     int64  // of both, what an ancestor that still exists wrote; not part of the two above
	MemoryBytes     int64
	Checkpoints     int
	Gets, Puts      int64
	Problem         string // why the figures fall short
}

// Usage is the whole store. Its byte counts have no byte in common, and add up to StoredBytes.
type Usage struct {
	Sprites, Volumes                                  []SpriteUsage
	VolumeBytes                                       int64 // removed ones included
	DeletedSprites                                    int
	SpriteBytes, ImageBytes, DeletedBytes, OtherBytes int64
	StoredBytes                                       int64
	Objects                                           int
}

// otherOrg names a head's organization, unless that is the default one.
func otherOrg(head catalog.Head) string {
	if head.Org == catalog.DefaultOrg {
		return ""
	}
	return head.Org
}

// origin is what kind of head wrote a pack.
type origin int

const (
	fromNobody origin = iota // an import, or a sprite that has been purged
	fromImage
	fromSprite // or a volume
)

func originOf(head catalog.Head) origin {
	switch {
	case head.Volume != nil:
		return fromSprite
	case head.Name == "" && !head.Deleted:
		return fromImage
	case head.Name == "" || head.Purged:
		return fromNobody
	}
	return fromSprite
}

type survey struct {
	*reader
	catalog *catalog.Catalog
	origins sync.Map // by writer
	counted parts    // in a total
}

func (k *Keeper) newSurvey() (*survey, error) {
	r, err := k.newReader()
	return &survey{reader: r, catalog: k.catalog}, err
}

// SpriteUsage measures one sprite. It reads maps and indexes, and no chunk.
func (k *Keeper) SpriteUsage(ctx context.Context, org, name string) (SpriteUsage, error) {
	return runJob(ctx, k, k.measuring, unwatched, func(ctx context.Context) (SpriteUsage, error) {
		settings, err := k.catalog.Lookup(ctx, org, name)
		if err != nil {
			return SpriteUsage{}, err
		}
		s, err := k.newSurvey()
		if err != nil {
			return SpriteUsage{}, err
		}
		usage, deleted, err := s.measure(ctx, settings.ID, new(atomic.Int64))
		if err == nil && deleted {
			err = fmt.Errorf("sprite %s: %w", name, catalog.ErrNotFound)
		}
		return usage, err
	})
}

// Usage measures the store.
func (k *Keeper) Usage(ctx context.Context, progress Progress) (Usage, error) {
	return runJob(ctx, k, k.measuring, progress, func(ctx context.Context) (Usage, error) {
		s, err := k.newSurvey()
		if err != nil {
			return Usage{}, err
		}
		return s.all(ctx, progress)
	})
}

func (s *survey) all(ctx context.Context, progress Progress) (usage Usage, err error) {
	images, live, deleted, volumes, err := s.sortHeads(ctx, progress)
	if err != nil {
		return usage, err
	}
	var mu sync.Mutex
	// In this order, so that a byte which several keep goes to the first.
	for _, kind := range []struct {
		what  string
		ids   []string
		total *int64
	}{{"images", images, &usage.ImageBytes}, {"sprites", live, &usage.SpriteBytes}, {"deleted sprites", deleted, &usage.DeletedBytes}, {"volumes", volumes, &usage.VolumeBytes}} {
		var total atomic.Int64
		if err := withCount(ctx, progress, "measuring "+kind.what, headsAtOnce, kind.ids, func(ctx context.Context, id string) error {
			one, isDeleted, err := s.measure(ctx, id, &total)
			mu.Lock()
			defer mu.Unlock()
			if kind.total == &usage.SpriteBytes && !isDeleted {
				usage.Sprites = append(usage.Sprites, one)
			} else if kind.total == &usage.VolumeBytes && !isDeleted {
				usage.Volumes = append(usage.Volumes, one)
			}
			return err
		}); err != nil {
			return usage, err
		}
		*kind.total = total.Load()
	}
	for _, list := range [][]SpriteUsage{usage.Sprites, usage.Volumes} {
		slices.SortFunc(list, func(a, b SpriteUsage) int {
			return cmp.Or(cmp.Compare(a.Organization, b.Organization), cmp.Compare(a.Name, b.Name), cmp.Compare(a.ID, b.ID))
		})
	}

	progress("listing the store")
	for entry, err := range s.store.List(ctx, "", "") {
		if err != nil {
			return usage, fmt.Errorf("list the store: %w", err)
		}
		usage.Objects++
		usage.StoredBytes += entry.Size
	}
	usage.DeletedSprites = len(deleted)
	usage.OtherBytes = max(0, usage.StoredBytes-usage.SpriteBytes-usage.ImageBytes-usage.DeletedBytes-usage.VolumeBytes) // a collection may be under way
	return usage, nil
}

func (s *survey) sortHeads(ctx context.Context, progress Progress) (images, live, deleted, volumes []string, err error) {
	ids, err := s.catalog.HeadIDs(ctx)
	if err != nil {
		return nil, nil, nil, nil, err
	}
	var mu sync.Mutex
	err = withCount(ctx, progress, "reading heads", workers, ids, func(ctx context.Context, id string) error {
		head, err := s.catalog.Head(ctx, id)
		damaged := errors.Is(err, catalog.ErrDamaged)
		if err != nil && !damaged {
			return err
		}
		mu.Lock()
		defer mu.Unlock()
		switch from := originOf(head); {
		case catalog.IsVolumeID(id) && !head.Purged:
			volumes = append(volumes, id)
		case damaged, from == fromSprite && !head.Deleted:
			live = append(live, id)
		case from == fromSprite:
			deleted = append(deleted, id)
		case from == fromImage:
			images = append(images, id)
		}
		if !damaged {
			s.origins.Store(id, originOf(head))
		}
		return nil
	})
	return images, live, deleted, volumes, err
}

func (s *survey) origin(ctx context.Context, writer string) (origin, error) {
	if known, ok := s.origins.Load(writer); ok {
		return known.(origin), nil
	}
	head, err := s.catalog.Head(ctx, writer)
	from := originOf(head)
	if errors.Is(err, catalog.ErrDamaged) || errors.Is(err, catalog.ErrNotFound) {
		from = fromNobody
	} else if err != nil {
		return 0, err
	}
	s.origins.Store(writer, from)
	return from, nil
}

// measure adds to total the bytes that no other head has counted.
func (s *survey) measure(ctx context.Context, id string, total *atomic.Int64) (usage SpriteUsage, deleted bool, err error) {
	var earlier []string
	for range maxLooks {
		d, err := s.catalog.Dossier(ctx, id)
		if err != nil || usage.Problem != "" && slices.Equal(d.Roots(), earlier) {
			return usage, deleted, err
		}
		deleted = d.Head.Deleted
		var flaws []*flaw
		if usage, flaws, err = s.measureOnce(ctx, d, total); err != nil {
			return usage, deleted, err
		}
		switch {
		case len(d.Faults) > 0:
			usage.Problem = d.Faults[0].Err.Error()
		case len(flaws) > 0:
			usage.Problem = flaws[0].Error()
		default:
			return usage, deleted, nil
		}
		earlier = d.Roots()
	}
	return usage, deleted, nil
}

func (s *survey) measureOnce(ctx context.Context, d *catalog.Dossier, total *atomic.Int64) (usage SpriteUsage, flaws []*flaw, err error) {
	head := d.Head
	usage = SpriteUsage{ID: head.ID, Name: head.Name, Organization: otherOrg(head), Checkpoints: len(d.History.Checkpoints), Gets: head.Requests.Gets, Puts: head.Requests.Puts}
	if head.Volume != nil {
		usage.Name = head.Volume.Name
	}
	// An image's maps name only its own chunks, so a sprite's walk can stop at them. If the store fails here, it fails again below.
	isOurs := func(ref pack.Ref) bool {
		from, _ := s.origin(ctx, ref.Pack.Writer)
		return from != fromImage || ref.Pack.Writer == head.ID
	}
	var disk, memory, rest parts
	if flaws, err = s.walk(ctx, catalog.Roots(catalog.Head{Disk: head.Disk}, catalog.History{}), func(ref pack.Ref) bool { return isOurs(ref) && disk.add(ref) }); err != nil {
		return usage, nil, err
	}
	more, err := s.walk(ctx, catalog.Roots(catalog.Head{Memory: head.Memory}, catalog.History{}), memory.add)
	if flaws = append(flaws, more...); err != nil {
		return usage, nil, err
	}
	more, err = s.walk(ctx, d.Roots(), func(ref pack.Ref) bool { return isOurs(ref) && !disk.has(ref) && !memory.has(ref) && rest.add(ref) })
	if flaws = append(flaws, more...); err != nil {
		return usage, nil, err
	}
	var mu sync.Mutex
	for set, own := range map[*parts]*int64{&disk: &usage.OwnBytes, &memory: &usage.MemoryBytes, &rest: &usage.CheckpointBytes} {
		if err := inParallel(ctx, leavesAtOnce, set.names(), func(ctx context.Context, name pack.Name) error {
			from, err := s.origin(ctx, name.Writer)
			if err != nil {
				return err
			}
			size, err := s.sizeOf(ctx, set, name, total)
			mu.Lock()
			defer mu.Unlock()
			if bad, ok := errors.AsType[*flaw](err); ok {
				flaws, err = append(flaws, bad), nil
			} else if from == fromSprite && name.Writer != head.ID {
				usage.SharedBytes += size
			} else {
				*own += size
			}
			return err
		}); err != nil {
			return usage, nil, err
		}
	}
	return usage, flaws, nil
}

func (s *survey) sizeOf(ctx context.Context, set *parts, name pack.Name, total *atomic.Int64) (size int64, err error) {
	index, err := s.index(ctx, pack.Ref{Pack: &name})
	if err != nil {
		return 0, err
	}
	for ref := range set.in(name) {
		_, length := index.Range(ref.Slot, ref.Slot)
		if size += length; s.counted.add(ref) {
			total.Add(length)
		}
	}
	return size, nil
}
