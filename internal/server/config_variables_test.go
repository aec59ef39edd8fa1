package server

import (
	"slices"
	"testing"
)

func TestUnknownVariablesAreNamedWithTheNearest(t *testing.T) {
	configHome(t, "")
	for _, name := range []string{"HOB_MASTERKEY", "HOB_ADMIN_TOKN", "HOB_cache_size", "HOB_ZEBRA", "HOB_URL", "HOB_MASTER_KEY_FILE", "HOB_ETCD_PASSWORD", "HOBBY"} {
		t.Setenv(name, "secret")
	}
	want := []string{
		"the variable HOB_ADMIN_TOKN is unknown, and ignored: did you mean HOB_ADMIN_TOKEN?",
		"the variable HOB_MASTERKEY is unknown, and ignored: did you mean HOB_MASTER_KEY?",
		"the variable HOB_ZEBRA is unknown, and ignored: `hob serve --help` lists the settings",
		"the variable HOB_cache_size is unknown, and ignored: did you mean HOB_CACHE_SIZE?",
	}
	if got := UnknownVariables(); !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}
