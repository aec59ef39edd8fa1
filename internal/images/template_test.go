package images

import (
	"bytes"
	"context"
	"errors"
	"testing"
	"time"

	"github.com/hob/hob/internal/catalog"
	"github.com/hob/hob/internal/policy"
	"github.com/hob/hob/internal/sprite"
)

func (h *host) sprites() []sprite.Info {
	return must(h.opts.Sprites.List(h.ctx, catalog.DefaultOrg, "", "", 100)).Sprites
}

func TestPrimingSavesProcessesAndLeavesNoSprite(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		h, remembered, failure := w.newHost(0), []byte("remembered"), errors.New("it did not start")
		prime := func(outcome error) error {
			return second(h.Prime(w.ctx, limitedTo("ci-"), w.base, Priming{Spec: Spec{Name: "warm", Workdir: "/app"}, CPUs: 2, Start: func(context.Context, sprite.Computer) error {
				time.Sleep(3 * primingLife)
				priming := h.sprites()[0]
				equal(t, "its timer was put off", priming.ExpiresAt.After(time.Now()), true)
				for n := 1; n <= len(priming.Name); n++ {
					prefix := priming.Name[:n]
					equal(t, "a token reaches it with "+prefix, limitedTo(prefix).Allows(priming.Name), false)
					equal(t, "it has the grants to "+prefix, policy.Audience{NamePrefix: prefix}.Admits(sprite.SubjectOf(priming.Settings)).Allow, false)
				}
				h.machine(priming).Poke(100, remembered)
				return outcome
			}}, nil))
		}
		refused(t, prime(failure), failure, "")
		equal(t, "images", h.names(admin), "base")
		check(prime(nil))
		equal(t, "sprites", len(h.sprites()), 0)
		h.collect()
		made := must(h.create(admin, "made", "@ci-/warm"))
		equal(t, "it remembers", bytes.Contains(h.machine(made).RAM(), remembered), true)
		equal(t, "its folder", made.Image.Workdir, "/app")
	})
}

func TestASnapshotKeepsVariablesFromOtherTokens(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		h, remembered := w.newHost(0), []byte("remembered")
		h.machine(must(h.Create(w.ctx, admin, sprite.Settings{Org: admin.Org, Name: "source", Environment: map[string]string{"KEY": "secret"}}, false))).Poke(100, remembered)
		refused(t, second(h.Snapshot(w.ctx, limitedTo("ci-"), "source", Spec{Name: "taken"}, false)), ErrForbidden, "ci-")
		must(h.Duplicate(w.ctx, admin, must(h.Snapshot(w.ctx, admin, "source", Spec{Name: "first"}, false)), "second"))
		for _, name := range []string{"first", "second"} {
			refused(t, second(h.Share(w.ctx, admin, name, true)), ErrConflict, "variables")
			refused(t, second(h.SetDefault(w.ctx, admin, name)), ErrConflict, "variables")
		}
		must(h.put(admin, "usual", "usual"))
		must(h.SetDefault(w.ctx, admin, "usual"))
		refused(t, second(h.Snapshot(w.ctx, admin, "source", Spec{Name: "usual"}, false)), ErrConflict, "variables")

		check(errors.Join(h.Remove(w.ctx, admin, "first"), h.opts.Sprites.Delete(w.ctx, ref("source"), true)))
		h.collect()
		equal(t, "it remembers", bytes.Contains(h.machine(must(h.create(admin, "child", "second"))).RAM(), remembered), true)
		refused(t, second(h.Save(w.ctx, admin, "child", "laundered", SaveOptions{Processes: true}, nil)), ErrConflict, "environment settings")
		h.wantSound()
	})
}

func TestATemplateReplacesNoOtherImageWheneverThatIsMade(t *testing.T) {
	for n, raced := 0, true; raced; n++ {
		inWorld(t, func(t *testing.T, w *world) {
			h, other := w.newHost(0), w.newHost(0)
			happened := h.store.pauseAt(n, func() { must(other.put(admin, "tools", "mine")) })
			_, err := h.Copy(w.ctx, admin, w.base, Spec{Name: "tools", Template: new(catalog.ImageTemplate)})
			if raced = happened(); err != nil {
				refused(t, err, ErrConflict, "no template")
			}
			equal(t, "the template has the name", must(h.Find(w.ctx, admin, "tools")).Template != nil, !raced)
		})
	}
}
