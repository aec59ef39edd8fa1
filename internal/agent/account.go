package agent

import (
	"cmp"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/hob/hob/internal/guest"
)

// account is the user that commands run as. os/user knows no login shell, and reads its files anew for every command.
type account struct {
	name, home, shell string
	uid, gid          int
	groups            []uint32
}

// rootAccount stands in for a user who is gone from /etc/passwd, so that the sprite can still be repaired.
var rootAccount = account{name: "root", home: "/root", shell: "/bin/sh"}

type fileVersion struct {
	inode   uint64
	changed unix.Timespec
}

func versionOf(path string) fileVersion {
	var stat unix.Stat_t
	_ = unix.Stat(path, &stat)
	return fileVersion{stat.Ino, stat.Ctim}
}

var lastLookup struct {
	sync.Mutex
	name          string
	passwd, group fileVersion
	account       account
}

// lookupAccount follows changes to the user database, so that usermod takes effect at the next command.
func lookupAccount(name string) account {
	last := &lastLookup
	last.Lock()
	defer last.Unlock()
	passwd, group := versionOf("/etc/passwd"), versionOf("/etc/group")
	if last.account.name == "" || last.name != name || last.passwd != passwd || last.group != group {
		users, _ := os.ReadFile("/etc/passwd")
		groups, _ := os.ReadFile("/etc/group")
		last.name, last.passwd, last.group, last.account = name, passwd, group, parseAccount(string(users), string(groups), name)
	}
	return last.account
}

// findAccount is lookupAccount for a caller to whom root will not do in place of an unknown name.
func findAccount(spec string) (account, error) {
	users, _ := os.ReadFile("/etc/passwd")
	groups, _ := os.ReadFile("/etc/group")
	return resolveAccount(string(users), string(groups), spec)
}

// accountFor returns the user that a call names, or the image's if it names none.
func accountFor(image *guest.Boot, name string) (account, error) {
	usual := lookupAccount(image.User)
	if name == "" {
		return usual, nil
	}
	user, err := findAccount(name)
	if err != nil {
		return account{}, guest.Errorf(guest.CodeNoUser, "%v", err)
	}
	if image.Confine != nil && image.Confine.NoNewPrivileges {
		userName, _, _ := strings.Cut(name, ":")
		listed, _ := findAccount(userName)
		if err := checkNoGain(usual, user, listed.groups); err != nil {
			return account{}, err
		}
	}
	return user, nil
}

// checkNoGain refuses what only root could become: root, a member of its group, or one of a group that is not among the
// user's own. What the usual user has already is no gain.
func checkNoGain(usual, user account, own []uint32) error {
	const refusal = "the sprite's policy has noNewPrivileges, which rules out acting "
	if usual.uid == 0 {
		return nil
	} else if user.uid == 0 {
		return guest.Errorf("EPERM", refusal+"as root")
	}
	for _, group := range user.groups {
		if !slices.Contains(usual.groups, group) && (group == 0 || !slices.Contains(own, group)) {
			return guest.Errorf("EPERM", refusal+"as %s in group %d", user.name, group)
		}
	}
	return nil
}

// expand returns path as an absolute one. It is taken from the user's home if it is relative, or starts with ~.
func (a account) expand(path string) string {
	if path == "~" || strings.HasPrefix(path, "~/") {
		path = "." + path[1:]
	}
	return resolve(resolve("/", a.home), path)
}

func parseAccount(passwd, group, spec string) account {
	found, _ := resolveAccount(passwd, group, spec)
	return found
}

// resolveAccount reads USER[:GROUP] as Docker does: each is a name, or a number that need not be listed. With an error
// it returns root for an unknown user, and the user's own groups for an unknown group.
func resolveAccount(passwd, group, spec string) (account, error) {
	userName, groupName, _ := strings.Cut(spec, ":")
	found, err := findUser(passwd, cmp.Or(userName, "0"))
	found.groups = []uint32{uint32(found.gid)}
	chosen, isChosen := parseID(groupName)
	for line := range strings.Lines(group) {
		fields := strings.Split(strings.TrimSpace(line), ":")
		if len(fields) != 4 {
			continue
		}
		gid, ok := parseID(fields[2])
		if ok && !isChosen && groupName != "" && fields[0] == groupName {
			chosen, isChosen = gid, true
		}
		if ok && slices.Contains(strings.Split(fields[3], ","), found.name) {
			found.groups = append(found.groups, uint32(gid))
		}
	}
	if isChosen {
		found.gid, found.groups = chosen, []uint32{uint32(chosen)}
	} else if groupName != "" && err == nil {
		err = guest.Errorf(guest.CodeInvalid, "there is no group %q in /etc/group", groupName)
	}
	return found, err
}

func findUser(passwd, name string) (account, error) {
	number, isNumber := parseID(name)
	for line := range strings.Lines(passwd) {
		fields := strings.Split(strings.TrimSpace(line), ":")
		if len(fields) != 7 {
			continue
		}
		uid, uidOK := parseID(fields[2])
		gid, gidOK := parseID(fields[3])
		if uidOK && gidOK && (isNumber && uid == number || !isNumber && fields[0] == name) {
			return account{name: fields[0], uid: uid, gid: gid, home: fields[5], shell: fields[6]}, nil
		}
	}
	switch {
	case name == "root" || isNumber && number == 0:
		return rootAccount, nil
	case isNumber:
		return account{name: name, uid: number, home: "/", shell: "/bin/sh"}, nil
	}
	return rootAccount, guest.Errorf(guest.CodeInvalid, "there is no user %q in /etc/passwd", name)
}

// parseID refuses the largest number, which to the kernel means "leave as it is".
func parseID(text string) (int, bool) {
	id, err := strconv.ParseUint(text, 10, 32)
	return int(id), err == nil && id != math.MaxUint32
}
