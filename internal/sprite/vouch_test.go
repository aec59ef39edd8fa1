package sprite

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/hob/hob/internal/auth"
	"github.com/hob/hob/internal/catalog"
	"github.com/hob/hob/internal/policy"
)

var (
	byLabel = policy.Audience{Labels: []string{"prod"}}
	byName  = policy.Audience{NamePrefix: "ci-prod-"}
)

func (h *host) wantAdmitted(audience policy.Audience, name string, want bool) {
	h.t.Helper()
	if got := audience.Admits(SubjectOf(h.info(name).Settings)); got.Allow != want {
		h.t.Errorf("%s, for a grant to %v: %+v", name, audience, got)
	}
}

func TestALimitedTokenGainsNoGrant(t *testing.T) {
	for seed := range uint64(8) {
		withHost(t, func(t *testing.T, h *host) {
			random, limited := rand.New(rand.NewPCG(seed, 0)), withPrefix(t.Context(), "ci-")
			labels := func() []string { return [][]string{nil, {"prod"}, {"x", "prod"}, {"x"}}[random.IntN(4)] }
			must(h.Create(t.Context(), Settings{Org: catalog.DefaultOrg, Name: "ci-prod-real", Labels: []string{"prod"}}, false))
			h.wantAdmitted(byLabel, "ci-prod-real", true)
			h.wantAdmitted(byName, "ci-prod-real", true)
			file := h.exportOf("ci-prod-real")

			names := []string{"ci-prod-real"}
			for step := range 12 {
				old, fresh := names[random.IntN(len(names))], fmt.Sprint("ci-prod-", step)
				switch random.IntN(6) {
				case 0:
					must(h.Create(limited, Settings{Org: catalog.DefaultOrg, Name: fresh, Labels: labels()}, false))
					check(h.Delete(limited, ref(fresh), false))
					must(h.Undelete(t.Context(), ref(fresh), "", "")) // which vouches for nothing
				case 1:
					must(h.Fork(limited, ref(old), []string{fresh}, ForkOptions{DiskOnly: true}))
				case 2:
					must(h.Import(limited, ref(fresh), bytes.NewReader(file), func(string) error { return nil }))
				case 3:
					check(h.Delete(limited, ref(old), false))
					must(h.Undelete(limited, ref(old), "", fresh))
					names = slices.DeleteFunc(names, func(name string) bool { return name == old })
				case 4:
					chosen := labels()
					must(h.Update(limited, ref(old), func(s *Settings) { s.Labels = chosen; Vouch(s) }))
					continue
				default:
					must(h.Update(t.Context(), ref(old), func(s *Settings) { s.Labels = append(slices.Clone(s.Labels), fresh) }))
					continue
				}
				names = append(names, fresh)
			}
			for _, name := range names {
				if name != "ci-prod-real" {
					h.wantAdmitted(byLabel, name, false)
					h.wantAdmitted(byName, name, false)
				}
				h.wantAdmitted(policy.Audience{NamePrefix: "ci-"}, name, true)
			}
		})
	}
}

func (h *host) exportOf(name string) []byte {
	var file bytes.Buffer
	check(h.Export(h.t.Context(), ref(name), false, func(string) io.Writer { return &file }))
	return file.Bytes()
}

func TestVouching(t *testing.T) {
	withHost(t, func(t *testing.T, h *host) {
		ctx, limited := t.Context(), withPrefix(t.Context(), "ci-")
		relabel := func(labels ...string) func(*Settings) { return func(s *Settings) { s.Labels = labels } }
		must(h.Create(limited, Settings{Org: catalog.DefaultOrg, Name: "ci-prod-a"}, false))
		must(h.Update(ctx, ref("ci-prod-a"), relabel("prod")))
		must(h.Update(limited, ref("ci-prod-a"), relabel("mine", "prod")))
		h.wantAdmitted(byLabel, "ci-prod-a", true)

		must(h.Fork(ctx, ref("ci-prod-a"), []string{"ci-prod-b"}, ForkOptions{DiskOnly: true}))
		h.wantAdmitted(byLabel, "ci-prod-b", true)
		h.wantAdmitted(byName, "ci-prod-b", true)
		h.wantAdmitted(policy.Audience{Labels: []string{"mine"}}, "ci-prod-b", false)

		must(h.Import(ctx, ref("moved"), bytes.NewReader(h.exportOf("ci-prod-b")), func(string) error { return nil }))
		h.wantAdmitted(byLabel, "moved", false)

		must(h.Update(limited, ref("ci-prod-a"), relabel()))
		must(h.Update(limited, ref("ci-prod-a"), relabel("prod")))
		h.wantAdmitted(byLabel, "ci-prod-a", false)
		must(h.Update(ctx, ref("ci-prod-a"), Vouch))
		h.wantAdmitted(byLabel, "ci-prod-a", true)
		h.wantAdmitted(byName, "ci-prod-a", true)
	})
}

func TestTrustDecidesGrantsAndTheLimitDecidesVolumes(t *testing.T) {
	for _, c := range []struct {
		trust, limit string
		shares       bool
	}{{"ci-", "ci-mcp-", false}, {"*", "", true}} {
		ctx, made := withPrefix(TrustedWithin(t.Context(), c.trust), c.limit), Settings{Labels: []string{"prod"}}
		if noteMaker(ctx, &made, "ci-mcp-a"); made.NamedWithin != c.trust || len(made.UnvouchedLabels) != 1 {
			t.Errorf("%+v made %+v", c, made)
		}
		if why := whyNotShared(ctx, Mount{Name: "ci-data", ReadOnly: true}); (why == "") != c.shares {
			t.Errorf("%+v, in a fork: %q", c, why)
		}
	}
}

func withPrefix(ctx context.Context, prefix string) context.Context {
	return LimitedTo(ctx, auth.Principal{Limits: policy.Limits{Prefix: prefix}})
}
