package sprite

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hob/hob/internal/auth"
	"github.com/hob/hob/internal/catalog"
	"github.com/hob/hob/internal/policy"
	"github.com/hob/hob/internal/store/storetest"
)

func (h *host) limitedTo(limits policy.Limits) context.Context {
	return LimitedTo(h.t.Context(), auth.Principal{Org: catalog.DefaultOrg, TokenID: "token", Limits: limits})
}

func (h *host) wantFailure(what string, err, want error) {
	h.t.Helper()
	if !errors.Is(err, want) {
		h.t.Errorf("%s: got %v, want %v", what, err, want)
	}
}

// waysToMake each make a sprite of that name, or use one. It leaves a sprite "web" with the label red, and deleted ones like it.
func (h *host) waysToMake() map[string]func(ctx context.Context, name string) error {
	file := h.exportSample()
	must(h.Update(h.t.Context(), ref("web"), func(s *Settings) { s.Labels = []string{"red", "prod"} }))
	cold := ForkOptions{DiskOnly: true}
	return map[string]func(context.Context, string) error{
		"create": func(ctx context.Context, name string) error {
			_, err := h.Create(ctx, Settings{Org: catalog.DefaultOrg, Name: name, Labels: []string{"prod"}}, false)
			return err
		},
		"fork": func(ctx context.Context, name string) error {
			_, err := h.Fork(ctx, ref("web"), []string{name}, cold)
			return err
		},
		"import": func(ctx context.Context, name string) error {
			_, err := h.Import(ctx, ref(name), bytes.NewReader(file), func(string) error { return nil })
			return err
		},
		"undelete": func(ctx context.Context, name string) error {
			must(h.Fork(h.t.Context(), ref("web"), []string{"gone"}, cold))
			check(h.Delete(h.t.Context(), ref("gone"), false))
			_, err := h.Undelete(ctx, ref("gone"), "", name)
			return err
		},
	}
}

func TestEveryWayOfMakingASpriteCountsAndLabelsIt(t *testing.T) {
	withHost(t, func(t *testing.T, h *host) {
		ways, limited := h.waysToMake(), h.limitedTo(policy.Limits{Label: "red", MaxSprites: 1})
		for first, makeOne := range ways {
			h.wantFailure(first+", read-only", makeOne(h.limitedTo(policy.Limits{ReadOnly: true}), "one"), ErrForbidden)
			h.wantFailure(first+" of a taken name", makeOne(limited, "web"), ErrNameTaken)
			h.wantFailure(first, makeOne(limited, "one"), nil)
			if got := SubjectOf(h.info("one").Settings); !slices.Equal(got.Labels, []string{"red"}) || got.VouchedName != policy.NoName {
				t.Errorf("after %s, grants see %+v", first, got)
			}
			for second, makeAnother := range ways {
				h.wantFailure(second+" after "+first, makeAnother(limited, "two"), ErrForbidden)
			}
			h.wantFailure("a build after "+first, h.InWorkshop(limited, WorkshopOptions{Org: catalog.DefaultOrg}, nil), ErrForbidden)
			check(h.Delete(t.Context(), ref("one"), true))
		}
		must(h.create("one")) // another's sprite of the name takes no place
		h.wantFailure("fork beside another's sprite", ways["fork"](limited, "two"), nil)
		must(h.Fork(t.Context(), ref("two"), []string{"three"}, ForkOptions{}))
		if made := h.info("three"); made.CountedFor != "" {
			t.Errorf("an admin's fork is counted for %q", made.CountedFor)
		}
	})
}

func TestRacingHostsFillACapExactly(t *testing.T) {
	callers := []auth.Principal{{TokenID: "token", Limits: policy.Limits{MaxSprites: 5}}, {Limits: policy.Limits{Prefix: "mcp-"}, MaxWithPrefix: 5}}
	for seed := range uint64(10) {
		withHost(t, func(t *testing.T, a *host) {
			hosts, random := []*host{a, newHost(t, "b", a.objects, a.master)}, rand.New(rand.NewPCG(seed, 0))
			must(a.create("web"))
			kept := a.checkpoint("web")
			var racers sync.WaitGroup
			for i := range 12 {
				time.Sleep(time.Duration(random.IntN(2)) * time.Millisecond)
				racers.Go(func() {
					_, err := hosts[i%2].Fork(LimitedTo(t.Context(), callers[seed%2]), ref("web"), []string{fmt.Sprint("mcp-", i)}, ForkOptions{Checkpoint: kept})
					if err != nil && !errors.Is(err, ErrForbidden) {
						t.Errorf("seed %d: %v", seed, err)
					}
				})
			}
			racers.Wait()
			if made := must(a.List(t.Context(), catalog.DefaultOrg, "mcp-", "", 100)).Sprites; len(made) != 5 {
				t.Errorf("seed %d: %d were made", seed, len(made))
			}
		})
	}
}

func TestPlacesLastAsLongAsTheirHostCanKeepThem(t *testing.T) {
	withHost(t, func(t *testing.T, a *host) {
		b, limited := newHost(t, "b", a.objects, a.master), a.limitedTo(policy.Limits{MaxSprites: 1})
		slow, done, err := a.admitBirths(limited, catalog.DefaultOrg, "slow")
		check(err)
		defer done()
		time.Sleep(time.Hour)
		_, err = b.Create(limited, Settings{Org: catalog.DefaultOrg, Name: "one"}, false)
		a.wantFailure("beside a slow import", err, ErrForbidden)
		a.wantFailure("the slow one", checkAdmitted(slow, Settings{Name: "slow"}), nil)
		a.wantFailure("one that was never admitted", checkAdmitted(slow, Settings{Name: "other"}), ErrForbidden)

		a.store.Inject(storetest.Always(storetest.Fail, ""))
		time.Sleep(placeLife)
		must(b.Create(limited, Settings{Org: catalog.DefaultOrg, Name: "one"}, false))
		a.store.Inject(nil)
		time.Sleep(placeLife)
		a.wantFailure("the slow one, after its host was cut off", checkAdmitted(slow, Settings{Name: "slow"}), ErrUnavailable)
	})
}

func TestOnlyALabelThatNoConfinedTokenChoseGivesAccess(t *testing.T) {
	withHost(t, func(t *testing.T, h *host) {
		red, setLabels := h.limitedTo(policy.Limits{Label: "red"}), func(labels ...string) func(*Settings) {
			return func(s *Settings) { s.Labels = labels }
		}
		must(h.create("ci-a"))
		h.checkpoint("ci-a")
		must(h.Fork(t.Context(), ref("ci-a"), []string{"ci-b", "ci-c", "ci-d", "ci-e"}, ForkOptions{DiskOnly: true}))
		must(h.Update(withPrefix(t.Context(), "ci-"), ref("ci-a"), setLabels("red")))
		must(h.Update(t.Context(), ref("ci-b"), setLabels("red")))
		must(h.Update(t.Context(), ref("ci-d"), setLabels("red")))

		_, err := h.Update(red, ref("ci-a"), setLabels("red"))
		h.wantFailure("to label another", err, ErrNotFound)
		h.wantFailure("to use it", h.Use(red, ref("ci-a"), "test", func(Computer) error { return nil }), ErrNotFound)
		h.wantFailure("to delete it", h.Delete(red, ref("ci-a"), true), ErrNotFound)
		if own := must(h.Update(red, ref("ci-b"), setLabels("blue"))); !slices.Equal(SubjectOf(own.Settings).Labels, []string{"red"}) {
			t.Errorf("its own has %v, of which %v do not count", own.Labels, own.UnvouchedLabels)
		}

		var pages []string
		for page := (Page{More: true, Sprites: make([]Info, 1)}); page.More; {
			page = must(h.ListWithin(red, catalog.DefaultOrg, "", page.Sprites[0].Name, 1))
			pages = append(pages, page.Sprites[0].Name)
		}
		if got := strings.Join(pages, " "); got != "ci-b ci-d" {
			t.Errorf("its pages have %s", got)
		}

		check(errors.Join(h.Delete(t.Context(), ref("ci-c"), false), h.Delete(t.Context(), ref("ci-d"), false)))
		if deleted, _, err := h.Trash(red, catalog.DefaultOrg, ""); len(deleted) != 1 || deleted[0].Name != "ci-d" {
			t.Errorf("its trash has %v (%v)", deleted, err)
		}
		h.wantFailure("to purge another", h.Purge(red, ref("ci-c"), ""), ErrNotFound)
	})
}

func TestALimitToOneSpriteEndsWithIt(t *testing.T) {
	withHost(t, func(t *testing.T, h *host) {
		only := h.limitedTo(policy.Limits{Sprite: "web", SpriteID: must(h.create("web")).ID})
		check(h.CheckReach(only, ref("web")))
		check(h.Delete(only, ref("web"), false))
		must(h.Undelete(t.Context(), ref("web"), "", ""))
		h.wantFailure("to use the next", h.Use(only, ref("web"), "test", func(Computer) error { return nil }), ErrNotFound)
		h.wantFailure("to delete the next", h.Delete(only, ref("web"), true), ErrNotFound)
	})
}

// A node that is passed a sign-in's request knows only its principal.
func TestASignInsPrincipalIsEnoughToDistrustItsNames(t *testing.T) {
	made := Settings{Labels: []string{"prod"}}
	noteMaker(LimitedTo(t.Context(), auth.Principal{NamesWithin: policy.NoName}), &made, "prod-db")
	if got := SubjectOf(made); got.VouchedName != policy.NoName || len(got.Labels) > 0 {
		t.Errorf("grants see %+v", got)
	}
}
