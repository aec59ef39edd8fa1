package catalog

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"strings"
	"sync"

	"github.com/hob/hob/internal/store"
)

const sandboxesPrefix = "sandboxes/"

// SandboxEntry leads from a sandbox's id to its sprite, whose name ends in that id. It is written before the sprite
// exists and removed afterwards, so only the sprite's settings say that there is such a sandbox.
type SandboxEntry struct{ ID, Org, Name, SpriteID string }

func (e SandboxEntry) key() string {
	return sandboxesPrefix + strings.Join([]string{e.ID, e.Org, e.Name, e.SpriteID}, ".")
}

func parseSandboxEntry(key string) (SandboxEntry, bool) {
	parts := strings.SplitN(strings.TrimPrefix(key, sandboxesPrefix), ".", 4)
	if len(parts) != 4 {
		return SandboxEntry{}, false
	}
	return SandboxEntry{parts[0], parts[1], parts[2], parts[3]}, true
}

// SandboxEntry is that of a sprite which is a sandbox.
func (s Settings) SandboxEntry() SandboxEntry { return SandboxEntry{s.Sandbox.ID, s.Org, s.Name, s.ID} }

// SandboxEntries yields, from a listing alone, those of every organization whose ids start with prefix.
func (c *Catalog) SandboxEntries(ctx context.Context, prefix string) iter.Seq2[SandboxEntry, error] {
	return func(yield func(SandboxEntry, error) bool) {
		for listed, err := range c.store.List(ctx, sandboxesPrefix+prefix, "") {
			if err != nil {
				yield(SandboxEntry{}, fmt.Errorf("list the sandboxes: %w", err))
				return
			}
			if entry, ok := parseSandboxEntry(listed.Key); ok && !yield(entry, nil) {
				return
			}
		}
	}
}

// enterSandbox writes, in one round trip, what a new sprite needs if it is a sandbox.
func (c *Catalog) enterSandbox(ctx context.Context, s Settings) error {
	if s.Sandbox == nil {
		return nil
	}
	var wg sync.WaitGroup
	var alarmErr error
	wg.Go(func() { alarmErr = c.armSandbox(ctx, Settings{}, s) })
	_, err := c.write(ctx, s.SandboxEntry().key(), vacant{}, store.Condition{})
	wg.Wait()
	return errors.Join(err, alarmErr)
}

// dropSandboxEntry follows a tombstone. It needs no settings, which may be damaged. A collector removes what it misses.
func (c *Catalog) dropSandboxEntry(ctx context.Context, head Head) {
	id := head.Name[max(0, len(head.Name)-sandboxIDStem-sandboxIDCheck):]
	if !IsSandboxID(id) {
		return
	}
	if err := c.store.Delete(ctx, SandboxEntry{id, head.Org, head.Name, head.ID}.key()); err != nil {
		c.log.WarnContext(ctx, "a deleted sandbox's entry remains", "sprite", head.Name, "error", err)
	}
}

// CheckSandboxEntry finds fault with a sandbox that its id does not lead to. That is none of the dossier's, because a
// copy needs no entry to read. CheckNotes finds one that is damaged.
func (c *Catalog) CheckSandboxEntry(ctx context.Context, d *Dossier) ([]Fault, error) {
	keys := d.sandboxKeys()
	if len(keys) == 0 || !d.Claimed {
		return nil, nil
	}
	if _, err := c.read(ctx, keys[0], new(vacant)); err == nil || unreadable(err) {
		return nil, nil
	} else if !errors.Is(err, store.ErrNotFound) {
		return nil, err
	}
	if head, _, err := c.readHead(ctx, d.Head.ID); err != nil || head.Deleted {
		return nil, err
	}
	missing := fmt.Errorf("%w: %s is missing from the store, so the E2B API cannot find the sandbox; its sprite is whole", ErrDamaged, keys[0])
	return []Fault{{keys[0], missing, d.Head.Name}}, nil
}

// sandboxKeys are those that a copy of the dossier needs.
func (d *Dossier) sandboxKeys() []string {
	if d.settings == nil || d.settings.Sandbox == nil || d.Head.Deleted {
		return nil
	}
	return []string{d.settings.SandboxEntry().key()}
}
