package gc

import (
	"testing"

	"github.com/hob/hob/internal/auth"
	"github.com/hob/hob/internal/catalog"
	"github.com/hob/hob/internal/policy"
	"github.com/hob/hob/internal/seal"
	"github.com/hob/hob/internal/store/storetest"
	"github.com/hob/hob/internal/vault"
)

func TestSecretsAreLookedAfter(t *testing.T) {
	inYard(t, func(t *testing.T, y *yard) {
		const key = "documents/" + catalog.DefaultOrg + "/secrets"
		owner, backup := auth.Principal{Org: catalog.DefaultOrg, Limits: policy.Limits{Prefix: "ci-"}}, storetest.NewMemory()
		secrets := got(vault.Open(y.ctx, y.records))
		got(secrets.Create(y.ctx, owner, vault.Draft{Name: "key", Value: "first"}))
		y.backUp(backup)
		got(secrets.Update(y.ctx, owner, "key", "second", nil))

		y.master = seal.GenerateMasterKey()
		done(y.ChangeMaster(func(current seal.MasterKey) (seal.MasterKey, error) {
			return y.master, catalog.Rewrap(y.ctx, y.objects, current, y.master)
		}))
		y.collectAside()
		y.backUp(backup)
		for where, records := range map[string]*catalog.Catalog{"store": y.visit(y.objects).records, "backup": y.visit(backup).records} {
			if value, err := got(vault.Open(y.ctx, records)).Reveal(owner.Org, owner.Prefix, "key"); err != nil || value.Reveal() != "second" {
				t.Errorf("under the new key the %s has %q, %v", where, value.Reveal(), err)
			}
		}
		defer y.flip(key)()
		if faults := got(y.records.Ledger(y.ctx, y.master)).Faults; len(faults) != 1 || faults[0].Key != key {
			t.Errorf("damage gave %v", faults)
		}
	})
}
