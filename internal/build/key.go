package build

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"

	"github.com/hob/hob/internal/build/plan"
)

// keyVersion must change whenever the same step would leave another disk.
const keyVersion = 1

// digestOf sums up what a step does, and the files that it takes from the context. It fails if one is missing.
func digestOf(step plan.Step, files *Context) (string, error) {
	sum := sha256.New()
	say := func(format string, args ...any) { _, _ = fmt.Fprintf(sum, format+"\n", args...) }
	if mkdir := step.Mkdir; mkdir != nil {
		say("mkdir %q %q", mkdir.Path, mkdir.Owner)
	}
	if step.Account != "" {
		say("account %q", step.Account)
	}
	if run := step.Run; run != nil {
		say("run %q %q %q %q %t", run.Argv, run.Env, run.User, run.Workdir, run.Offline)
		for _, m := range run.Mounts {
			say("mount %q %t %t %o %d %d", m.Target, m.Content != nil, m.ReadOnly, m.Mode, m.UID, m.GID)
		}
	}
	for _, c := range copiesOf(step) {
		say("copy %q %q %t %q %q", c.Sources, c.Dest, c.Parents, c.Exclude, c.Mode)
		say("%q %q %t %t", c.Inline, c.Owner, c.Extract, c.From != nil)
		if c.Verbatim {
			say("verbatim")
		}
		if c.From == nil {
			if err := files.fingerprint(sum, *c); err != nil {
				return "", err
			}
		}
	}
	return hex.EncodeToString(sum.Sum(nil)), nil
}

func copiesOf(step plan.Step) (copies []*plan.Copy) {
	if step.Copy != nil {
		copies = append(copies, step.Copy)
	} else if step.Run != nil {
		for _, mount := range step.Run.Mounts {
			if mount.Content != nil {
				copies = append(copies, mount.Content)
			}
		}
	}
	return copies
}

// keyOf names a step's result by the very disks that it read, and not by their keys, so that no step outlasts a new
// run of the one before it.
func keyOf(digest string, roots []string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%d %s %q", keyVersion, digest, roots))
	return "step-" + hex.EncodeToString(sum[:])
}
