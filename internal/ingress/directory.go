package ingress

import (
	"context"
	"errors"
	"maps"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/sync/singleflight"
	"golang.org/x/time/rate"

	"github.com/hob/hob/internal/catalog"
	"github.com/hob/hob/internal/sprite"
)

const (
	// maxAge is how long a change made through another host can go unnoticed here.
	maxAge     = 10 * time.Second
	maxLookups = 20_000
	storeLimit = 20 * time.Second
	// refreshLimit is how long a request waits for the store when there is an older answer to go on with.
	refreshLimit = time.Second

	// Lookups a second, with bursts of ten seconds' worth.
	guessRate = 5
	knownRate = 50
	rosterAge = time.Minute
	// maxRosters bounds the listings in each rosterAge, whatever the number of organizations.
	maxRosters = 64
)

// directory finds sprites for visitors who have not been judged yet, so it bounds what they can ask of the store.
// Once guesses have used up their share, a listing of names tells them from real sprites, which have a share of their own.
type directory struct {
	sprites        Sprites
	catalog        *catalog.Catalog
	lookups        *lru.Cache[sprite.Ref, lookup]
	rereads        *lru.Cache[string, reread] // by id
	flights        singleflight.Group
	guesses, known *rate.Limiter

	mu      sync.Mutex
	rosters map[string]roster // by organization
}

// roster is an organization's names, as of the last flood.
type roster struct {
	at    time.Time
	names map[string]bool // nil if the store could not be listed
}

type lookup struct {
	at  time.Time
	err error
}

// reread is what the store last said of an active sprite. It stands until this host changes the settings.
type reread struct {
	at     time.Time
	over   time.Time // the UpdatedAt of the settings that this host had
	stored sprite.Settings
}

func newDirectory(sprites Sprites, c *catalog.Catalog) *directory {
	d := &directory{sprites: sprites, catalog: c, guesses: rate.NewLimiter(guessRate, 10*guessRate), known: rate.NewLimiter(knownRate, 10*knownRate)}
	d.rosters = map[string]roster{}
	d.lookups, _ = lru.New[sprite.Ref, lookup](maxLookups) // fails only for a size below one
	d.rereads, _ = lru.New[string, reread](maxLookups)
	return d
}

func (d *directory) find(ctx context.Context, ref sprite.Ref) (sprite.Settings, error) {
	settings, active, known := d.sprites.Peek(ref)
	if active {
		return d.asStored(ctx, settings), nil
	}
	if last, ok := d.lookups.Get(ref); ok && time.Since(last.at) < maxAge {
		if known && (last.err == nil || errors.Is(last.err, sprite.ErrNotFound)) { // in which case it has been made since
			return settings, nil
		} else if last.err != nil {
			return sprite.Settings{}, last.err
		}
	}
	found, err, _ := d.flights.Do(ref.Org+"/"+ref.Name, func() (any, error) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), storeLimit)
		defer cancel()
		if err := d.afford(ctx, ref, known); err != nil {
			return sprite.Settings{}, err
		}
		info, err := d.sprites.Get(ctx, ref)
		d.lookups.Add(ref, lookup{time.Now(), err})
		return info.Settings, err
	})
	return found.(sprite.Settings), err
}

// asStored returns an active sprite's settings with any change made through another host, of which this one is not told.
func (d *directory) asStored(ctx context.Context, own sprite.Settings) sprite.Settings {
	last, ok := d.rereads.Get(own.ID)
	if !ok || !last.over.Equal(own.UpdatedAt) {
		last.over, last.stored = own.UpdatedAt, own
	}
	if time.Since(last.at) < maxAge {
		return last.stored
	}
	found, _, _ := d.flights.Do(own.ID+" "+own.UpdatedAt.String(), func() (any, error) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), refreshLimit)
		defer cancel()
		if stored, err := d.catalog.Lookup(ctx, own.Org, own.Name); err == nil && stored.ID == own.ID {
			last.stored = stored
		}
		last.at = time.Now()
		d.rereads.Add(own.ID, last)
		return last.stored, nil
	})
	return found.(sprite.Settings)
}

func (d *directory) afford(ctx context.Context, ref sprite.Ref, known bool) error {
	if !known {
		if d.guesses.Allow() {
			return nil
		}
		if names := d.currentRoster(ctx, ref.Org); names == nil {
			return errServerBusy
		} else if !names[ref.Name] {
			return sprite.ErrNotFound
		}
	}
	if !d.known.Allow() {
		return errServerBusy
	}
	return nil
}

// currentRoster returns nil if the store could not be listed, or too many organizations' names are being guessed.
func (d *directory) currentRoster(ctx context.Context, org string) map[string]bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	maps.DeleteFunc(d.rosters, func(_ string, r roster) bool { return time.Since(r.at) >= rosterAge })
	if r, ok := d.rosters[org]; ok || len(d.rosters) >= maxRosters && org != catalog.DefaultOrg {
		return r.names
	}
	names := map[string]bool{}
	for name, err := range d.catalog.Names(ctx, org) {
		if names[name] = true; err != nil {
			names = nil
			break
		}
	}
	d.rosters[org] = roster{time.Now(), names}
	return names
}
