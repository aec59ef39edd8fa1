package agent

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/hob/hob/internal/guest"
)

const firstUserID = 1000

// helpfulGroups are those that a new user joins, where they exist.
var helpfulGroups = []string{"sudo", "docker"}

var addingAccount sync.Mutex

// addAccount does the work of useradd, which an image may lack, and which takes far longer.
func addAccount(root, name string) error {
	if name == "" || len(name) > 32 || name[0] < 'a' || strings.Trim(name, "abcdefghijklmnopqrstuvwxyz0123456789_-") != "" {
		return guest.Errorf(guest.CodeInvalid, "%q cannot name a user: use up to 32 lower-case letters, digits, _ and -, with a letter first", name)
	}
	addingAccount.Lock()
	defer addingAccount.Unlock()
	etc := func(file string) string { return filepath.Join(root, "etc", file) }
	users, _ := os.ReadFile(etc("passwd"))
	if fieldsOf(string(users), name) != nil {
		return nil
	}
	groups, _ := os.ReadFile(etc("group"))
	user, shell := idsFor(name, string(users), string(groups)), "/bin/bash"
	if _, err := os.Stat(root + shell); err != nil {
		shell = "/bin/sh"
	}
	// The rule is written even where there is no sudo, for when it is installed.
	if err := errors.Join(
		makeHome(filepath.Join(root, "home", name), etc("skel"), user),
		os.MkdirAll(etc("sudoers.d"), 0o755),
		os.WriteFile(etc("sudoers.d/"+name), []byte(name+" ALL=(ALL:ALL) NOPASSWD: ALL\n"), 0o440),
	); err != nil {
		return err
	}
	for _, entry := range entriesFor(name, user, shell) {
		if entry.optional && unix.Access(etc(entry.table), unix.F_OK) != nil {
			continue
		}
		if err := editFile(etc(entry.table), func(old string) string { return withEntry(joinGroups(old, name), entry.line) }); err != nil {
			return err
		}
	}
	return nil
}

type tableEntry struct {
	table, line string
	optional    bool // an image need not have the table
}

// entriesFor ends with /etc/passwd, so that the next call finishes what an interrupted one began.
func entriesFor(name string, user owner, shell string) []tableEntry {
	return []tableEntry{
		{"group", fmt.Sprintf("%s:x:%d:", name, user.gid), false},
		{"gshadow", name + ":!::", true},
		{"shadow", name + ":*:::::::", true},
		{"passwd", fmt.Sprintf("%s:x:%d:%d::/home/%[1]s:%[4]s", name, user.uid, user.gid, shell), false},
	}
}

// fieldsOf returns the fields of a name's line in a file like /etc/passwd, or nil.
func fieldsOf(table, name string) []string {
	for line := range strings.Lines(table) {
		if strings.HasPrefix(line, name+":") {
			return strings.Split(strings.TrimSpace(line), ":")
		}
	}
	return nil
}

func withEntry(table, line string) string {
	if name, _, _ := strings.Cut(line, ":"); fieldsOf(table, name) != nil {
		return table
	}
	if table != "" && !strings.HasSuffix(table, "\n") {
		table += "\n"
	}
	return table + line + "\n"
}

// joinGroups adds a member to the helpfulGroups in /etc/group or /etc/gshadow. No other table has four fields.
func joinGroups(table, member string) string {
	lines := strings.Split(table, "\n")
	for i, line := range lines {
		fields := strings.Split(line, ":")
		if len(fields) == 4 && slices.Contains(helpfulGroups, fields[0]) && !slices.Contains(strings.Split(fields[3], ","), member) {
			fields[3] = strings.TrimPrefix(fields[3]+","+member, ",")
			lines[i] = strings.Join(fields, ":")
		}
	}
	return strings.Join(lines, "\n")
}

// idsFor returns the lowest id for people that is neither a user's nor a group's, and any group that has the name.
func idsFor(name, users, groups string) owner {
	taken := map[string]bool{}
	for line := range strings.Lines(users + "\n" + groups) {
		if fields := strings.Split(line, ":"); len(fields) > 2 {
			taken[fields[2]] = true
		}
	}
	id := firstUserID
	for taken[strconv.Itoa(id)] {
		id++
	}
	if group := fieldsOf(groups, name); len(group) > 2 {
		if gid, ok := parseID(group[2]); ok {
			return owner{id, gid}
		}
	}
	return owner{id, id}
}
