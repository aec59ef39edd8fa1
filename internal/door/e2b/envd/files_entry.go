package envd

import (
	"cmp"
	"io/fs"
	"net/http"
	"path"
	"strconv"
	"strings"

	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/hob/hob/internal/door/e2b/envd/filesystempb"
	"github.com/hob/hob/internal/guest"
)

const (
	metadataHeader    = "x-metadata-"
	metadataAttribute = "user.e2b."
	maxMetadata       = 4096
)

var (
	entryTypes = map[string]pb.Entry_Type{
		guest.TypeFile: pb.Entry_FILE_TYPE_FILE, guest.TypeDirectory: pb.Entry_FILE_TYPE_DIRECTORY, guest.TypeSymlink: pb.Entry_FILE_TYPE_SYMLINK,
	}
	typeModes = map[string]fs.FileMode{guest.TypeDirectory: fs.ModeDir, guest.TypeSymlink: fs.ModeSymlink, guest.TypeOther: fs.ModeIrregular}
)

// entryMessage gives a link the type and mode of what it leads to, if that is a file or a folder.
func entryMessage(e guest.Entry) *pb.Entry {
	detail := cmp.Or(e.Detail, &guest.Detail{})
	message := &pb.Entry{
		Name: asText(path.Base(e.Path)), Path: asText(e.Path), Type: entryTypes[e.Type], Size: e.Size,
		Mode: e.Mode & 0o777, Permissions: permissionsOf(e), ModifiedTime: timestamppb.New(e.Modified.Time()),
		Owner: nameOr(detail.Owner, detail.UID), Group: nameOr(detail.Group, detail.GID), Metadata: metadataIn(detail.Attributes),
	}
	if e.Type == guest.TypeSymlink {
		message.IsSymlink, message.SymlinkTarget = true, new(asText(e.Target))
		if to := detail.Resolved; to != nil {
			message.Type, message.Mode, message.SymlinkTarget = cmp.Or(entryTypes[to.Type], message.Type), to.Mode&0o777, new(asText(to.Path))
		}
	}
	return message
}

// permissionsOf spells a mode as Go does, and so as envd does.
func permissionsOf(e guest.Entry) string {
	mode := fs.FileMode(e.Mode&0o777) | typeModes[e.Type]
	for i, special := range []fs.FileMode{fs.ModeSticky, fs.ModeSetgid, fs.ModeSetuid} {
		if e.Mode&(0o1000<<i) != 0 {
			mode |= special
		}
	}
	return mode.String()
}

func nameOr(name string, id uint32) string {
	return cmp.Or(asText(name), strconv.FormatUint(uint64(id), 10))
}

func metadataIn(attributes []guest.Attribute) map[string]string {
	if len(attributes) == 0 {
		return nil
	}
	metadata := map[string]string{}
	for _, a := range attributes {
		if key, is := strings.CutPrefix(a.Name, metadataAttribute); is {
			metadata[asText(key)] = asText(a.Value)
		}
	}
	return metadata
}

func attributesIn(header http.Header) (attributes []guest.Attribute, err error) {
	size := 0
	for name, values := range header {
		key, is := strings.CutPrefix(strings.ToLower(name), metadataHeader)
		if !is {
			continue
		}
		if key == "" || strings.ContainsFunc(values[0], func(r rune) bool { return r < ' ' || r > '~' }) {
			return nil, badRequest("the metadata %.80q needs a key, and a value of printable ASCII", key)
		}
		if size += len(metadataAttribute) + len(key) + len(values[0]); size > maxMetadata {
			return nil, badRequest("a file's metadata may have %d bytes in all; give fewer or shorter values", maxMetadata)
		}
		attributes = append(attributes, guest.Attribute{Name: metadataAttribute + key, Value: values[0]})
	}
	return attributes, nil
}
