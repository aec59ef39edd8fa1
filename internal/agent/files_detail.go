package agent

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hob/hob/internal/guest"
)

const (
	userAttributes = "user."
	// maxAttributes is how many bytes of them an entry holds. ext4 keeps fewer.
	maxAttributes = 8 << 10
)

// describer makes entries. Its zero value gives them no Detail.
type describer struct {
	detailed      bool
	users, groups map[uint32]string
}

func (f files) describer() describer {
	d := describer{detailed: f.scope != nil}
	if d.detailed && f.scope.Volume == "" {
		d.users, d.groups = namesIn("/etc/passwd"), namesIn("/etc/group")
	}
	return d
}

func (f files) describe(path string, follow bool) (guest.Entry, error) {
	stat := os.Lstat
	if follow {
		stat = os.Stat
	}
	info, err := stat(path)
	if err != nil {
		return guest.Entry{}, err
	}
	return f.describer().entryOf(path, info), nil
}

// namesIn reads a file whose lines start NAME:PASSWORD:ID. The first name of an id counts.
func namesIn(path string) map[uint32]string {
	const maxName = 256
	text, _ := os.ReadFile(path)
	names := map[uint32]string{}
	for line := range strings.Lines(string(text)) {
		if fields := strings.SplitN(line, ":", 4); len(fields) == 4 && len(fields[0]) <= maxName {
			if id, ok := parseID(fields[2]); ok && names[uint32(id)] == "" {
				names[uint32(id)] = fields[0]
			}
		}
	}
	return names
}

func (d describer) entryOf(path string, info fs.FileInfo) guest.Entry {
	entry := entryOf(path, info)
	if !d.detailed {
		return entry
	}
	stat := info.Sys().(*syscall.Stat_t)
	entry.Detail = &guest.Detail{
		UID: stat.Uid, GID: stat.Gid, Owner: d.users[stat.Uid], Group: d.groups[stat.Gid],
		Accessed: guest.At(time.Unix(stat.Atim.Unix())), Changed: guest.At(time.Unix(stat.Ctim.Unix())), Attributes: attributesOf(path),
	}
	if entry.Type == guest.TypeSymlink {
		if target, err := filepath.EvalSymlinks(path); err == nil {
			if info, err := os.Lstat(target); err == nil {
				entry.Detail.Resolved = new(entryOf(target, info))
			}
		}
	}
	return entry
}

// attributesOf follows links, which can have none of their own.
func attributesOf(path string) (found []guest.Attribute) {
	if size, err := unix.Listxattr(path, nil); err != nil || size == 0 {
		return nil
	}
	buffer := make([]byte, maxAttributes)
	size, err := unix.Listxattr(path, buffer)
	if err != nil {
		return nil
	}
	room := maxAttributes
	for name := range strings.SplitSeq(string(buffer[:size]), "\x00") {
		if !strings.HasPrefix(name, userAttributes) {
			continue
		}
		if size, err := unix.Getxattr(path, name, buffer); err == nil && len(name)+size <= room {
			found, room = append(found, guest.Attribute{Name: name, Value: string(buffer[:size])}), room-len(name)-size
		}
	}
	return found
}

func setAttributes(file *os.File, attributes []guest.Attribute) error {
	for _, a := range attributes {
		if !strings.HasPrefix(a.Name, userAttributes) {
			return guest.Errorf(guest.CodeInvalid, "the attribute %q is not a user's", a.Name)
		}
		if err := unix.Fsetxattr(int(file.Fd()), a.Name, []byte(a.Value), 0); err != nil {
			return guest.Errorf(guest.CodeInvalid, "the file system has no place for the attribute %q (%v); give fewer or shorter ones", a.Name, err)
		}
	}
	return nil
}
