package server

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/hob/hob/internal/typed"
)

// otherVariables are those that are no setting's, after their HOB_. A server that a client starts has the client's too.
var otherVariables = []string{
	"CONFIG", "MASTER_KEY", "ADMIN_TOKEN", "DNS_KEY_SECRET", "ETCD_PASSWORD",
	"URL", "TOKEN", "OIDC_TOKEN", "BACKUP_ACCESS_KEY_ID", "BACKUP_SECRET_ACCESS_KEY", "BACKUP_SESSION_TOKEN",
}

// UnknownVariables describes each HOB_ variable that hob does not read. None is an error, since a user's scripts may have their own.
func UnknownVariables() (warnings []string) {
	known := slices.Clone(otherVariables)
	for _, s := range settings {
		known = append(known, strings.TrimPrefix(s.variable(), "HOB_"))
	}
	for _, variable := range slices.Sorted(slices.Values(os.Environ())) {
		name, value, _ := strings.Cut(variable, "=")
		rest, isOurs := strings.CutPrefix(name, "HOB_")
		if !isOurs || value == "" || slices.Contains(known, rest) {
			continue
		}
		remedy := "`hob serve --help` lists the settings"
		if nearest := typed.Nearest(rest, known); nearest != "" {
			remedy = "did you mean HOB_" + nearest + "?"
		}
		warnings = append(warnings, fmt.Sprintf("the variable %.80s is unknown, and ignored: %s", name, remedy))
	}
	return warnings
}
