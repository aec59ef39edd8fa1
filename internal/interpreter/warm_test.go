package interpreter

import (
	"errors"
	"testing"

	"github.com/hob/hob/internal/catalog"
	"github.com/hob/hob/internal/images"
)

func TestANewTemplateIsNoMorePublicThanItsImageOrTheOldOne(t *testing.T) {
	shared, private := catalog.Image{Source: source, Shared: true}, catalog.Image{Source: source}
	for what, c := range map[string]struct {
		old                 catalog.Image
		lookup              error
		imageIsShared, want bool
		wantErr             error
	}{
		"the first":                    {lookup: images.ErrNotFound, imageIsShared: true, want: true},
		"the first of a private image": {lookup: images.ErrNotFound},
		"after a shared one":           {old: shared, imageIsShared: true, want: true},
		"of an image that is private":  {old: shared},
		"after a private one":          {old: private, imageIsShared: true},
		"while the store is away":      {lookup: images.ErrUnavailable, imageIsShared: true, wantErr: images.ErrUnavailable},
		"over someone's image":         {old: catalog.Image{Source: "sprite a", Shared: true}, imageIsShared: true, wantErr: ErrTaken},
	} {
		if got, err := sharesAfter(c.old, c.lookup, c.imageIsShared); got != c.want || !errors.Is(err, c.wantErr) {
			t.Errorf("%s: %v, %v; want %v, %v", what, got, err, c.want, c.wantErr)
		}
	}
}
