package gc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/hob/hob/internal/catalog"
	"github.com/hob/hob/internal/disk"
)

// census is every head, each as one read found it, and all that they name. Whatever a head names later is either
// marked here, or in a pack above the floor that it had then.
type census struct {
	heads map[string]counted
	marks disk.Marks

	volumes map[string][]string // ids, by organization
}

// counted is the little that a sweep needs of a head, since a census has every one.
type counted struct {
	floor, generation uint64
	historyKey        string
	purged            bool
	loans             []catalog.Loan
	kits              []string
}

// exists is true of a borrower that was counted, and so keeps its own roots.
func (c *census) exists(id string) bool {
	_, ok := c.heads[id]
	return ok
}

func (c *census) isRepaid(loan catalog.Loan) bool {
	return !slices.ContainsFunc(loan.To, func(id string) bool { return !c.exists(id) })
}

func (c *Collector) mark(ctx context.Context, listed inventory) (*census, error) {
	ids, err := c.Catalog.HeadIDs(ctx)
	if err != nil {
		return nil, err
	}
	found := &census{heads: map[string]counted{}, volumes: map[string][]string{}}
	var mu sync.Mutex
	group, limited := errgroup.WithContext(ctx)
	group.SetLimit(workers / 4) // each marks several leaves at once
	for _, id := range ids {
		group.Go(func() error {
			head, history, err := c.settle(limited, id, listed)
			if err == nil {
				err = c.markAll(limited, found, catalog.Roots(head, history))
			}
			if err != nil {
				return fmt.Errorf("%s: %w", describe(id, head), err)
			}
			mu.Lock()
			defer mu.Unlock()
			found.heads[id] = counted{head.Floor, head.Generation, head.HistoryKey, head.Purged, history.Loans, catalog.KitsOf(head, history)}
			if org := cmp.Or(head.Org, catalog.DefaultOrg); catalog.IsVolumeID(id) {
				found.volumes[org] = append(found.volumes[org], id)
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	for _, lender := range found.heads {
		for _, loan := range lender.loans {
			if !found.isRepaid(loan) {
				if err := c.markAll(ctx, found, loan.Roots); err != nil {
					return nil, err
				}
			}
		}
	}
	c.tidyVolumeNames(ctx, found)
	return found, c.checkNoneMissing(ctx, found, listed)
}

// tidyVolumeNames may fail, because no root is kept by a name.
func (c *Collector) tidyVolumeNames(ctx context.Context, found *census) {
	isPurged := func(id string) bool { return found.heads[id].purged }
	for org, ids := range found.volumes {
		if err := c.Catalog.TidyVolumeNames(ctx, org, isPurged, slices.DeleteFunc(ids, isPurged)); err != nil {
			c.Log.WarnContext(ctx, "cannot tidy the names of volumes", "error", err)
		}
	}
}

func describe(id string, head catalog.Head) string {
	if head.Name != "" {
		return "sprite " + head.Name
	} else if head.Volume != nil {
		return "volume " + head.Volume.Name
	}
	return "head " + id
}

func (c *Collector) markAll(ctx context.Context, found *census, roots []string) error {
	for _, root := range roots {
		if err := c.Disks.Mark(ctx, &found.marks, disk.Root(root)); err != nil {
			return err
		}
	}
	return nil
}

// checkNoneMissing looks for traces of a head that the store has lost, and that may have named anything.
func (c *Collector) checkNoneMissing(ctx context.Context, found *census, listed inventory) error {
	for writer, written := range listed.packs {
		if !found.exists(writer) {
			return fmt.Errorf("%w: heads/%s is missing from the store, though it wrote %s", catalog.ErrDamaged, writer, written[0].Key)
		}
	}
	for _, b := range listed.belongings {
		if !found.exists(b.Head) {
			// A create that is under way, or was cut short, is no loss.
			if _, err := c.Catalog.Head(ctx, b.Head); err != nil && !errors.Is(err, catalog.ErrNotFound) {
				return err
			}
		}
	}
	return nil
}

// takeoverPinLife is how long a host that lost a sprite has to come back with its last writes.
const takeoverPinLife = 30 * 24 * time.Hour

// settle makes a head let go of all that is past its time, and returns it as it then is.
func (c *Collector) settle(ctx context.Context, id string, listed inventory) (catalog.Head, catalog.History, error) {
	if head, ok := c.finished.Load(id); ok {
		return head.(catalog.Head), catalog.History{}, nil
	}
	head, history, err := c.Catalog.Amend(ctx, id, func(head *catalog.Head, history *catalog.History) error {
		if !head.Deleted {
			history.Tidy(catalog.Retention{KeepDeleted: c.KeepDeleted})
		}
		head.Pins = slices.DeleteFunc(head.Pins, func(pin catalog.Pin) bool { return time.Since(pin.At) > takeoverPinLife })
		head.Floor = floorOver(head.Floor, listed.packs[id])
		for _, h := range listed.histories[id] {
			if time.Since(h.Modified) >= uploadGrace { // this write defeats the one that would have named it
				head.Generation = max(head.Generation, h.Generation)
			}
		}
		return nil
	})
	if err == nil && head.MayBeUnclaimed() {
		var buried bool
		if buried, err = c.Catalog.BuryUnclaimed(ctx, id, c.KeepDeleted); buried {
			c.Log.WarnContext(ctx, "deleted a sprite that never got its name; `hob undelete` brings it back", "sprite", head.Name, "id", id)
		}
	}
	if err == nil && head.Deleted && !time.Now().Before(head.KeepUntil) && (!head.Purged || head.Name != "") {
		if err = c.Catalog.Purge(ctx, id); err == nil {
			head, history, err = c.Catalog.History(ctx, id)
		}
	}
	if err == nil && head.Purged && len(history.Loans) == 0 {
		head = catalog.Head{Purged: true, Generation: math.MaxUint64} // it will never name a history
		c.finished.Store(id, head)
	}
	return head, history, err
}

// floorOver gives up a writer's unpublished packs, once it has added none for a while. Should it wake after all, the
// floor refuses its cut, and it uploads them again.
func floorOver(floor uint64, written []storedPack) uint64 {
	highest := floor
	for _, p := range written {
		if p.name.Sequence > floor && time.Since(p.Modified) < uploadGrace {
			return floor
		}
		highest = max(highest, p.name.Sequence)
	}
	return highest
}

// endLoans strikes out the borrowers that were counted, which every later collection will count too. Those that are
// overdue it buries, for the next collection to strike out.
func (c *Collector) endLoans(ctx context.Context, found *census) error {
	var group errgroup.Group
	group.SetLimit(workers)
	for id, lender := range found.heads {
		if len(lender.loans) == 0 {
			continue
		}
		group.Go(func() error {
			_, history, err := c.Catalog.Amend(ctx, id, func(_ *catalog.Head, history *catalog.History) error {
				var open []catalog.Loan
				for _, loan := range history.Loans {
					if loan.To = slices.DeleteFunc(slices.Clone(loan.To), found.exists); len(loan.To) > 0 {
						open = append(open, loan)
					}
				}
				history.Loans = open
				return nil
			})
			for _, loan := range history.Loans {
				for i := 0; err == nil && i < len(loan.To) && time.Now().After(loan.Until); i++ {
					err = c.Catalog.Forgo(ctx, loan.To[i])
				}
			}
			return err
		})
	}
	return group.Wait()
}

// forgoHeadless gives a tombstone to the records of a create that wrote no head, so that the next collection takes them.
func (c *Collector) forgoHeadless(ctx context.Context, found *census, listed inventory) error {
	for _, b := range listed.belongings {
		if !found.exists(b.Head) && time.Since(b.Modified) >= uploadGrace {
			if err := c.Catalog.Forgo(ctx, b.Head); err != nil {
				return err
			}
		}
	}
	return nil
}
