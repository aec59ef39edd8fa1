package template

import (
	"context"
	"errors"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hob/hob/internal/auth"
	"github.com/hob/hob/internal/catalog"
	"github.com/hob/hob/internal/seal"
	"github.com/hob/hob/internal/store/storetest"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestAnotherHostTellsALongBuildFromADeadOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		objects, master, caller := storetest.NewMemory(), seal.GenerateMasterKey(), auth.Principal{Org: catalog.DefaultOrg}
		newHost := func() *Service {
			stored := must(catalog.Open(t.Context(), catalog.Options{Store: objects, Master: master, HostID: catalog.NewID(), Log: slog.New(slog.DiscardHandler)}))
			t.Cleanup(func() { _ = stored.Close() })
			return must(Open(t.Context(), Options{Catalog: stored}))
		}
		builder, other := newHost(), newHost()
		b := Build{ID: "one", Template: "app", Status: Building, Host: builder.opts.Catalog.HostID(), UpdatedAt: time.Now()}
		ctx, stop := context.WithCancelCause(t.Context())
		j := &job{Service: builder, caller: caller, stop: stop, done: make(chan struct{}), record: b}
		change := func(change func(*records)) {
			must(0, other.changeRecords(ctx, caller.Org, func(r *records) error {
				change(r)
				return nil
			}))
		}
		wantAfter := func(wait time.Duration, want Status) {
			t.Helper()
			time.Sleep(wait + time.Second)
			if got := must(other.Report(ctx, caller, b.Template.ID(caller.Org), b.ID)); got.Status != want {
				t.Errorf("it is %s (%s), want %s", got.Status, got.Reason, want)
			}
		}
		must(0, builder.addJob(j))
		change(func(r *records) { r.add(b) })

		silence := j.keepRenewing(ctx)
		wantAfter(3*silenceLimit, Building)
		silence()
		wantAfter(silenceLimit, Failed)

		change(func(*records) {}) // which stores that verdict
		defer j.keepRenewing(ctx)()
		wantAfter(renewEvery, Building)

		change(func(r *records) { r.Builds = nil })
		if time.Sleep(renewEvery); !errors.Is(context.Cause(ctx), errDeleted) {
			t.Errorf("after the template was deleted: %v", context.Cause(ctx))
		}
	})
}
