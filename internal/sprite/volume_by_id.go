package sprite

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/hob/hob/internal/catalog"
)

// maxDisposed is how many disposable volumes of a caller's are kept once they are removed.
const maxDisposed = 100

// ByID returns the head of a live volume that the caller may use.
func (v *Volumes) ByID(ctx context.Context, org, id string) (catalog.Head, error) {
	ctx, cancel := v.manager.whileStoreAnswers(ctx, recordLimit)
	defer cancel()
	missing := errorf(ErrNotFound, "there is no volume with the id %.80q; see `hob volume list`", id)
	if !catalog.IsVolumeID(id) {
		return catalog.Head{}, missing
	}
	head, err := v.manager.volumeHead(ctx, id)
	if errors.Is(err, catalog.ErrNotFound) || errors.Is(err, catalog.ErrInvalid) ||
		err == nil && (!head.IsLiveVolume() || head.Org != org || !strings.HasPrefix(head.Volume.Name, prefixOf(ctx))) {
		return catalog.Head{}, missing
	}
	return head, fromVolume(id, err)
}

// RemoveByID is Remove, for a caller to whom a later volume of the same name is another.
func (v *Volumes) RemoveByID(ctx context.Context, org, id string) error {
	ctx, cancel := v.manager.whileStoreAnswers(ctx, uploadLimit)
	defer cancel()
	head, err := v.ByID(ctx, org, id)
	if err != nil {
		return err
	}
	err = v.remove(ctx, Ref{org, head.Volume.Name}, catalog.VolumeEntry{ID: id, Name: head.Volume.Name, Head: head}, false)
	if err == nil && head.Volume.Disposable {
		v.trimDisposed(ctx, org)
	}
	return err
}

// trimDisposed keeps a program that makes and removes volumes in a loop from using up the organization's names.
func (v *Volumes) trimDisposed(ctx context.Context, org string) {
	all, err := v.manager.opts.Catalog.Volumes(ctx, org, func(name string) bool { return strings.HasPrefix(name, prefixOf(ctx)) })
	if err != nil {
		v.manager.opts.Log.WarnContext(ctx, "could not count the removed volumes", "error", err)
		return
	}
	all = slices.DeleteFunc(all, func(e catalog.VolumeEntry) bool {
		return e.Fault != nil || !e.Head.Deleted || !e.Head.Volume.Disposable
	})
	slices.SortStableFunc(all, func(a, b catalog.VolumeEntry) int { return b.Head.DeletedAt.Compare(a.Head.DeletedAt) })
	for _, entry := range all[min(len(all), maxDisposed):] {
		v.purgeLater(ctx, org, entry.ID)
	}
}
