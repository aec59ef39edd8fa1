package catalog

import (
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hob/hob/internal/store"
	"github.com/hob/hob/internal/store/storetest"
)

func (h host) mustCreateOrg(name string) Org {
	h.t.Helper()
	org, err := h.CreateOrg(h.t.Context(), name)
	wantErr(h.t, err, nil)
	return org
}

func TestAnOrgIsFoundOnEveryHostAtOnce(t *testing.T) {
	onEachStore(t, func(t *testing.T, s store.Store) {
		a, b := startHost(t, s, "a"), startHost(t, s, "b")
		wantErr(t, errOf(b.Org(t.Context(), "acme")), ErrNotFound)
		a.link.Inject(storetest.Times(1, storetest.Always(storetest.LoseReply, documentsPrefix, storetest.Put)))
		made := a.mustCreateOrg("acme")
		if got, err := b.OrgWithID(t.Context(), made.ID); err != nil || got.Name != "acme" || b.OrgID("acme") != made.ID {
			t.Fatalf("found %+v, %v; want %+v", got, err, made)
		}
		for name, want := range map[string]error{
			"acme": ErrOrgTaken, DefaultOrg: ErrOrgTaken, "": ErrInvalid, "a/b": ErrInvalid, "a.b": ErrInvalid, "Acme": ErrInvalid,
			"guest-ca": ErrInvalid, orgsDocument: ErrInvalid, strings.Repeat("a", MaxOrgName+1): ErrInvalid,
		} {
			wantErr(t, errOf(b.CreateOrg(t.Context(), name)), want)
		}
	})
}

func TestOrgsCostFewReads(t *testing.T) {
	onEachStore(t, func(t *testing.T, s store.Store) {
		h := startHost(t, s, "a")
		before := h.link.Count(storetest.Get)
		wantErr(t, errOf(h.Org(t.Context(), DefaultOrg)), nil)
		wantErr(t, h.CheckHostable(t.Context(), DefaultOrg, "web-frontend"), nil)
		time.Sleep(time.Hour)
		if reads := h.link.Count(storetest.Get) - before; reads != 0 {
			t.Errorf("the default organization cost %d reads", reads)
		}
		var flood sync.WaitGroup
		for i := range 1000 {
			time.Sleep(time.Millisecond)
			flood.Go(func() { _, _ = h.Org(t.Context(), fmt.Sprint("guess-", i)) })
		}
		flood.Wait()
		if reads := h.link.Count(storetest.Get) - before; reads > 7 {
			t.Errorf("a second of guesses cost %d reads", reads)
		}
	})
}

func TestTheMostOrgsFitInOneRecord(t *testing.T) {
	var full orgRegister
	for range MaxOrgs {
		full.Orgs = append(full.Orgs, Org{strings.Repeat("n", MaxOrgName), newOrgID(), now(), true})
		full.Retired = append(full.Retired, newOrgID())
	}
	wantErr(t, errOf(encodeRecord(full)), nil)
}

func TestNoNameTakesTheHostOfAnotherOrg(t *testing.T) {
	onEachStore(t, func(t *testing.T, s store.Store) {
		a, b, ctx := startHost(t, s, "a"), startHost(t, s, "b"), t.Context()
		wantErr(t, b.CheckHostable(ctx, DefaultOrg, "web-"+newOrgID()), nil)
		org := a.mustCreateOrg("acme")
		wantErr(t, b.CheckHostable(ctx, DefaultOrg, "web-"+org.ID), ErrInvalid)
		wantErr(t, b.CheckHostable(ctx, "other", "web-"+org.ID), nil)
		wantErr(t, b.CheckHostable(ctx, "acme", strings.Repeat("n", MaxNameInOrg)), nil)
		wantErr(t, b.CheckHostable(ctx, "acme", strings.Repeat("n", MaxNameInOrg+1)), ErrInvalid, "46")
		wantErr(t, a.MarkOrg(ctx, org, true), nil)
		wantErr(t, a.DropOrg(ctx, org), nil)
		wantErr(t, a.CheckHostable(ctx, DefaultOrg, "web-"+org.ID), ErrInvalid)
	})
}

func TestALostHeadIsDamageInAnyOrg(t *testing.T) {
	onEachStore(t, func(t *testing.T, s store.Store) {
		h, id := startHost(t, s, "a"), NewID()
		h.mustCreateOrg("acme")
		lease, err := h.Create(t.Context(), Settings{ID: id, Org: "acme", Name: "web"}, "first")
		wantErr(t, err, nil)
		wantErr(t, lease.Release(t.Context()), nil)
		wantErr(t, s.Delete(t.Context(), headKey(id)), nil)
		wantErr(t, errOf(h.Head(t.Context(), id)), ErrDamaged)
		wantErr(t, errOf(h.Head(t.Context(), NewID())), ErrNotFound)
	})
}

func FuzzCutOrgID(f *testing.F) {
	f.Add("web-" + withOrgIDCheck("abcdef"))
	f.Add("-" + withOrgIDCheck("abcdef"))
	f.Fuzz(func(t *testing.T, label string) {
		if name, id, ok := CutOrgID(label); ok && (name == "" || name+"-"+id != label || !IsOrgID(id)) || !ok && name != label {
			t.Errorf("%q is cut into %q and %q", label, name, id)
		}
	})
}
