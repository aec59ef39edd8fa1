package agent

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/hob/hob/internal/guest"
)

// planned returns the tables that adding "user" would leave.
func planned(tables map[string]string) (owner, map[string]string) {
	user := idsFor("user", tables["passwd"], tables["group"])
	after := map[string]string{}
	for _, entry := range entriesFor("user", user, "/bin/bash") {
		after[entry.table] = withEntry(joinGroups(tables[entry.table], "user"), entry.line)
	}
	return user, after
}

func TestANewAccountTakesFreeIdsAndKeepsTheOthers(t *testing.T) {
	before := map[string]string{
		"passwd": "root:x:0:0::/root:/bin/sh\nusers:x:1000:1000::/home/users:/bin/sh", // no last newline
		"group":  "root:x:0:\nsudo:x:27:users\ndocker:x:1001:\nsudoers:x:30:\n",
	}
	user, after := planned(before)
	found, err := resolveAccount(after["passwd"], after["group"], "user")
	check(t, err)
	if user != (owner{1002, 1002}) || found.uid != 1002 || found.home != "/home/user" || !slices.Equal(found.groups, []uint32{1002, 27, 1001}) {
		t.Errorf("got %+v, and then %+v", user, found)
	}
	if other := parseAccount(after["passwd"], after["group"], "users"); other.shell != "/bin/sh" || !slices.Equal(other.groups, []uint32{1000, 27}) {
		t.Errorf("another user became %+v", other)
	}

	// An attempt that stopped before /etc/passwd is finished by the next.
	again, finished := planned(map[string]string{"passwd": before["passwd"], "group": after["group"], "shadow": after["shadow"]})
	if again.gid != user.gid || finished["group"] != after["group"] || finished["shadow"] != after["shadow"] {
		t.Errorf("the second attempt gave %+v and %q", again, finished)
	}
}

func TestAnAccountsNameCannotBreakOutOfItsField(t *testing.T) {
	for _, name := range []string{"", "a:b", "a\nb", "a b", "../x", "a/b", "1000", "-a", "é", strings.Repeat("a", 33)} {
		if err := addAccount(t.TempDir(), name); !guest.HasCode(err, guest.CodeInvalid) {
			t.Errorf("%q: %v", name, err)
		}
	}
}

func TestAHomeGetsTheSkeletonAndKeepsItsFiles(t *testing.T) {
	home, skeleton := t.TempDir(), t.TempDir()
	check(t, os.Mkdir(skeleton+"/.config", 0o700))
	check(t, os.Symlink(".profile", skeleton+"/.link"))
	for path, text := range map[string]string{
		skeleton + "/.profile": "skeleton", skeleton + "/.bashrc": "skeleton", skeleton + "/.config/a": "nested", home + "/.bashrc": "own",
	} {
		check(t, os.WriteFile(path, []byte(text), 0o644))
	}
	self := owner{os.Getuid(), os.Getgid()}
	check(t, makeHome(home, skeleton, self))
	for name, want := range map[string]string{".link": "skeleton", ".bashrc": "own", ".config/a": "nested"} {
		if got, err := os.ReadFile(filepath.Join(home, name)); string(got) != want {
			t.Errorf("%s holds %q, want %q: %v", name, got, want, err)
		}
	}
	check(t, makeHome(home, skeleton+"/missing", self))
}

func TestAnotherUserGetsNothingOfTheImagesOwn(t *testing.T) {
	got := envForAnother([]string{"HOME=/root", "PATH=/opt/bin:" + spriteOwnBin + ":/bin", "LANG=C"}, account{home: "/home/user"})
	if want := []string{"PATH=/opt/bin:/home/user/.local/bin:/bin", "LANG=C"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
