package e2b

import (
	"regexp"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/hob/hob/internal/auth"
	"github.com/hob/hob/internal/policy"
)

func TestVolumeNamesAreValidDistinctAndWithinTheirPrefix(t *testing.T) {
	valid := regexp.MustCompile(`^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$`)
	names := rapid.OneOf(rapid.StringMatching(`[xX_-]{1,4}`), rapid.StringMatching(`x{60,66}[xX_-]{1,2}`))
	rapid.Check(t, func(t *rapid.T) {
		prefix, taken := rapid.SampledFrom([]string{"", "x", "x-"}).Draw(t, "prefix"), map[string]string{}
		for _, name := range rapid.SliceOfDistinct(names, rapid.ID).Draw(t, "names") {
			own, alias, err := volumeNameFor(prefix, name)
			if err != nil || !valid.MatchString(own) || taken[own] != "" || volumeNameAs(auth.Principal{Limits: policy.Limits{Prefix: prefix}}, own, alias) != name {
				t.Fatalf("%q became %q, which %q has: %v", name, own, taken[own], err)
			}
			taken[own] = name
			for _, other := range []string{"x", "x-", "xx", "x-x"} {
				if strings.HasPrefix(own, other) != strings.HasPrefix(prefix+name, other) {
					t.Fatalf("%q and %q differ under the prefix %q", prefix+name, own, other)
				}
			}
		}
	})
}
