package vault

import (
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hob/hob/internal/auth"
	"github.com/hob/hob/internal/catalog"
	"github.com/hob/hob/internal/policy"
	"github.com/hob/hob/internal/seal"
	"github.com/hob/hob/internal/store"
	"github.com/hob/hob/internal/store/storetest"
)

const org = catalog.DefaultOrg

var admin = auth.Principal{Org: org, Admin: true}
var masterKey = seal.GenerateMasterKey()

func withPrefix(prefix string) auth.Principal {
	return auth.Principal{Org: org, Limits: policy.Limits{Prefix: prefix}}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func open(t *testing.T, objects store.Store) *Vault {
	records := must(catalog.Open(t.Context(), catalog.Options{Store: objects, Master: masterKey, HostID: catalog.NewID(), Log: slog.New(slog.DiscardHandler)}))
	t.Cleanup(func() { _ = records.Close() })
	return must(Open(t.Context(), records))
}

func wantValue(t *testing.T, v *Vault, owner, reference, want string) {
	t.Helper()
	if got, err := v.Reveal(org, owner, reference); got.Reveal() != want || (err != nil) != (want == "") {
		t.Errorf("%q of %q is %q, %v; want %q", reference, owner, got.Reveal(), err, want)
	}
}

func TestEachPrefixHasOnlyItsOwnSecrets(t *testing.T) {
	v, ctx := open(t, storetest.NewMemory()), t.Context()
	admins := must(v.Create(ctx, admin, Draft{Name: "Key", Value: "the admin's"}))
	teams := must(v.Create(ctx, withPrefix("ci-"), Draft{Name: "key", Value: "the team's"}))
	for _, prefix := range []string{"c", "ci-a", "other-"} {
		by := withPrefix(prefix)
		for _, name := range []string{"key", "@ci-/key", "@/key", admins.ID, teams.ID} {
			_, get := v.Get(ctx, by, name)
			_, update := v.Update(ctx, by, name, "taken", nil)
			for _, err := range []error{get, update, v.Delete(ctx, by, name)} {
				if !errors.Is(err, ErrNotFound) {
					t.Errorf("%s as %s: %v", name, prefix, err)
				}
			}
			wantValue(t, v, prefix, name, "")
		}
		if listed := must(v.List(ctx, by)); len(listed) != 0 {
			t.Errorf("%s lists %v", prefix, listed)
		}
	}
	wantValue(t, v, "", "key", "the admin's")
	wantValue(t, v, "ci-", "key", "the team's")
	must(0, v.Delete(ctx, admin, "@ci-/key"))
	wantValue(t, v, "ci-", "key", "")
}

func TestAChangeReachesAnotherHost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		objects := storetest.NewMemory()
		here, there := open(t, objects), open(t, objects)
		made := must(here.Create(t.Context(), admin, Draft{Name: "key", Value: "first", Random: true, Metadata: map[string]string{"a": "b"}}))
		if _, err := there.Create(t.Context(), admin, Draft{Name: "KEY", Value: "second"}); !errors.Is(err, ErrConflict) {
			t.Errorf("a second of that name: %v", err)
		}
		time.Sleep(time.Minute)
		wantValue(t, there, "", made.Reference, "first")
		wantValue(t, there, "", "key", "")
		if updated := must(here.Update(t.Context(), admin, "key", "second", nil)); updated.Version != 2 || updated.Metadata["a"] != "b" {
			t.Errorf("updated: %+v", updated)
		}
		time.Sleep(time.Minute)
		wantValue(t, there, "", made.Reference, "second")
	})
}

func TestPrefixesCannotTakeAllTheRoom(t *testing.T) {
	v, made := open(t, storetest.NewMemory()), 0
	fill := func(by auth.Principal) (err error) {
		for ; err == nil; made++ {
			_, err = v.Create(t.Context(), by, Draft{Name: fmt.Sprint("key", made), Value: strings.Repeat("<", maxValue)}) // which JSON makes six times as long
		}
		if !errors.Is(err, ErrConflict) {
			t.Fatal(err)
		}
		return err
	}
	for n, full := 0, false; !full; n++ {
		full = strings.Contains(fill(withPrefix(fmt.Sprint("p", n))).Error(), "all keys")
	}
	before := made
	if _ = fill(admin); made-before < 20 {
		t.Errorf("the admin stored %d", made-before)
	}
}
