package sandbox

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/hob/hob/internal/auth"
	"github.com/hob/hob/internal/catalog"
	"github.com/hob/hob/internal/sprite"
)

const (
	parallelReads = 16
	// rosterAge is how seldom traffic that names no sandbox can make a host look for those that it has not seen.
	rosterAge = time.Minute
	// rosterRetry takes its place after a failure.
	rosterRetry = 5 * time.Second
)

// Position is a sandbox's place in a listing.
type Position struct {
	StartedAt time.Time
	ID        string
}

// Position never changes.
func (b Sandbox) Position() Position { return Position{b.StartedAt, b.ID} }

// Query chooses sandboxes. The zero value is all, the newest first.
type Query struct {
	Metadata    map[string]string
	Template    string // its id or its alias
	RequestKey  string
	StartedFrom time.Time
	SkipRunning bool
	SkipPaused  bool
	OldestFirst bool
	After       Position
	Limit       int // 0 is none
}

func (q Query) compare(a, b Position) int {
	if !q.OldestFirst {
		a, b = b, a
	}
	return cmp.Or(a.StartedAt.Compare(b.StartedAt), cmp.Compare(a.ID, b.ID))
}

// admits judges by what never changes.
func (q Query) admits(box Sandbox) bool {
	for key, want := range q.Metadata {
		if value, ok := box.Metadata[key]; !ok || value != want {
			return false
		}
	}
	return (q.Template == "" || q.Template == box.TemplateID || q.Template == box.Alias) && (q.RequestKey == "" || q.RequestKey == box.Request.Key) &&
		!box.StartedAt.Before(q.StartedFrom) && (q.After.ID == "" || q.compare(q.After, box.Position()) < 0)
}

// List returns the caller's sandboxes that fit a query. It reads no other sprite, and of the sandboxes that this host
// has seen before only those that may be on the page.
func (s *Service) List(ctx context.Context, caller auth.Principal, q Query) (page []Sandbox, more bool, err error) {
	all, err := s.survey(ctx, func(entry catalog.SandboxEntry) bool { return allows(caller, entry) })
	if err != nil {
		return nil, false, err
	}
	all = slices.DeleteFunc(all, func(box Sandbox) bool { return !q.admits(box) })
	slices.SortFunc(all, func(a, b Sandbox) int { return q.compare(a.Position(), b.Position()) })
	for batch := range slices.Chunk(all, parallelReads) {
		var entries []catalog.SandboxEntry
		for _, box := range batch {
			entries = append(entries, box.entry())
		}
		if batch, err = s.readAll(ctx, entries, s.look); err != nil {
			return nil, false, err
		}
		page = append(page, slices.DeleteFunc(batch, func(box Sandbox) bool {
			return !box.isWithin(caller) || q.SkipRunning && box.IsRunning() || q.SkipPaused && !box.IsRunning()
		})...)
		if q.Limit > 0 && len(page) > q.Limit {
			return page[:q.Limit], true, nil
		}
	}
	return page, false, nil
}

// survey returns the wanted sandboxes as they were last seen.
func (s *Service) survey(ctx context.Context, wanted func(catalog.SandboxEntry) bool) (all []Sandbox, err error) {
	listing, cancel := context.WithTimeout(ctx, recordLimit)
	defer cancel()
	var unseen []catalog.SandboxEntry
	for entry, err := range s.Catalog.SandboxEntries(listing, "") {
		switch box, seen := s.seen.Peek(entry.ID); {
		case err != nil:
			return nil, unavailable(err)
		case !wanted(entry):
		case seen:
			all = append(all, box)
		default:
			unseen = append(unseen, entry)
		}
	}
	found, err := s.readAll(ctx, unseen, s.read)
	return append(all, found...), err
}

// readAll keeps the order. It leaves out those that are gone, and those whose records are damaged.
func (s *Service) readAll(ctx context.Context, entries []catalog.SandboxEntry, read func(context.Context, catalog.SandboxEntry) (Sandbox, error)) ([]Sandbox, error) {
	found := make([]Sandbox, len(entries))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelReads)
	for i, entry := range entries {
		group.Go(func() (err error) {
			if found[i], err = read(ctx, entry); err == nil || errors.Is(err, sprite.ErrNotFound) || s.isUnreadable(ctx, entry) {
				return nil
			}
			return err
		})
	}
	err := group.Wait()
	return slices.DeleteFunc(found, func(box Sandbox) bool { return box.ID == "" }), err
}

func (s *Service) isUnreadable(ctx context.Context, entry catalog.SandboxEntry) bool {
	ctx, cancel := context.WithTimeout(ctx, recordLimit)
	defer cancel()
	_, err := s.Catalog.Lookup(ctx, entry.Org, entry.Name)
	return errors.Is(err, catalog.ErrDamaged) || errors.Is(err, catalog.ErrNewerFormat)
}

// roster says when a host next looks for sandboxes that it has not seen.
type roster struct {
	mu   sync.Mutex
	next time.Time
}

func (b Sandbox) takesTraffic() bool { return b.IsRunning() || b.ResumesByItself() }

// InMemory yields those of Reachable that are awake or warm here. It never waits for the store.
func (s *Service) InMemory(yield func(Sandbox) bool) {
	for _, settings := range s.Sprites.Active() {
		if settings.Sandbox == nil {
			continue
		}
		if box := (Sandbox{Sandbox: *settings.Sandbox, Settings: settings}); box.takesTraffic() && !yield(box) {
			return
		}
	}
}

// Reachable yields the sandboxes that traffic may be for, those that are in memory first. Strangers may call it: it asks
// the store once in rosterAge. What it yields may have been paused or killed since, which Use finds out.
func (s *Service) Reachable(ctx context.Context) iter.Seq[Sandbox] {
	return func(yield func(Sandbox) bool) {
		offered := map[string]bool{}
		offer := func(box Sandbox) (goOn bool) {
			if offered[box.ID] || !box.takesTraffic() {
				return true
			}
			offered[box.ID] = true
			return yield(box)
		}
		for box := range s.InMemory {
			if !offer(box) {
				return
			}
		}
		s.callRoll(ctx)
		for _, box := range s.seen.Values() {
			if !offer(box) {
				return
			}
		}
	}
}

func (s *Service) callRoll(ctx context.Context) {
	s.roster.mu.Lock()
	defer s.roster.mu.Unlock()
	if time.Now().Before(s.roster.next) {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), recordLimit)
	defer cancel()
	_, err := s.survey(ctx, func(catalog.SandboxEntry) bool { return true })
	if s.roster.next = time.Now().Add(rosterAge); err != nil {
		s.roster.next = time.Now().Add(rosterRetry)
	}
}
